/* Checks that a model can give an answer, and makes the Datum. */
#include "pg/predict/answers.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "pg/json.h"

#define FEW_CLASSES 64

void bpn_check_answer(BpnAnswer answer, const BpnLoadedModel *loaded)
{
    const BpnPredictor *predictor = &loaded->model.predictor;
    int outputs = predictor->head.outputs;
    const char *target = loaded->targets->name;

    if (answer == BPN_ANSWER_OUTPUTS)
        return;
    if (answer == BPN_ANSWER_PREDICT) {
        if (bpn_has_classes(&predictor->head) && !loaded->class_values)
            BPN_ERROR(ERRCODE_WRONG_OBJECT_TYPE, "Use bpn_classify.",
                      "the classes of \"%s\" are not numbers", target);
        if (!bpn_has_classes(&predictor->head) && outputs > 1)
            BPN_ERROR(ERRCODE_WRONG_OBJECT_TYPE, "Use bpn_outputs.",
                      "the model predicts %d values, not one", outputs);
    } else if (!bpn_has_classes(&predictor->head)) {
        BPN_ERROR(ERRCODE_WRONG_OBJECT_TYPE,
                  outputs > 1 ? "Use bpn_outputs."
                              : "Use bpn_predict, or train with task => 'classification'.",
                  "the model is a regression of \"%s\", and has no classes", target);
    } else if (answer != BPN_ANSWER_CLASSIFY && !bpn_has_probabilities(&predictor->head)) {
        BPN_ERROR(ERRCODE_WRONG_OBJECT_TYPE,
                  "Use bpn_outputs, or train with a softmax or sigmoid \"output_activation\".",
                  "the model's %s outputs are not probabilities",
                  bpn_activation_traits[bpn_output_layer(&predictor->network)->activation].name);
    }
}

static Datum probabilities_object(const BpnColumn *target, const double *probabilities)
{
    BpnJson json = {0};

    bpn_json_begin_object(&json, NULL);
    for (int c = 0; c < target->label_count; c++)
        bpn_json_number(&json, bpn_from_utf8(target->labels[c]), probabilities[c]);
    return JsonbPGetDatum(bpn_json_finish(&json));
}

Datum bpn_answer(BpnAnswer answer, const BpnLoadedModel *loaded, const double *outputs, int class)
{
    const BpnPredictor *predictor = &loaded->model.predictor;
    int count = predictor->head.outputs;

    if (answer == BPN_ANSWER_OUTPUTS)
        return bpn_real_array(outputs, true, FLOAT8OID, 1, &count);
    if (!bpn_has_classes(&predictor->head))
        return Float8GetDatum(outputs[0]);

    double few[FEW_CLASSES];
    double *scores = count <= FEW_CLASSES ? few : palloc(count * sizeof(double));
    int best = bpn_score_outputs(&predictor->head, memcpy(scores, outputs, count * sizeof(double)));

    switch (answer) {
    case BPN_ANSWER_PREDICT:
        return Float8GetDatum(loaded->class_values[best]);
    case BPN_ANSWER_CLASSIFY:
        return CStringGetTextDatum(bpn_from_utf8(loaded->model.targets->labels[best]));
    case BPN_ANSWER_PROBABILITY:
        return Float8GetDatum(scores[class]);
    case BPN_ANSWER_PROBABILITIES:
        return probabilities_object(loaded->model.targets, scores);
    case BPN_ANSWER_OUTPUTS:
        break;
    }
    pg_unreachable();
}
