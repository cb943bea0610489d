/* All that fitting and splitting need to know of the training rows. */
#ifndef BPN_SURVEY_H
#define BPN_SURVEY_H

#include "worker/rows.h"

/* Of one raw value, over the rows where it is not missing. A category's mean means nothing. */
typedef struct BpnValueStats {
    double count;
    double min;
    double max;
    double mean;
    double deviation;
    double *sample; /* sorted; a small one in a long array, and none in a vast one */
    int32_t sample_count;
    bool moves_on; /* later rows are known to lie beyond these, so only its trend will serve them */
} BpnValueStats;

typedef struct BpnSurvey {
    BpnValueStats *values; /* the raw row's */
    double mean_weight;    /* of the row weight times the class weight */

    /* For a classifier. */
    uint16_t *classes; /* each row's */
    int64_t *class_counts;
} BpnSurvey;

/* An array this long is pixels or an embedding, not a list of unlike columns. */
#define BPN_LONG_ARRAY 64

static inline double bpn_mean_exposure(const BpnRows *rows, const BpnSurvey *survey)
{
    return rows->exposure >= 0 ? survey->values[rows->exposure].mean : 1;
}

/* `class_weights` is NULL for regression. */
bool bpn_survey_rows(const BpnRows *rows, const double *class_weights, BpnSurvey *survey);

#endif
