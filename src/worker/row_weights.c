/*
 * People give a row the weight 0 when its values are unknown or wrong. Left in, such rows would
 * still set the scales and bins, and could be all that a fold or a period has to judge by.
 */
#include "worker/row_weights.h"

#define PIECES 16

typedef struct Marking {
    const BpnRows *rows;
    uint8_t *weightless;
} Marking;

static void mark_row(void *context, int piece, int64_t row, const double *raw)
{
    const Marking *marking = context;

    (void)piece;
    marking->weightless[row] = bpn_raw_weight(marking->rows, raw) == 0;
}

bool bpn_drop_weightless_rows(BpnRows *rows)
{
    if (!rows->table->weighted)
        return true;

    BpnRows whole = *rows;
    Marking marking = {&whole, BPN_JOB_NEW(rows->job, uint8_t, whole.table->rows)};
    int64_t count = 0;

    if (!marking.weightless || !bpn_visit_rows(&whole, PIECES, mark_row, &marking))
        return false;
    for (int64_t row = 0; row < whole.table->rows; row++)
        count += marking.weightless[row];
    return count == 0 || count == whole.table->rows ||
           bpn_open_part(&whole, (BpnSelection){marking.weightless, 0, true}, rows);
}

/* West's running mean and variance, in units of the unweighted deviation so as not to overflow. */
typedef struct Moments {
    double weight;
    double mean;
    double squares;
} Moments;

typedef struct Weighing {
    const BpnRows *rows;
    const BpnSurvey *survey;
    Moments *targets;
} Weighing;

static void weigh_row(void *context, int piece, int64_t row, const double *raw)
{
    const Weighing *weighing = context;
    const BpnRows *rows = weighing->rows;
    const BpnValueStats *stats = weighing->survey->values;
    double weight = bpn_raw_weight(rows, raw) / weighing->survey->mean_weight;

    (void)piece;
    (void)row;
    for (int32_t t = 0, v = rows->feature_values; weight > 0 && t < rows->target_values; t++, v++) {
        Moments *moments = &weighing->targets[t];
        double z = stats[v].deviation > 0 ? (raw[v] - stats[v].mean) / stats[v].deviation : 0;
        double gap = z - moments->mean;

        moments->weight += weight;
        moments->mean += gap * (weight / moments->weight);
        moments->squares += weight * gap * (z - moments->mean);
    }
}

bool bpn_weigh_targets(const BpnRows *rows, const BpnSurvey *survey, BpnSpread *spreads)
{
    const BpnValueStats *stats = survey->values + rows->feature_values;
    Weighing weighing = {rows, survey, BPN_JOB_NEW(rows->job, Moments, rows->target_values)};

    if (!weighing.targets || !bpn_visit_rows(rows, 1, weigh_row, &weighing))
        return false;
    for (int32_t t = 0; t < rows->target_values; t++) {
        const Moments *moments = &weighing.targets[t];

        spreads[t] = (BpnSpread){stats[t].mean + stats[t].deviation * moments->mean,
                                 stats[t].deviation * sqrt(moments->squares / moments->weight)};
    }
    return true;
}
