/* bpn_explain: what each column adds to an answer, counted from that of a typical row. */
#include "pg/predict/call_site.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "model/shapley.h"
#include "pg/inspect/feature_text.h"
#include "pg/inspect/telling_words.h"
#include "pg/types/documents.h"

/* The players are the features whose values are not typical. The others contribute nothing. */
typedef struct Explanation {
    BpnLoadedModel *loaded;
    const double *given;
    const double *typical;
    double *mixed; /* the typical row, with the given values of the players that are in */
    int *players;
    int output;
    double *scores;
} Explanation;

/* Its words are next to it in the raw row, and count as part of it. */
static Size feature_bytes(const BpnModel *model, int feature)
{
    int words = bpn_next_feature(model, feature) - feature - 1;

    return (model->features[feature].length + words) * sizeof(double);
}

static void place_feature(void *context, int32_t player, bool in)
{
    Explanation *explanation = context;
    const BpnModel *model = &explanation->loaded->model;
    const BpnColumn *column = &model->features[explanation->players[player]];
    const BpnEncoder *encoder = &model->predictor.encoder;
    const double *source = in ? explanation->given : explanation->typical;

    memcpy(explanation->mixed + column->first_value, source + column->first_value,
           feature_bytes(model, explanation->players[player]));
    /* The typical text is one with no word that the model knows. */
    if (column->bag != BPN_NO_BAG)
        bpn_raw_texts(encoder, explanation->mixed)[column->bag_number] =
            in ? bpn_raw_texts(encoder, explanation->given)[column->bag_number] : (BpnText){0};
}

/* Returns the likeliest class. */
static int score(Explanation *explanation, const double *raw)
{
    const BpnPredictor *predictor = &explanation->loaded->model.predictor;

    CHECK_FOR_INTERRUPTS();
    memcpy(explanation->scores, bpn_run_model(explanation->loaded, raw),
           bpn_output_count(predictor) * sizeof(double));
    return bpn_score_outputs(&predictor->head, explanation->scores);
}

static double mixed_answer(void *context)
{
    Explanation *explanation = context;

    score(explanation, explanation->mixed);
    return explanation->scores[explanation->output];
}

/* A typical value is a number, and so it is none of the words among its column's numbers. */
static double *typical_row(const BpnModel *model)
{
    const BpnEncoder *encoder = &model->predictor.encoder;
    double *row = memcpy(palloc0(bpn_raw_bytes(encoder)), encoder->typical,
                         encoder->value_count * sizeof(double));

    for (int f = 0; f < model->feature_count; f++)
        if (bpn_holds_words(&model->features[f]))
            row[model->features[f].first_value] = NAN;
    return row;
}

/* `output` gets the one that they are to. */
static double *find_contributions(BpnLoadedModel *loaded, const double *raw, int *output)
{
    const BpnModel *model = &loaded->model;
    Explanation explanation = {
        .loaded = loaded,
        .given = raw,
        .typical = typical_row(model),
        .mixed = typical_row(model),
        .players = palloc(model->feature_count * sizeof(int)),
        .scores = palloc(bpn_output_count(&model->predictor) * sizeof(double)),
    };
    BpnGame game = {0, place_feature, mixed_answer, &explanation};
    BpnArena arena = bpn_context_arena(CurrentMemoryContext);
    double *shares = palloc(model->feature_count * sizeof(double));
    double *contributions = palloc0(model->feature_count * sizeof(double));

    *output = explanation.output =
        model->positive_class >= 0 ? model->positive_class : score(&explanation, raw);
    for (int f = 0; f < model->feature_count; f = bpn_next_feature(model, f)) {
        const BpnColumn *column = &model->features[f];

        if (column->bag != BPN_NO_BAG ||
            (column->used &&
             memcmp(raw + column->first_value, explanation.typical + column->first_value,
                    feature_bytes(model, f)) != 0))
            explanation.players[game.players++] = f;
    }
    if (!bpn_shapley_values(&game, &arena, shares))
        bpn_raise_out_of_memory();
    for (int p = 0; p < game.players; p++)
        contributions[explanation.players[p]] = shares[p];
    return contributions;
}

PG_FUNCTION_INFO_V1(bpn_explain);
Datum bpn_explain(PG_FUNCTION_ARGS)
{
    BpnLoadedModel *loaded = bpn_call_model(fcinfo, 1);
    const BpnModel *model = &loaded->model;

    if (!bpn_has_classes(&model->predictor.head) && model->predictor.head.outputs > 1)
        BPN_ERROR(ERRCODE_WRONG_OBJECT_TYPE,
                  "Use bpn_importance, or train a model of the one target to explain.",
                  "the model predicts %d values, and only one can be explained",
                  model->predictor.head.outputs);

    const double *raw = bpn_call_features(fcinfo);

    bpn_begin_rows(fcinfo);
    if (!raw)
        return 0;

    int output;
    double *contributions = find_contributions(loaded, raw, &output);
    double *sizes = palloc(model->feature_count * sizeof(double));

    for (int f = 0; f < model->feature_count; f++)
        sizes[f] = fabs(contributions[f]);

    int *order = bpn_rank_downwards(sizes, model->feature_count);

    for (int f = 0; f < model->feature_count; f++) {
        const BpnColumn *column = &model->features[order[f]];

        if (bpn_holds_words(column))
            continue;

        char *value = column->bag != BPN_NO_BAG ? bpn_telling_words(loaded, column, raw, output)
                                                : bpn_feature_text(fcinfo, loaded, order[f], raw);
        Datum values[] = {CStringGetTextDatum(bpn_feature_title(column)),
                          value ? CStringGetTextDatum(value) : 0,
                          Float8GetDatum(contributions[order[f]])};
        bool nulls[] = {false, !value, false};

        bpn_return_row(fcinfo, values, nulls);
    }
    return 0;
}
