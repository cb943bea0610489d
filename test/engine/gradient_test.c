/*
 * The reference's gradient and the engine's, against central differences of the loss. Likewise the
 * gates' gradient that model/shaping.h derives from the weights'.
 */
#include <float.h>
#include <stdlib.h>

#include "drive.h"
#include "reference.h"
#include "suite.h"

#define SAMPLES_AN_ARRAY 6
#define SAMPLED_COLUMNS 12
#define NUDGE 1e-6
#define DIFFERENCE_TOLERANCE 1e-6

/* Of the error's norm over the gradient's, by precision. */
static const double tolerances[] = {0.05, 0.01, 1e-4, DIFFERENCE_TOLERANCE};

typedef struct Difference {
    double slope;
    double blur; /* from the rounding of the two losses, which counts where they are large */
} Difference;

/* `value` is one of the problem's weights, or one of the gates. */
static Difference central_difference(Problem *problem, const double *gates, double *value)
{
    double middle = *value;

    *value = middle + NUDGE;
    double above = reference_first_batch(problem, problem->weights, gates, NULL);

    *value = middle - NUDGE;
    double below = reference_first_batch(problem, problem->weights, gates, NULL);

    *value = middle;
    return (Difference){(above - below) / (2 * NUDGE), 2 * DBL_EPSILON * fabs(above) / NUDGE};
}

static double squared_error(double slope, Difference difference)
{
    double error = fabs(slope - difference.slope) - difference.blur;

    return error < 0 ? 0 : error * error;
}

/* One step of plain SGD at rate 1 subtracts the gradient itself. */
static Problem *single_step_problem(Suite *suite, Recipe recipe, Family family)
{
    recipe.optimizer = BPN_SGD;
    recipe.schedule = BPN_CONSTANT;
    recipe.plain = true;
    recipe.members = recipe.passes = 1;
    recipe.batch_size += family == FUSED && recipe.batch_size == 1;
    recipe.training_rows = recipe.batch_size;
    /* Coarse rounding moves units across ReLU's kink, which changes their gradient wholesale. */
    for (int l = 0; recipe.precision < BPN_FP32 && l < recipe.network.layer_count; l++)
        if (recipe.network.layers[l].activation == BPN_RELU)
            recipe.network.layers[l].activation = BPN_SILU;

    Problem *problem = new_problem(&recipe, &suite->random);

    problem->members[0].learning_rate = 1;
    return problem;
}

static void test_gradient(Suite *suite, Recipe recipe, Family family)
{
    Problem *problem = single_step_problem(suite, recipe, family);
    const BpnNetwork *network = &problem->plan.network;
    Outcome *outcome = engine_train(suite->engine, problem, (Manner){0});
    double *gradient = allocate(problem->parameter_count, sizeof(double));
    double size = 1e-4; /* rows' gradients may cancel, but their errors do not */
    double reference_error = 0;
    double engine_error = outcome ? 0 : INFINITY;

    reference_first_batch(problem, problem->weights, NULL, gradient);
    for (int l = 0; l < network->layer_count; l++) {
        const BpnLayer *layer = &network->layers[l];

        for (int i = 0; i < 2 * SAMPLES_AN_ARRAY; i++) {
            int64_t at =
                bpn_layer_offset(network, l) +
                (i % 2 ? random_below(&suite->random, bpn_weight_count(layer))
                       : bpn_weight_count(layer) + random_below(&suite->random, layer->units));
            Difference difference = central_difference(problem, NULL, &problem->weights[at]);

            size += pow(difference.slope, 2);
            reference_error += squared_error(gradient[at], difference);
            if (outcome)
                engine_error +=
                    squared_error(problem->weights[at] - outcome->weights[at], difference);
        }
    }
    reference_error = sqrt(reference_error / size);
    engine_error = sqrt(engine_error / size);
    check(reference_error < DIFFERENCE_TOLERANCE &&
              engine_error < tolerances[problem->plan.precision],
          "gradient of %s (errors: reference %.1e, engine %.1e)", describe_recipe(&problem->recipe),
          reference_error, engine_error);
    free(gradient);
    free_outcome(outcome);
    free_problem(problem);
}

void test_gradients(Suite *suite)
{
    for (Family family = 0; family < FAMILIES; family++)
        for (int i = 0; i < (suite->quick ? family != GENERAL : 20); i++)
            test_gradient(suite, random_recipe(&suite->random, family), family);
}

void test_quantile_gradient(Suite *suite)
{
    test_gradient(suite, quantile_recipe(BPN_FP64), GENERAL);
}

void test_log_link_gradient(Suite *suite, double power)
{
    test_gradient(suite, log_link_recipe(power, BPN_FP64), GENERAL);
    test_gradient(suite, log_link_recipe(power, BPN_FP32), GENERAL);
}

/* Of the weights of tokens that the first batch has, where there is any gradient. */
static void test_bag_gradient(Suite *suite, Family family)
{
    Recipe recipe = random_recipe(&suite->random, family);

    add_random_bags(&recipe, &suite->random);

    Problem *problem = single_step_problem(suite, recipe, family);
    int64_t first = bpn_parameter_count(&recipe.network);
    double *gradient = allocate(problem->parameter_count, sizeof(double));

    problem->plan.bags.rate = 1;

    Outcome *outcome = engine_train(suite->engine, problem, (Manner){0});
    double size = 1e-4;
    double reference_error = 0;
    double engine_error = outcome ? 0 : INFINITY;
    int samples = 0;

    reference_first_batch(problem, problem->weights, NULL, gradient);
    for (int64_t i = 0; outcome && i < problem->parameter_count - first; i++) {
        int64_t at =
            first + bpn_permute(1, (uint32_t)(problem->parameter_count - first), (uint32_t)i);
        double moved = problem->weights[at] - outcome->weights[at];

        /* The first few are taken whatever they are, and after them those that move. */
        if (samples >= 3 * SAMPLES_AN_ARRAY ||
            (samples >= SAMPLES_AN_ARRAY && moved == 0 && gradient[at] == 0))
            continue;

        Difference difference = central_difference(problem, NULL, &problem->weights[at]);

        samples++;
        size += pow(difference.slope, 2);
        reference_error += squared_error(gradient[at], difference);
        engine_error += squared_error(moved, difference);
    }
    reference_error = sqrt(reference_error / size);
    engine_error = sqrt(engine_error / size);
    check(reference_error < DIFFERENCE_TOLERANCE &&
              engine_error < tolerances[problem->plan.precision],
          "tokens' gradient of %s (errors: reference %.1e, engine %.1e)",
          describe_recipe(&problem->recipe), reference_error, engine_error);
    free(gradient);
    free_outcome(outcome);
    free_problem(problem);
}

void test_bag_gradients(Suite *suite)
{
    for (int i = 0; i < (suite->quick ? 2 : 18); i++)
        test_bag_gradient(suite, i % 3 == 1 ? FUSED : GENERAL);
}

/* How far sum(W dL/dW) over a column's weights is from g dL/dg, for some of the columns. */
static double gate_error(Problem *problem, double *gates, const double *gradient)
{
    int64_t weights = bpn_weight_count(&problem->plan.network.layers[0]);
    double *terms = allocate(weights, sizeof(double));
    double size = 1e-4;
    double error = 0;

    for (int64_t i = 0; i < weights; i++)
        terms[i] = problem->weights[i] * gradient[i];
    for (int32_t c = 0; c < problem->column_count;
         c += 1 + problem->column_count / SAMPLED_COLUMNS) {
        Difference difference = central_difference(problem, gates, &gates[c]);

        difference.slope *= gates[c];

        /* The terms may cancel, but their errors do not. */
        size += pow(difference.slope, 2) + reference_column_sum(problem, c, terms, terms);
        error +=
            squared_error(reference_column_sum(problem, c, problem->weights, gradient), difference);
    }
    free(terms);
    return sqrt(error / size);
}

/* An engine's gates are 1 in its first step, so only the reference is tried with others. */
static void test_gate_gradient(Suite *suite, Family family, BpnPrecision precision)
{
    Recipe recipe;

    do
        recipe = random_shaped_recipe(&suite->random, family, precision);
    while (!recipe.shaped || recipe.network.layers[0].window);

    Problem *problem = single_step_problem(suite, recipe, family);
    Outcome *outcome = engine_train(suite->engine, problem, (Manner){0});
    double *gradient = allocate(problem->parameter_count, sizeof(double));
    double *gates = allocate(problem->column_count, sizeof(double));

    for (int32_t c = 0; c < problem->column_count; c++)
        gates[c] = 1;
    for (int64_t i = 0; outcome && i < problem->parameter_count; i++)
        gradient[i] = problem->weights[i] - outcome->weights[i];
    double engine_error = outcome ? gate_error(problem, gates, gradient) : INFINITY;

    for (int32_t c = 0; c < problem->column_count; c++)
        gates[c] = random_between(&suite->random, 0.2, 2);
    reference_first_batch(problem, problem->weights, gates, gradient);
    double reference_error = gate_error(problem, gates, gradient);

    check(reference_error < DIFFERENCE_TOLERANCE &&
              engine_error < tolerances[problem->plan.precision],
          "gates' gradient of %s (errors: reference %.1e, engine %.1e)",
          describe_recipe(&problem->recipe), reference_error, engine_error);
    free(gates);
    free(gradient);
    free_outcome(outcome);
    free_problem(problem);
}

void test_gate_gradients(Suite *suite)
{
    for (Family family = 0; !suite->quick && family < FAMILIES; family++)
        for (BpnPrecision precision = BPN_BF16; precision <= BPN_FP64; precision++)
            test_gate_gradient(suite, family, precision);
}
