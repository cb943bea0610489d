/* Predictions against the reference's, and whole against in pieces. */
#include <stdlib.h>
#include <string.h>

#include "drive.h"
#include "reference.h"
#include "suite.h"

/* Of the largest output, or of 1 if that is more. */
#define FP32_TOLERANCE 1e-5
#define FP64_TOLERANCE 1e-12

static double largest_error(const double *outputs, const double *expected, int64_t count)
{
    double scale = 1;
    double error = 0;

    for (int64_t i = 0; i < count; i++) {
        if (isnan(outputs[i]))
            return INFINITY;
        scale = fmax(scale, fabs(expected[i]));
        error = fmax(error, fabs(outputs[i] - expected[i]));
    }
    return error / scale;
}

/* Frees the problem. */
static void test_problem(Suite *suite, Problem *problem)
{
    int64_t count = problem->row_count * bpn_output_layer(&problem->plan.network)->units;
    double tolerance = problem->plan.precision == BPN_FP64 ? FP64_TOLERANCE : FP32_TOLERANCE;
    double *expected = allocate(3 * count, sizeof(double));
    double *whole = expected + count;
    double *sliced = whole + count;
    bool ran = engine_predict(suite->engine, problem, (Manner){0}, whole) &&
               engine_predict(suite->engine, problem,
                              (Manner){.slicer = &suite->random, .first_row = 3}, sliced);

    reference_predict(problem, expected);
    double error =
        fmax(largest_error(whole, expected, count), largest_error(sliced, expected, count));

    check(ran && error < tolerance, "prediction by %s (error %.1e)",
          describe_recipe(&problem->recipe), error);
    free(expected);
    free_problem(problem);
}

static void test_extreme_softmax(Suite *suite, int classes)
{
    Recipe recipe = dense_recipe((int[]){3, classes, 0}, BPN_LINEAR, BPN_FP32, 1, 70);

    set_output(&recipe, BPN_SOFTMAX, BPN_CROSS_ENTROPY);
    Problem *problem = new_problem(&recipe, &suite->random);

    /* Without weights the logits are exact, and so are ties among the largest. */
    memset(problem->weights, 0, (size_t)problem->parameter_count * sizeof(double));
    for (int i = 0; i < classes; i++)
        problem->weights[problem->parameter_count - classes + i] = i % 3 ? -1e4 : 1e4;
    test_problem(suite, problem);
}

void test_prediction(Suite *suite)
{
    for (int i = 0; !suite->quick && i < 30; i++) {
        Recipe recipe = random_recipe(&suite->random, GENERAL);

        recipe.precision = i % 2 ? BPN_FP64 : BPN_FP32;
        test_problem(suite, new_problem(&recipe, &suite->random));
    }
    test_extreme_softmax(suite, 2);
    if (suite->quick)
        return;
    test_extreme_softmax(suite, 10000);

    Recipe many_rows = dense_recipe((int[]){90, 12, 2, 0}, BPN_RELU, BPN_FP32, 1, 20000);

    many_rows.members = 3;
    test_problem(suite, new_problem(&many_rows, &suite->random));
}
