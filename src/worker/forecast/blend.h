/* Chooses the weights of several forecasts by how their blend would have done. */
#ifndef BPN_BLEND_H
#define BPN_BLEND_H

#include "worker/forecast/cases.h"

/* One case, and what each of the forecasts made of it. */
typedef struct BpnOutcome {
    BpnWindowKind kind;
    double scale;
    double answer;
    double forecasts[BPN_PLAIN_FORECASTS];
} BpnOutcome;

typedef struct BpnBlend {
    int count;
    double weights[BPN_LEARNED_KINDS][BPN_PLAIN_FORECASTS]; /* each kind's add up to 1 */
    double confidence[BPN_LEARNED_KINDS]; /* from 0 with no cases, towards 1 with many */
    double scale_limit; /* a series of a larger scale counts for no more than one of this */
    bool is_exact;      /* it leaves no error to learn from */
} BpnBlend;

/* Of the first `count` forecasts, of which the first is the one to fall back on. */
bool bpn_choose_blend(const BpnCases *cases, const BpnOutcome *outcomes, int count,
                      BpnBlend *blend);

/* Brings two forecasts' weights as near to each other as costs next to nothing. */
void bpn_even_out(const BpnCases *cases, const BpnOutcome *outcomes, int a, int b, BpnBlend *blend);

static inline double bpn_blend(const BpnBlend *blend, BpnWindowKind kind, const double *forecasts)
{
    double sum = 0;

    if (kind >= BPN_LEARNED_KINDS)
        return forecasts[0];
    for (int f = 0; f < blend->count; f++)
        sum += blend->weights[kind][f] * forecasts[f];
    return sum;
}

#endif
