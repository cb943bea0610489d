/*
 * Training on the engine against training on the reference, and on the peer engine.
 *
 * What is compared is how far each array of weights or biases has moved, the gates, and each pass's
 * losses. How much rounding disturbs those depends on the problem, so the tolerance is a base for
 * the precision plus a multiple of what the reference itself loses when it rounds to that
 * precision.
 */
#include <float.h>
#include <string.h>

#include "drive.h"
#include "reference.h"
#include "suite.h"

#define ROUNDING_MULTIPLE 4

/* Relative, by precision. */
static const double move_tolerances[] = {0.02, 0.004, 1e-4, 1e-9};
static const double loss_tolerances[] = {0.01, 0.002, 2e-5, 1e-10};
/* For ReLU and the optimisers that divide by the gradient's size, which turn on a value's sign. */
static const double abrupt_move_tolerances[] = {0.2, 0.1, 0.003, 1e-8};

typedef struct Comparison {
    const Problem *problem;
    const Outcome *exact;
    const Outcome *rounded;
} Comparison;

static double distance(const double *a, const double *b, int64_t count)
{
    double sum = 0;

    for (int64_t i = 0; i < count; i++)
        sum += (a[i] - b[i]) * (a[i] - b[i]);
    return sqrt(sum);
}

static double largest(const double *values, int64_t count)
{
    double most = 0;

    for (int64_t i = 0; i < count; i++)
        most = fmax(most, fabs(values[i]));
    return most;
}

/* Of an array of `count` parameters. */
static double move_tolerance(const BpnPlan *plan, int64_t count)
{
    bool abrupt = plan->optimizer != BPN_SGD;

    /* Among thousands of rows, the few that rounding moves across ReLU's kink count for little. */
    for (int l = 0; l < plan->network.layer_count && plan->batch_size < LARGE_BATCH; l++)
        abrupt |= plan->network.layers[l].activation == BPN_RELU;
    if (!abrupt)
        return move_tolerances[plan->precision];
    /* In a short array, one parameter that coarse rounding sends the other way is a large share. */
    return abrupt_move_tolerances[plan->precision] +
           (plan->precision < BPN_FP32 ? 3 / sqrt((double)count) : 0);
}

/* Keeps the larger share of a tolerance, or NaN. */
static double worse(double a, double b)
{
    return a > b || isnan(a) ? a : b;
}

static double weight_error(Comparison comparison, const Outcome *a, const Outcome *b, int member)
{
    const Problem *problem = comparison.problem;
    const BpnNetwork *network = &problem->plan.network;
    const double *exact = comparison.exact->weights;
    int64_t at = member * problem->parameter_count;
    /* An array that hardly moves is held to a share of the others' moves. */
    double least_move = distance(exact + at, problem->weights + at, problem->parameter_count) /
                        sqrt((double)problem->parameter_count) / 4;
    double worst = 0;

    /* The tokens' table counts as the weights of one more layer. */
    for (int array = 0; array < 2 * network->layer_count + (problem->plan.bags.tokens > 0);
         array++) {
        const BpnLayer *layer = &network->layers[array / 2];
        int64_t count = array == 2 * network->layer_count
                            ? problem->parameter_count - bpn_parameter_count(network)
                        : array % 2 ? layer->units
                                    : bpn_weight_count(layer);
        double move = fmax(distance(exact + at, problem->weights + at, count),
                           least_move * sqrt(fmax((double)count, 16)));
        double rounding = distance(exact + at, comparison.rounded->weights + at, count);

        /* An array of a few weights may round exactly by luck, but each has a last place. */
        if (problem->plan.precision != BPN_FP64)
            rounding += FLT_EPSILON / 2 * largest(exact + at, count);

        double error = distance(a->weights + at, b->weights + at, count);
        double tolerance =
            move_tolerance(&problem->plan, count) * move + ROUNDING_MULTIPLE * rounding;

        if (!(error <= tolerance))
            note("member %d, layer %d, %s: moved %g, off by %g, rounding explains %g", member,
                 array / 2, array % 2 ? "biases" : "weights", move, error, rounding);
        worst = worse(worst, error == 0 ? 0 : error / tolerance);
        at += count;
    }
    return worst;
}

/* The root of the second moment shows the size of a gate's gradient, which its moves hide. */
static double gate_distance(const BpnGate *a, const BpnGate *b, int64_t count, bool of_roots)
{
    double sum = 0;

    for (int64_t c = 0; c < count; c++) {
        BpnGate other = b ? b[c] : (BpnGate){0};

        sum += pow(of_roots ? sqrt((double)a[c].second_moment) - sqrt((double)other.second_moment)
                            : (double)a[c].excess - other.excess,
                   2);
    }
    return sqrt(sum);
}

static double gate_error(Comparison comparison, const Outcome *a, const Outcome *b, int member)
{
    const Problem *problem = comparison.problem;
    int64_t count = problem->column_count;
    int64_t at = member * count;
    const BpnGate *exact = comparison.exact->gates + at;
    bool learns = problem->members[member].gate_rate > 0;
    double worst = 0;

    for (int of_roots = 0; count > 0 && of_roots <= learns; of_roots++) {
        double move = gate_distance(exact, NULL, count, of_roots);
        double rounding = gate_distance(exact, comparison.rounded->gates + at, count, of_roots);
        double error = gate_distance(a->gates + at, b->gates + at, count, of_roots);
        double tolerance = (move_tolerance(&problem->plan, count) + FLT_EPSILON) * move +
                           ROUNDING_MULTIPLE * rounding;

        if (!(error <= tolerance))
            note("member %d, %s: moved %g, off by %g, rounding explains %g", member,
                 of_roots ? "gates' second moments" : "gates", move, error, rounding);
        worst = worse(worst, error == 0 ? 0 : error / tolerance);
    }
    return worst;
}

static double loss_of(const Outcome *outcome, int member, int which)
{
    const BpnLossSums *sums = &outcome->losses[which / 2][member];

    return which % 2 ? sums->validation : sums->train;
}

static double loss_error(Comparison comparison, const Outcome *a, const Outcome *b, int member)
{
    const Recipe *recipe = &comparison.problem->recipe;
    double worst = 0;

    for (int which = 0; which < 2 * recipe->passes; which++) {
        double exact = loss_of(comparison.exact, member, which);
        double rounding = fabs(loss_of(comparison.rounded, member, which) - exact);
        double error = fabs(loss_of(a, member, which) - loss_of(b, member, which));
        double tolerance =
            loss_tolerances[recipe->precision] * (exact + 1) + ROUNDING_MULTIPLE * rounding;

        if (!(error <= tolerance))
            note("member %d, pass %d, %s loss: %.10g against %.10g", member, which / 2,
                 which % 2 ? "validation" : "training", loss_of(a, member, which),
                 loss_of(b, member, which));
        worst = worse(worst, error / tolerance);
    }
    return worst;
}

/* The largest share of a tolerance that the difference between two outcomes takes. */
static double disagreement(Comparison comparison, const Outcome *a, const Outcome *b)
{
    double worst = 0;

    if (!a || !b)
        return INFINITY;
    for (int member = 0; member < comparison.problem->recipe.members; member++) {
        worst = worse(worst, weight_error(comparison, a, b, member));
        worst = worse(worst, gate_error(comparison, a, b, member));
        worst = worse(worst, loss_error(comparison, a, b, member));
    }
    return worst;
}

/* Frees the problem. */
static void test_problem(Suite *suite, Problem *problem, Family family, Manner manner)
{
    const char *path = family_names[suite->cuda ? family : GENERAL];
    Outcome *exact = reference_train(problem, BPN_FP64);
    Outcome *rounded = reference_train(problem, problem->plan.precision);
    Outcome *outcome = engine_train(suite->engine, problem, manner);
    Outcome *peer = suite->peer ? engine_train(suite->peer, problem, (Manner){0}) : NULL;
    Comparison comparison = {problem, exact, rounded};
    double worst = disagreement(comparison, outcome, exact);

    if (suite->peer)
        worst = worse(worst, disagreement(comparison, outcome, peer));
    if (outcome && strcmp(outcome->path, path) != 0) {
        note("it took the %s path", outcome->path);
        if (suite->roomy || strcmp(outcome->path, family_names[GENERAL]) != 0)
            worst = INFINITY;
    }
    check(worst <= 1, "%s path: %s (%.2f of the tolerance)", path,
          describe_recipe(&problem->recipe), worst);
    free_outcome(exact);
    free_outcome(rounded);
    free_outcome(outcome);
    free_outcome(peer);
    free_problem(problem);
}

static void test_recipe(Suite *suite, Recipe recipe, Family family)
{
    recipe.allow_fused = family != GENERAL;
    test_problem(suite, new_problem(&recipe, &suite->random), family, (Manner){0});
}

/* Each with a last batch of one row. */
static void test_extreme_widths(Suite *suite)
{
    static const int widths[][5] = {
        {1, 1, 1, 0}, {1025, 1, 3, 0}, {3, 1025, 1, 0}, {2, 3, 1025, 0}};

    for (size_t i = 0; i < sizeof widths / sizeof *widths; i++) {
        for (BpnPrecision precision = BPN_BF16; precision <= BPN_FP64; precision++)
            test_recipe(suite, dense_recipe(widths[i], BPN_TANH, precision, 20, 41), GENERAL);
        test_recipe(suite, dense_recipe(widths[i], BPN_TANH, BPN_BF16, 20, 41), FUSED);
        test_recipe(suite, dense_recipe(widths[i], BPN_TANH, BPN_FP64, 2, 5), ONLINE);
    }
}

/*
 * What a call with no options trains. These shapes reach every size of cluster and group of rows.
 */
static void test_default_networks(Suite *suite)
{
    static const struct {
        int widths[6];
        int members;
        int batch_size;
        bool quick;
    } cases[] = {
        {{40, 128, 128, 128, 3, 0}, 2, 32, true},
        {{20, 144, 130, 128, 2, 0}, 4, 256, true},
        {{54, 256, 256, 256, 7, 0}, 1, 256, false},
        {{54, 256, 256, 256, 7, 0}, 8, 256, false},
        {{1100, 512, 512, 512, 100, 0}, 2, 40, false},
        {{30, 40, 33, 5, 0}, 64, 40, false},
        {{20, 17, 5, 0}, 34, 50, true},
    };

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        Recipe recipe = dense_recipe(cases[i].widths, BPN_RELU, BPN_BF16, cases[i].batch_size,
                                     cases[i].batch_size + 17);

        if (suite->quick && !cases[i].quick)
            continue;
        set_output(&recipe, BPN_SOFTMAX, BPN_CROSS_ENTROPY);
        recipe.members = cases[i].members;
        if (!suite->quick)
            test_recipe(suite, recipe, GENERAL);
        recipe.optimizer = BPN_ADAM;
        recipe.schedule = BPN_COSINE;
        recipe.dropout = recipe.weighted = true;
        recipe.plain = false;
        test_recipe(suite, recipe, FUSED);
        if (suite->quick)
            continue;
        /* Again with nothing abrupt, for the tight tolerance. */
        recipe.optimizer = BPN_SGD;
        for (int l = 0; l < recipe.network.layer_count - 1; l++)
            recipe.network.layers[l].activation = BPN_SILU;
        test_recipe(suite, recipe, FUSED);
    }
}

/* Textbook backpropagation, a row at a time, has a CUDA kernel of its own. */
static void test_classic_networks(Suite *suite)
{
    Recipe recipe = dense_recipe((int[]){16, 64, 64, 1, 0}, BPN_SIGMOID, BPN_FP64, 1, 9);

    test_recipe(suite, recipe, ONLINE);
    test_recipe(suite, dense_recipe((int[]){500, 16, 10, 0}, BPN_TANH, BPN_BF16, 1, 4), ONLINE);
    for (int i = 0; i < (suite->quick ? 1 : 30); i++) {
        recipe = random_recipe(&suite->random, ONLINE);
        recipe.batch_size = 1;
        recipe.optimizer = BPN_SGD;
        test_recipe(suite, recipe, ONLINE);
    }
}

/* Reaches all of the general path's own kernels with few products, which sanitizers are slow on. */
static void test_window_network(Suite *suite, BpnPrecision precision)
{
    Recipe recipe = dense_recipe((int[]){9, 70, 10, 3, 0}, BPN_GELU, precision, 520, 520);

    recipe.network.layers[1].window = 7;
    set_output(&recipe, BPN_SOFTMAX, BPN_CROSS_ENTROPY);
    recipe.dropout = recipe.weighted = true;
    test_recipe(suite, recipe, GENERAL);
}

void test_quantile_training(Suite *suite)
{
    test_recipe(suite, quantile_recipe(BPN_FP64), GENERAL);
    test_recipe(suite, quantile_recipe(BPN_FP32), GENERAL);
    test_recipe(suite, quantile_recipe(BPN_BF16), FUSED);
}

void test_log_link_training(Suite *suite, double power)
{
    for (BpnPrecision precision = BPN_BF16; precision <= BPN_FP64; precision++)
        test_recipe(suite, log_link_recipe(power, precision), GENERAL);
    test_recipe(suite, log_link_recipe(power, BPN_BF16), FUSED);
}

static void test_batches_in_parts(Suite *suite)
{
    Recipe recipe = dense_recipe((int[]){6, 18, 9, 2, 0}, BPN_GELU, BPN_BF16, 16384, 20500);

    recipe.members = 2;
    recipe.dropout = recipe.weighted = true;
    test_recipe(suite, recipe, FUSED); /* the most that it takes */
    if (suite->quick)
        return;
    recipe.batch_size++;
    recipe.allow_fused = true;
    test_problem(suite, new_problem(&recipe, &suite->random), GENERAL, (Manner){0});
    recipe.passes = 2; /* so that a graph replays each kind of part */
    recipe.batch_size = 131100;
    recipe.training_rows = 180001;
    recipe.validation_rows = 9000;
    test_recipe(suite, recipe, GENERAL);
    recipe.network.layers[1].window = 2;
    recipe.precision = BPN_FP64;
    test_recipe(suite, recipe, GENERAL);
}

/* The CPU takes the two wide layers in halves. Each comes before a layer that it does not halve. */
static void test_halved_layers(Suite *suite, BpnActivation activation)
{
    Recipe recipe = dense_recipe((int[]){9, 270, 30, 257, 3, 0}, activation, BPN_FP64, 30, 70);

    recipe.network.layers[1].window = 9;
    recipe.dropout = true;
    test_recipe(suite, recipe, GENERAL);
}

/* A step changes these moments by less than the last bit that bf16 has. */
static void test_slow_moments(Suite *suite, Family family)
{
    Recipe recipe = dense_recipe((int[]){32, 32, 2, 0}, BPN_TANH, BPN_BF16, 20, 80000);

    recipe.optimizer = BPN_ADAM;
    recipe.allow_fused = family == FUSED;

    Problem *problem = new_problem(&recipe, &suite->random);

    problem->members[0].learning_rate = 0.00001;
    problem->members[0].beta1 = 0.999;
    problem->members[0].beta2 = 0.99999;
    test_problem(suite, problem, family, (Manner){0});
}

/* On the GPU, these keep their weights and gradients on the chip. */
void test_large_batches(Suite *suite)
{
    static const struct {
        int widths[6];
        int64_t batch_size;
        int members;
    } cases[] = {
        {{5, 33, 19, 0}, LARGE_BATCH + 1, 2},
        {{16, 64, 64, 1, 0}, 4096, 1},
        {{40, 3, 0}, 2500, 3},
        {{64, 128, 128, 128, 7, 0}, LARGE_BATCH, 1},
        {{20, 70, 90, 2, 0}, 3000, 5}, /* a block takes several groups of rows */
        {{3, 17, 5, 2, 0}, 65537, 1},  /* a batch has parts */
    };

    for (size_t i = 0; i < (suite->quick ? 1 : sizeof cases / sizeof *cases); i++) {
        Recipe recipe = dense_recipe(cases[i].widths, BPN_RELU, BPN_BF16, cases[i].batch_size,
                                     cases[i].batch_size + 75);

        if (bpn_output_layer(&recipe.network)->units > 2)
            set_output(&recipe, BPN_SOFTMAX, BPN_CROSS_ENTROPY);
        recipe.members = cases[i].members;
        recipe.dropout = recipe.weighted = i % 2 == 0;
        test_recipe(suite, recipe, FUSED);
        if (suite->quick || i > 2)
            continue;
        recipe.optimizer = i == 1 ? BPN_RMSPROP : BPN_ADAM;
        recipe.plain = false;
        recipe.passes = 2;
        test_recipe(suite, recipe, FUSED);
    }
}

/* Plans that allow the fused and online paths, but suit neither. */
static void test_fallbacks(Suite *suite)
{
    Recipe recipes[] = {
        dense_recipe((int[]){300, 120, 4, 0}, BPN_SIGMOID, BPN_FP64, 1, 3),
        dense_recipe((int[]){5, 4100, 2, 0}, BPN_TANH, BPN_BF16, 20, 21),
        dense_recipe((int[]){5, 6, 7, 8, 9, 8, 7, 6, 5, 4, 0}, BPN_TANH, BPN_BF16, 20, 21),
        dense_recipe((int[]){5, 20, 2, 0}, BPN_TANH, BPN_TF32, 20, 21),
    };

    for (size_t i = 0; i < sizeof recipes / sizeof *recipes; i++)
        test_problem(suite, new_problem(&recipes[i], &suite->random), GENERAL, (Manner){0});
}

static void test_softmax(Suite *suite, int classes, BpnPrecision precision, Family family)
{
    Recipe recipe =
        dense_recipe((int[]){3, 2, classes, 0}, BPN_TANH, precision, family == ONLINE ? 1 : 24, 25);

    set_output(&recipe, BPN_SOFTMAX, BPN_CROSS_ENTROPY);
    recipe.allow_fused = family != GENERAL;
    for (int extreme = 0; extreme < 2; extreme++) {
        Problem *problem = new_problem(&recipe, &suite->random);
        double *biases = problem->weights + problem->parameter_count - classes;

        for (int i = 0; extreme && i < classes; i++)
            biases[i] = i % 3 ? -1e4 : 1e4;
        test_problem(suite, problem, family, (Manner){0});
    }
}

/* A linear output strays beyond where FANN's error function is cut off. */
static void test_tanh_error_bound(Suite *suite, Family family)
{
    Recipe recipe = dense_recipe((int[]){4, 5, 3, 0}, BPN_SIGMOID, BPN_FP64, 4, 9);

    set_output(&recipe, BPN_LINEAR, BPN_TANH_ERROR);
    test_recipe(suite, recipe, family);
}

/* Enough columns for a tight tolerance, and enough units for the fused path to use clusters. */
static void test_shaped_network(Suite *suite, Family family, BpnPrecision precision)
{
    int width = family == FUSED && !suite->quick ? 72 : 20;
    Recipe recipe = dense_recipe((int[]){family == FUSED ? 330 : 100, width, 3, 0}, BPN_SILU,
                                 precision, 6, 100);

    set_output(&recipe, BPN_SOFTMAX, BPN_CROSS_ENTROPY);
    shape_fully(&recipe);
    recipe.members = suite->quick ? 1 : 4;
    recipe.passes = suite->quick ? 1 : 2;
    test_recipe(suite, recipe, family);
}

/* Column dropout counts rows from the batch's start, and gates count whole steps. */
static void test_large_shaped_batches(Suite *suite, Family family, int64_t batch_size)
{
    Recipe recipe =
        dense_recipe((int[]){9, 3, 1, 0}, BPN_LINEAR, family == FUSED ? BPN_BF16 : BPN_FP64,
                     batch_size, batch_size + 30);

    shape_fully(&recipe);
    recipe.passes = MAX_PASSES;
    test_recipe(suite, recipe, family);
}

/* One move takes every gate to a bound, and the next starts from there. */
static void test_gate_bounds(Suite *suite)
{
    Recipe recipe = dense_recipe((int[]){30, 5, 2, 0}, BPN_TANH, BPN_FP64, 4, 130);

    shape_fully(&recipe);
    recipe.allow_fused = false;
    Problem *problem = new_problem(&recipe, &suite->random);

    problem->members[0].gate_rate = 40 / problem->members[0].learning_rate;
    test_problem(suite, problem, GENERAL, (Manner){0});
}

static void test_shaping(Suite *suite)
{
    test_shaped_network(suite, FUSED, BPN_BF16);
    if (suite->quick)
        return;
    for (BpnPrecision precision = BPN_BF16; precision <= BPN_FP64; precision++) {
        test_shaped_network(suite, GENERAL, precision);
        for (int i = 0; i < 2; i++)
            for (Family family = 0; family < FAMILIES; family++)
                test_recipe(suite, random_shaped_recipe(&suite->random, family, precision), family);
    }
    test_large_shaped_batches(suite, FUSED, 4100);
    test_large_shaped_batches(suite, GENERAL, 65600);
    test_gate_bounds(suite);
}

static void test_block_beyond_32_bits(Suite *suite, Family family, BpnPrecision precision)
{
    Recipe recipe =
        dense_recipe((int[]){1024, 4, 2, 0}, BPN_TANH, precision, family == ONLINE ? 1 : 20, 30);
    BpnDeviceInfo device;

    recipe.allow_fused = family != GENERAL;
    suite->engine->describe_device(0, &device);
    if (device.memory_total - device.memory_used < 20LL << 30) {
        skip("a block of 2^32 values needs more free GPU memory");
        return;
    }
    Problem *problem = new_problem(&recipe, &suite->random);

    test_problem(suite, problem, family,
                 (Manner){.first_row = (1LL << 32) / problem->plan.row.width + 1});
}

void test_training(Suite *suite)
{
    for (Family family = 0; family < FAMILIES; family++)
        for (int i = 0; i < (!suite->quick ? 60 : family == GENERAL ? 0 : 2); i++)
            test_recipe(suite, random_recipe(&suite->random, family), family);
    test_window_network(suite, BPN_BF16);
    test_window_network(suite, BPN_FP64);
    test_default_networks(suite);
    test_classic_networks(suite);
    test_batches_in_parts(suite);
    test_shaping(suite);
    if (suite->quick)
        return;
    test_slow_moments(suite, GENERAL);
    test_slow_moments(suite, FUSED);
    test_halved_layers(suite, BPN_RELU);
    test_halved_layers(suite, BPN_GELU);
    test_extreme_widths(suite);
    test_tanh_error_bound(suite, GENERAL);
    test_tanh_error_bound(suite, ONLINE);
    test_fallbacks(suite);
    test_softmax(suite, 2, BPN_FP32, GENERAL);
    test_softmax(suite, 2, BPN_BF16, FUSED);
    test_softmax(suite, 2, BPN_FP32, ONLINE);
    test_softmax(suite, 500, BPN_BF16, FUSED);
    test_softmax(suite, 1000, BPN_FP64, ONLINE);
    for (BpnPrecision precision = BPN_BF16; precision <= BPN_FP64; precision++)
        test_softmax(suite, 10000, precision, GENERAL);
    for (Family family = 0; suite->cuda && family < FAMILIES; family++)
        test_block_beyond_32_bits(suite, family, family == FUSED ? BPN_BF16 : BPN_FP32);
}

/* Neither online kernel takes bags, and the fused ones only into a hidden layer. */
static void test_bag_recipe(Suite *suite, Recipe recipe, Family family)
{
    add_random_bags(&recipe, &suite->random);
    test_recipe(suite, recipe, family == FUSED && recipe.network.layer_count > 1 ? FUSED : GENERAL);
}

static void test_large_batches_of_bags(Suite *suite, BpnPrecision precision, int64_t batch_size,
                                       Family family)
{
    Recipe recipe =
        dense_recipe((int[]){6, 18, 9, 2, 0}, BPN_GELU, precision, batch_size, batch_size * 3 / 2);

    recipe.optimizer = BPN_ADAM;
    recipe.dropout = recipe.weighted = true;
    recipe.members = 2;
    recipe.tokens = 150;
    recipe.token_units = 17;
    recipe.most_row_tokens = 140;
    test_recipe(suite, recipe, family);
}

void test_bag_training(Suite *suite)
{
    Random *random = &suite->random;
    Recipe ensemble = dense_recipe((int[]){9, 256, 256, 12, 0}, BPN_SILU, BPN_BF16, 256, 273);

    for (int i = 0; i < (suite->quick ? 1 : 6); i++) {
        test_bag_recipe(suite, random_recipe(random, ONLINE), ONLINE);
        test_bag_recipe(suite, random_shaped_recipe(random, ONLINE, BPN_FP64), ONLINE);
        test_bag_recipe(suite, random_shaped_recipe(random, FUSED, BPN_BF16), FUSED);
        for (int more = 0; !suite->quick && more < 6; more++)
            test_bag_recipe(suite, random_recipe(random, more % 2 ? FUSED : GENERAL),
                            more % 2 ? FUSED : GENERAL);
    }
    test_large_batches_of_bags(suite, BPN_BF16, 4100, FUSED);
    if (suite->quick)
        return;
    test_large_batches_of_bags(suite, BPN_FP64, 65600, GENERAL);

    /* Enough members that a block takes two tiles of rows, and then few enough for clusters. */
    ensemble.tokens = 200;
    ensemble.token_units = 128;
    ensemble.most_row_tokens = 150;
    for (ensemble.members = 9; ensemble.members > 0; ensemble.members -= 8)
        test_recipe(suite, ensemble, FUSED);
}
