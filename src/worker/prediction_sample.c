/* Keeps predictions at equal intervals as they pass, so that none need be made twice. */
#include "worker/prediction_sample.h"

#include "model/ranking.h"
#include "model/reals.h"

bool bpn_start_prediction_sample(BpnJob *job, const BpnHead *head, int64_t rows,
                                 BpnPredictionSample *sample)
{
    int64_t values = (int64_t)bpn_prediction_sketches(head) * BPN_SAMPLED_PREDICTIONS;

    *sample = (BpnPredictionSample){
        .head = head, .rows = rows, .values = BPN_JOB_NEW(job, double, values)};
    return sample->values != NULL;
}

/* A row whose prediction overflows is left out, since that is no reason to refuse the model. */
void bpn_offer_prediction(BpnPredictionSample *sample, const double *scores, int32_t predicted)
{
    const BpnHead *head = sample->head;

    sample->owed += BPN_MIN(sample->rows, BPN_SAMPLED_PREDICTIONS);
    if (sample->owed < sample->rows || sample->count == BPN_SAMPLED_PREDICTIONS)
        return;
    sample->owed -= sample->rows;
    if (!bpn_all_finite(scores, head->outputs, sizeof(double)))
        return;
    for (int32_t s = 0; s < bpn_prediction_sketches(head); s++) {
        BpnSketch sketch = bpn_blank_prediction_sketch(head, s);

        sample->values[s * BPN_SAMPLED_PREDICTIONS + sample->count] =
            bpn_sketched_score(&sketch, scores, predicted);
    }
    sample->count++;
}

bool bpn_sketch_predictions(BpnJob *job, const BpnPredictionSample *sample, BpnProfile *profile)
{
    for (int32_t s = 0; sample->count > 0 && s < bpn_prediction_sketches(sample->head); s++) {
        BpnSketch *sketch = &profile->sketches[profile->count++];
        double *values = sample->values + (int64_t)s * BPN_SAMPLED_PREDICTIONS;

        *sketch = bpn_blank_prediction_sketch(sample->head, s);
        bpn_sort_doubles(values, sample->count);
        if (sketch->labels < 0) {
            sketch->low = values[0];
            sketch->high = values[sample->count - 1];
        }
        if (!bpn_draw_sketch(sketch, values, sample->count, 0, &job->arena))
            return bpn_out_of_memory(&job->error);
    }
    return true;
}
