/* What engine.h promises besides arithmetic: the same bits every time, checkpoints and errors. */
#include <pthread.h>
#include <string.h>

#include "drive.h"
#include "suite.h"

#define THREADS_A_FAMILY 2

static bool same_weights(const Problem *problem, const Outcome *a, const Outcome *b, int member)
{
    int64_t first = member * problem->parameter_count;

    return a && b &&
           memcmp(a->weights + first, b->weights + first,
                  (size_t)problem->parameter_count * sizeof(double)) == 0;
}

static bool same_gates(const Problem *problem, const Outcome *a, const Outcome *b, int member)
{
    int64_t first = (int64_t)member * problem->column_count;

    return a && b &&
           memcmp(a->gates + first, b->gates + first,
                  (size_t)problem->column_count * sizeof(BpnGate)) == 0;
}

static bool same_member(const Problem *problem, const Outcome *a, const Outcome *b, int member)
{
    if (!same_weights(problem, a, b, member) || !same_gates(problem, a, b, member)) {
        note("member %d: the weights or gates differ", member);
        return false;
    }
    for (int pass = 0; pass < problem->recipe.passes; pass++) {
        BpnLossSums x = a->losses[pass][member];
        BpnLossSums y = b->losses[pass][member];

        if (x.train != y.train || x.validation != y.validation) {
            note("member %d, pass %d: training losses differ by %g, validation losses by %g",
                 member, pass, x.train - y.train, x.validation - y.validation);
            return false;
        }
    }
    return true;
}

/* Whether a run in that manner gives `expected`, for the members that it does not stop. */
static bool repeats(const BpnEngine *engine, const Problem *problem, Manner manner,
                    const Outcome *expected)
{
    Outcome *outcome = engine_train(engine, problem, manner);
    bool same = true;

    for (int member = 0; member < problem->recipe.members; member++)
        same &= (manner.stopped >> member & 1) || same_member(problem, outcome, expected, member);
    free_outcome(outcome);
    return same;
}

/* Long enough to fill the stage more than once a pass, and to be replayed from graphs. */
static Problem *long_problem(Suite *suite, Family family, int64_t batch_size)
{
    int64_t steps = suite->quick ? 1 : family == ONLINE ? 4200 : 150;
    int width = family == ONLINE || (family == GENERAL && suite->quick) ? 12 : 144;
    int widths[] = {21, width, suite->quick ? 3 : width, suite->quick ? 0 : 3, 0};
    Recipe recipe = dense_recipe(widths, BPN_RELU, BPN_BF16, batch_size, steps * batch_size + 1);

    set_output(&recipe, BPN_SOFTMAX, BPN_CROSS_ENTROPY);
    recipe.precision = family == ONLINE ? BPN_FP32 : BPN_BF16;
    recipe.optimizer = batch_size == 1 ? BPN_SGD : BPN_ADAM;
    recipe.schedule = BPN_COSINE;
    recipe.members = suite->quick ? 2 : 3;
    recipe.passes = suite->quick ? 3 : 4;
    recipe.validation_rows = suite->quick ? 20 : 300;
    recipe.dropout = recipe.weighted = true;
    recipe.plain = false;
    recipe.allow_fused = family != GENERAL;
    return new_problem(&recipe, &suite->random);
}

static void test_keeping(Suite *suite, Problem *problem, const Outcome *last, const char *name)
{
    Outcome *kept = engine_train(suite->engine, problem, (Manner){.keep_last_but_one = true});
    Outcome *shorter = engine_train(suite->engine, problem, (Manner){.omit_last_pass = true});
    bool right = true;

    for (int member = 0; member < problem->recipe.members; member++)
        right &=
            same_weights(problem, kept, shorter, member) &&
            same_gates(problem, kept, shorter, member) &&
            !same_weights(problem, kept, last, member) &&
            (problem->members[member].gate_rate == 0 || !same_gates(problem, kept, last, member));
    check(right, "%s: a checkpoint's weights and gates outlast the next pass", name);
    free_outcome(kept);
    free_outcome(shorter);
}

static void test_repeatability(Suite *suite, Problem *problem, const Outcome *first,
                               const char *name)
{
    const BpnEngine *engine = suite->engine;

    /* The CPU engine rounds each call's validation sum, so the loop fixes those calls' sizes. */
    Manner sliced = {.slicer = &suite->random, .slice_validation = suite->cuda};

    check(repeats(engine, problem, sliced, first), "%s: the same bits however the calls are sliced",
          name);
    check(repeats(engine, problem, (Manner){.stopped = 2}, first),
          "%s: the same bits when another member stops", name);
    if (suite->quick)
        return;
    check(repeats(engine, problem, (Manner){0}, first), "%s: the same bits twice", name);
    check(repeats(engine, problem, (Manner){.streamed = true}, first),
          "%s: the same bits when the block is rewritten between passes", name);
    test_keeping(suite, problem, first, name);
}

typedef struct Rival {
    const BpnEngine *engine;
    const Problem *problem;
    const Outcome *expected;
    Random slicer;
    pthread_t thread;
    bool same;
} Rival;

static void *run_rival(void *argument)
{
    Rival *rival = argument;

    rival->same =
        repeats(rival->engine, rival->problem, (Manner){.slicer = &rival->slicer}, rival->expected);
    return NULL;
}

static void test_rivals(Suite *suite, Problem *const *problems, Outcome *const *outcomes)
{
    Rival rivals[THREADS_A_FAMILY * FAMILIES];
    int count = suite->quick ? FAMILIES : THREADS_A_FAMILY * FAMILIES;
    bool same = true;

    for (int i = 0; i < count; i++) {
        rivals[i] = (Rival){.engine = suite->engine,
                            .problem = problems[i % FAMILIES],
                            .expected = outcomes[i % FAMILIES],
                            .slicer = {(uint64_t)random_below(&suite->random, INT64_MAX), 0}};
        if (pthread_create(&rivals[i].thread, NULL, run_rival, &rivals[i]) != 0)
            bail_out("could not start a thread");
    }
    for (int i = 0; i < count; i++)
        same &= pthread_join(rivals[i].thread, NULL) == 0 && rivals[i].same;
    check(same, "the same bits while %d sessions run at once", count);
}

/* Member 0 starts with a NaN behind a ReLU, or with a wild rate; member 1 must not notice. */
static void test_divergence(Suite *suite, Family family, bool from_nan)
{
    Recipe recipe = dense_recipe((int[]){8, 16, 16, 1, 0}, from_nan ? BPN_RELU : BPN_LINEAR,
                                 BPN_BF16, family == ONLINE ? 1 : 32, from_nan ? 32 : 320);

    recipe.members = 2;
    recipe.allow_fused = family != GENERAL;
    Problem *problem = new_problem(&recipe, &suite->random);
    Outcome *sound = engine_train(suite->engine, problem, (Manner){0});

    if (from_nan)
        problem->weights[3] = NAN;
    else
        problem->members[0].learning_rate = 1e6;
    Outcome *outcome = engine_train(suite->engine, problem, (Manner){0});

    check(same_member(problem, outcome, sound, 1) && !isfinite(outcome->losses[0][0].train),
          "%s: %s reaches that member's loss alone", family_names[family],
          from_nan ? "a NaN weight" : "divergence");
    free_outcome(sound);
    free_outcome(outcome);
    free_problem(problem);
}

static void expect_refusal(Suite *suite, const BpnPlan *plan, BpnErrorCode code, const char *what)
{
    BpnError error = {0};
    BpnSession *session = suite->engine->open(plan, &error);

    check(!session && error.code == code && error.hint[0], "%s is refused: %s", what,
          error.message);
    if (session)
        suite->engine->close(session);
}

static void test_gpu_refusals(Suite *suite, const Problem *problem, const Outcome *expected)
{
    BpnPlan plan = problem->plan;

    plan.gpu = 1000;
    expect_refusal(suite, &plan, BPN_ERR_NO_DEVICE, "an absent GPU");
    plan.gpu = 0;
    plan.row_capacity = UINT32_MAX;
    plan.row.slots += 1000;
    plan.row.width += 1000;
    expect_refusal(suite, &plan, BPN_ERR_MEMORY, "a block of 16 TB");
    check(repeats(suite->engine, problem, (Manner){0}, expected), "the next session is unharmed");
}

static int64_t memory_used(const Suite *suite)
{
    BpnDeviceInfo device;

    suite->engine->describe_device(0, &device);
    return device.memory_used;
}

/* The slack is what the engine may retain, and is a tenth of what these sessions would leak. */
static void test_gpu_memory(Suite *suite, const Problem *problem)
{
    const int64_t SLACK = 320 << 20;
    BpnPlan plan = problem->plan;
    BpnError error;
    int64_t before = memory_used(suite);
    bool opened = true;

    plan.row_capacity = (1 << 30) / (plan.row.width * (int64_t)sizeof(float));
    BpnSession *session = suite->engine->open(&plan, &error);
    int64_t taken = memory_used(suite) - before;
    int64_t needed = suite->engine->memory_needed(&plan);

    check(session && taken > needed - SLACK && taken < needed + SLACK,
          "a session takes the memory that it said it would");
    if (session)
        suite->engine->close(session);
    plan.row_capacity /= 256;
    for (int i = 0; opened && i < 1000; i++) {
        session = suite->engine->open(&plan, &error);
        opened = session != NULL;
        if (session)
            suite->engine->close(session);
    }
    check(opened && memory_used(suite) < before + SLACK, "1,000 sessions leave no memory behind");
}

static void test_classic_repeatability(Suite *suite)
{
    Problem *problem = long_problem(suite, ONLINE, 1);
    Outcome *outcome = engine_train(suite->engine, problem, (Manner){0});

    test_repeatability(suite, problem, outcome, "online, a row at a time");
    free_outcome(outcome);
    free_problem(problem);
}

/* Member 0 changes all that it shapes its inputs with, and then its gates take in a NaN. */
static void test_shaped_independence(Suite *suite, Problem *problem, const Outcome *first,
                                     const char *name)
{
    BpnMember *member = &problem->members[0];

    *member = (BpnMember){.learning_rate = member->learning_rate,
                          .beta1 = 0.5,
                          .beta2 = 0.9,
                          .gate_rate = 3 * member->gate_rate,
                          .column_dropout = 0.5};
    Outcome *changed = engine_train(suite->engine, problem, (Manner){0});

    problem->weights[3] = NAN;
    Outcome *spoilt = engine_train(suite->engine, problem, (Manner){0});
    bool right = !same_gates(problem, changed, first, 0);

    for (int other = 1; other < problem->recipe.members; other++)
        right &= same_member(problem, changed, first, other) &&
                 same_member(problem, spoilt, first, other);
    check(right, "%s: a member's shaping is its own", name);
    free_outcome(changed);
    free_outcome(spoilt);
}

/* A pass has 41 steps, so the gates move at other places in each. */
static void test_shaped_sessions(Suite *suite, Family family, BpnPrecision precision)
{
    int64_t batch_size = family == ONLINE ? 2 : 20;
    Recipe recipe = dense_recipe((int[]){21, 24, 12, 3, 0}, BPN_RELU, precision, batch_size,
                                 40 * batch_size + 1);
    char name[64];

    set_output(&recipe, BPN_SOFTMAX, BPN_CROSS_ENTROPY);
    shape_fully(&recipe);
    recipe.schedule = BPN_COSINE;
    recipe.members = 4;
    recipe.passes = 4;
    recipe.validation_rows = 50;
    recipe.allow_fused = family != GENERAL;
    snprintf(name, sizeof name, "%s, shaped, %s", family_names[family], precision_names[precision]);

    Problem *problem = new_problem(&recipe, &suite->random);
    Outcome *outcome = engine_train(suite->engine, problem, (Manner){0});

    if (suite->cuda)
        check(outcome && strcmp(outcome->path, family_names[family]) == 0, "%s: the path is taken",
              name);
    test_repeatability(suite, problem, outcome, name);
    test_shaped_independence(suite, problem, outcome, name);
    free_outcome(outcome);
    free_problem(problem);
}

/* Enough steps that the gates move. */
void test_large_batch_sessions(Suite *suite)
{
    Recipe recipe = dense_recipe((int[]){7, 20, 20, 3, 0}, BPN_RELU, BPN_BF16, LARGE_BATCH,
                                 (suite->quick ? 1 : 8) * LARGE_BATCH + 1);

    set_output(&recipe, BPN_SOFTMAX, BPN_CROSS_ENTROPY);
    shape_fully(&recipe);
    recipe.members = 2;
    recipe.passes = 4;

    Problem *problem = new_problem(&recipe, &suite->random);
    Outcome *outcome = engine_train(suite->engine, problem, (Manner){0});

    test_repeatability(suite, problem, outcome, "large batches");
    free_outcome(outcome);
    free_problem(problem);
}

static void test_bag_session(Suite *suite, BpnPrecision precision, const char *name)
{
    Recipe recipe = dense_recipe((int[]){21, 96, 96, 3, 0}, BPN_RELU, precision, 150, 601);
    bool same = true;

    set_output(&recipe, BPN_SOFTMAX, BPN_CROSS_ENTROPY);
    shape_fully(&recipe);
    recipe.members = 3;
    recipe.passes = 4;
    recipe.tokens = 2000;
    recipe.token_units = 40;
    recipe.most_row_tokens = 300;

    Problem *problem = new_problem(&recipe, &suite->random);
    Outcome *outcome = engine_train(suite->engine, problem, (Manner){0});

    test_repeatability(suite, problem, outcome, name);
    /* The first outcome's two threads shared each step. These keep to members, alone or in teams.
     */
    for (problem->plan.threads = 1; problem->plan.threads <= 7; problem->plan.threads += 2)
        same &= repeats(suite->engine, problem, (Manner){0}, outcome);
    check(same, "%s: the same bits with any number of threads", name);
    free_outcome(outcome);
    free_problem(problem);
}

/* On the CPU, 16 threads share each piece of these rows in pairs, and one takes it alone. */
static void test_halved_layers(Suite *suite, BpnActivation activation, int32_t tokens)
{
    Recipe recipe = dense_recipe((int[]){9, 270, 300, 257, 3, 0}, activation, BPN_FP32, 250, 601);

    set_output(&recipe, BPN_SOFTMAX, BPN_CROSS_ENTROPY);
    shape_fully(&recipe);
    recipe.tokens = tokens;
    recipe.token_units = tokens ? 200 : 0;
    recipe.most_row_tokens = tokens / 2;

    Problem *problem = new_problem(&recipe, &suite->random);

    problem->plan.threads = 1;

    Outcome *outcome = engine_train(suite->engine, problem, (Manner){0});

    problem->plan.threads = 16;
    check(repeats(suite->engine, problem, (Manner){0}, outcome),
          "the same bits with 1 thread and 16: %s", describe_recipe(&recipe));
    free_outcome(outcome);
    free_problem(problem);
}

void test_bag_sessions(Suite *suite)
{
    test_bag_session(suite, BPN_FP32, "bags");
    if (suite->cuda)
        test_bag_session(suite, BPN_BF16, "bags on the fused path");
}

void test_sessions(Suite *suite)
{
    Problem *problems[FAMILIES];
    Outcome *outcomes[FAMILIES];

    for (Family family = 0; family < FAMILIES; family++) {
        const char *name = family_names[family];

        problems[family] = long_problem(suite, family, family == ONLINE ? 2 : 40);
        outcomes[family] = engine_train(suite->engine, problems[family], (Manner){0});
        if (suite->cuda)
            check(outcomes[family] && strcmp(outcomes[family]->path, name) == 0,
                  "%s: the path is taken", name);
        /* Sanitizers are slow on cuBLAS. The rivals below run the general path once more. */
        if (suite->quick && family == GENERAL)
            continue;
        test_repeatability(suite, problems[family], outcomes[family], name);
        if (suite->quick)
            continue;
        test_divergence(suite, family, true);
        test_divergence(suite, family, false);
    }
    if (!suite->quick) {
        test_classic_repeatability(suite);
        for (BpnPrecision precision = BPN_BF16; precision <= BPN_FP64; precision++)
            test_shaped_sessions(suite, GENERAL, precision);
        test_shaped_sessions(suite, FUSED, BPN_BF16);
        test_shaped_sessions(suite, ONLINE, BPN_FP32);
    }
    if (!suite->cuda) {
        test_halved_layers(suite, BPN_RELU, 0);
        test_halved_layers(suite, BPN_GELU, 40);
    }
    test_rivals(suite, problems, outcomes);
    /* Sanitizers report every CUDA call that fails, even on purpose. */
    if (suite->cuda && !suite->quick) {
        test_gpu_refusals(suite, problems[FUSED], outcomes[FUSED]);
        test_gpu_memory(suite, problems[FUSED]);
    }
    for (Family family = 0; family < FAMILIES; family++) {
        free_outcome(outcomes[family]);
        free_problem(problems[family]);
    }
}
