/*
 * No one setting suits both a table of noisy answers and one of exact measurements, so "thorough"
 * has recipes that span them, and "fast" one from the middle. The numbers are for tables of some
 * tens of thousands of rows, and are scaled for others.
 */
#include "worker/recipes.h"

#define USUAL_ROWS 40000.0
#define FEW_ROWS 4000
#define SOME_ROWS 25000
#define MANY_ROWS 1000000
#define LEAST_SHAPED_BATCH 32

typedef struct Template {
    double learning_rate; /* at a width of 256 */
    double weight_decay;
    double dropout;
    BpnRecipe recipe;
} Template;

/* clang-format off */
static const Template thorough[] = {
  /* rate  decay dropout  bins statistics  gates: rate, penalty  column dropout */
    {0.008, 1,   0.1,  {16, true,  10, 0.001,  0.1}},  /* the usual table */
    {0.003, 1,   0.3,  {16, true,  10, 0.001,  0.2}},  /* one that is easy to learn by heart */
    {0.006, 3,   0.2,  {8,  true,  10, 0.003,  0.1}},  /* noisy */
    {0.006, 1,   0.1,  {8,  true,  10, 0.01,   0.1}},  /* a few columns matter most */
    {0.012, 1,   0.1,  {16, false, 20, 0.01,   0}},    /* only a few matter at all */
    {0.006, 0.3, 0.05, {16, false, 10, 0.0003, 0}},    /* nearly exact */
    {0.012, 0.3, 0.03, {0,  false, 10, 0.0003, 0.03}}, /* nearly exact, and smooth */
    {0.012, 1,   0,    {0,  false, 10, 0.0003, 0.2}},  /* smooth, with columns that overlap */
    {0.006, 1,   0.2,  {48, true,  10, 0.003,  0.05}}, /* noisy, with fine steps */
    {0.006, 0.3, 0.1,  {48, false, 10, 0.001,  0.05}}, /* fine steps */
};
static const Template fast = {0.006, 0.5, 0.1, {16, true, 10, 0.001, 0.05}};
/* clang-format on */

#define THOROUGH_RECIPES ((int)(sizeof thorough / sizeof *thorough))
_Static_assert(THOROUGH_RECIPES <= BPN_MOST_RECIPES, "there are too many recipes");

typedef struct Length {
    double passes;
    double least_steps;
    double batch_sizes[4]; /* below FEW_ROWS, SOME_ROWS and MANY_ROWS, and from there on */
} Length;

static const Length lengths[] = {[BPN_EFFORT_FAST] = {48, 2400, {128, 256, 512, 1024}},
                                 [BPN_EFFORT_THOROUGH] = {128, 4000, {256, 1024, 1024, 2048}}};
/* Words are soon learned by heart, at either effort. */
static const Length language_length = {24, 600, {128, 256, 512, 1024}};

/*
 * Given weights and windows are for the inputs just as the encoder has them. Gates need Adam's
 * moments, over batches that are more than noise.
 */
bool bpn_shapes_inputs(const BpnTrainRequest *request)
{
    for (const BpnOptions *options = request->candidates;
         options < request->candidates + request->candidate_count; options++)
        if (options->encoding != BPN_ENCODING_AUTO || options->preset == BPN_PRESET_CLASSIC ||
            options->optimizer != BPN_ADAM ||
            (bpn_option_is_set(options, BPN_OPT_BATCH_SIZE) &&
             options->batch_size < LEAST_SHAPED_BATCH) ||
            (options->hidden > 0 && options->layers[0].window))
            return false;
    return !request->warm_start && request->initial_layer_count == 0;
}

BpnBinning bpn_binning(const BpnTrainRequest *request)
{
    if (!bpn_shapes_inputs(request))
        return (BpnBinning){32, 200, 1000};
    return request->candidates->effort == BPN_EFFORT_THOROUGH
               ? (BpnBinning){48, 32, 1600}
               : (BpnBinning){fast.recipe.bins, 32, 1200};
}

static void choose_length(const BpnDataShape *data, BpnOptions *options)
{
    const Length *length = data->has_language ? &language_length : &lengths[options->effort];
    double passes = length->passes * fmin(sqrt(USUAL_ROWS / (double)data->rows), 1);
    int size = (data->rows >= FEW_ROWS) + (data->rows >= SOME_ROWS) + (data->rows >= MANY_ROWS);

    /* Large batches count on many passes. */
    if (bpn_option_is_set(options, BPN_OPT_EPOCHS)) {
        bpn_default_batch_size(data, options);
        return;
    }
    bpn_option_default(options, BPN_OPT_BATCH_SIZE, length->batch_sizes[size]);
    bpn_default_epochs(data, data->slots >= BPN_MANY_NUMBERS ? passes * 0.6 : passes,
                       length->least_steps, options);
}

/* To a few digits, as the summary shows them. */
static double scaled(double value, double factor)
{
    return rint(value * factor * 1e6) / 1e6;
}

static void follow_template(const BpnDataShape *data, const Template *template, bool shaped,
                            BpnCandidate *candidate)
{
    BpnOptions *options = &candidate->options;
    BpnLayerWidths widths = bpn_resolve_layers(data, options);
    /* Many rows need less restraint. With few for each column, the gates must shut before the
     * network has learned the rows by heart. */
    double restraint = fmin(sqrt(USUAL_ROWS / (double)data->rows), 1);
    double crowding = fmin(fmax(16.0 * data->slots / (double)data->rows, 1), 4);
    BpnRecipe *recipe = &candidate->recipe;

    if (shaped)
        *recipe =
            (BpnRecipe){.bins = template->recipe.bins, .statistics = template->recipe.statistics};
    if (widths.narrowest < BPN_LEAST_ROOMY_WIDTH)
        return;
    choose_length(data, options);
    candidate->dropout_fades = !bpn_option_is_set(options, BPN_OPT_DROPOUT);
    bpn_option_default(options, BPN_OPT_DROPOUT, scaled(template->dropout, restraint));
    if (options->optimizer == BPN_ADAM) {
        bpn_default_rate(template->learning_rate * (widths.widest < 256 ? sqrt(256 / widths.widest)
                                                                        : 256 / widths.widest),
                         options);
        bpn_option_default(options, BPN_OPT_WEIGHT_DECAY,
                           scaled(template->weight_decay, restraint));
    }
    if (!shaped)
        return;
    recipe->gate_rate = scaled(template->recipe.gate_rate, crowding);
    recipe->gate_penalty = scaled(template->recipe.gate_penalty, restraint * crowding);
    recipe->column_dropout = scaled(template->recipe.column_dropout, restraint / crowding);
}

static bool same_candidate(const BpnCandidate *a, const BpnCandidate *b)
{
    return a->recipe.bins == b->recipe.bins && a->recipe.statistics == b->recipe.statistics &&
           a->recipe.gate_rate == b->recipe.gate_rate &&
           a->recipe.gate_penalty == b->recipe.gate_penalty &&
           a->recipe.column_dropout == b->recipe.column_dropout &&
           a->options.learning_rate == b->options.learning_rate &&
           a->options.weight_decay == b->options.weight_decay &&
           a->options.dropout == b->options.dropout;
}

int bpn_apply_recipes(const BpnDataShape *data, const BpnOptions *asked, bool shaped,
                      BpnCandidate *candidates)
{
    bool is_thorough = asked->effort == BPN_EFFORT_THOROUGH;
    int count = 0;

    for (int t = 0; t < (is_thorough ? THOROUGH_RECIPES : 1); t++) {
        BpnCandidate *candidate = &candidates[count];
        bool repeated = false;

        *candidate = (BpnCandidate){.options = *asked,
                                    .anneals_in_time = !bpn_option_is_set(asked, BPN_OPT_SCHEDULE)};
        if (is_thorough || shaped)
            follow_template(data, is_thorough ? &thorough[t] : &fast, shaped, candidate);
        bpn_resolve_options(data, &candidate->options);
        for (int c = 0; c < count; c++)
            repeated |= same_candidate(&candidates[c], candidate);
        count += !repeated;
    }
    return count;
}
