/*
 * A model and a row have one answer. On random models, single rows and blocks at each vector width,
 * and the GPU if there is one, must give the bits of the definition.
 *
 * Usage: infer [SEED [MODELS]]. It looks for libbpn_cuda.so in the folder above its own.
 */
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>

#include "defined_row.h"
#include "drawn_models.h"
#include "engine/cpu_scoring.h"
#include "engine/engine.h"
#include "model/infer.h"
#include "protocol/build_id.h"

#define THREADS 3
#define WIDTHS (BPN_SIMD_AVX512 + 1)
#define MODEL_WORK 3e5

/* How many trials went wrong in each way, and how many of the results were odd in each way. */
typedef struct Findings {
    int far_from_textbook;
    int single[WIDTHS];
    int blocks[WIDTHS];
    int gpu;
    int nans;
    int infinities;
    int denormals;
    int negative_zeros;
} Findings;

typedef struct Trial {
    BpnArena arena;
    BpnScoringPlan plan;
    int64_t rows;
    size_t slot_bytes;
    size_t result_bytes;
    double *raw;
    char *slots;
    BpnTokenRows bags;
    BpnTokenRows call_bags;
    char *expected;
    char *results;
} Trial;

static const BpnScoring *gpu_scoring;
static BpnError why_no_gpu = {.message = "no libbpn_cuda.so of this build could be loaded"};
static int tests;
static int failures;

static void find_gpu(char *program)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/../libbpn_cuda.so", dirname(program));

    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    BpnEngineOfBuild *engine_of_build =
        library ? (BpnEngineOfBuild *)dlsym(library, BPN_ENGINE_SYMBOL) : NULL;
    const BpnEngine *engine = engine_of_build ? engine_of_build(bpn_build_id) : NULL;

    if (engine && engine->count_devices(&why_no_gpu) > 0 && engine->warm_up(0, &why_no_gpu))
        gpu_scoring = engine->scoring;
}

static void draw_rows(Trial *trial, bool wild)
{
    const BpnPredictor *predictor = &trial->plan.predictor;
    const BpnEncoder *encoder = &predictor->encoder;
    int64_t work = bpn_parameter_count(&predictor->network) * predictor->member_count;

    trial->rows = 1 + below((int)bpn_clamp((int64_t)MODEL_WORK / BPN_MAX(work, 1), 6, 700));
    trial->slot_bytes = encoder->slot_count * bpn_real_size(predictor->fp64);
    trial->raw = allocate(&trial->arena, trial->rows * encoder->value_count, sizeof(double));
    trial->slots = allocate(&trial->arena, trial->rows, trial->slot_bytes);
    if (!bpn_allocate_token_rows(&encoder->bags, trial->rows, &trial->arena, &trial->bags))
        exit(EXIT_FAILURE);
    trial->plan.bags = encoder->bags.count > 0 ? &trial->call_bags : NULL;
    for (int64_t r = 0; r < trial->rows; r++) {
        double *raw = trial->raw + r * encoder->value_count;

        draw_row(encoder, wild, raw);
        draw_tokens(trial->bags, r);
        bpn_prepare_slots(encoder, raw, predictor->fp64, trial->slots + r * trial->slot_bytes);
    }
}

static BpnTokenRows bags_from(const Trial *trial, int64_t row)
{
    const BpnTokenRows *all = &trial->bags;

    return (BpnTokenRows){all->stride, all->counts + row, all->tokens + row * all->stride};
}

static void define_rows(const Trial *trial, bool textbook, char *results)
{
    for (int64_t r = 0; r < trial->rows; r++)
        defined_row(&(Definition){&trial->plan.predictor, textbook,
                                  trial->slots + r * trial->slot_bytes, bags_from(trial, r).tokens,
                                  trial->bags.counts[r]},
                    trial->plan.layer, results + r * trial->result_bytes);
}

static int64_t count_results(const Trial *trial)
{
    return trial->rows * bpn_layer_width(&trial->plan.predictor, trial->plan.layer);
}

static void count_oddities(const Trial *trial, Findings *findings)
{
    bool fp64 = trial->plan.predictor.fp64;

    for (int64_t i = 0; i < count_results(trial); i++) {
        double value = bpn_get_real(trial->expected, fp64, i);

        findings->nans += isnan(value) != 0;
        findings->infinities += isinf(value) != 0;
        findings->denormals += value != 0 && fabs(value) < (fp64 ? 0x1p-1022 : 0x1p-126);
        findings->negative_zeros += value == 0 && signbit(value);
    }
}

static bool far_from_textbook(const Trial *trial)
{
    bool fp64 = trial->plan.predictor.fp64;
    const BpnEncoder *encoder = &trial->plan.predictor.encoder;
    /* A ramp's slope is a float, so the textbook's ramps do not end at exactly 1. */
    bool has_ramps = bpn_count_terms(encoder) > encoder->slot_count;

    define_rows(trial, true, trial->results);
    for (int64_t i = 0; i < count_results(trial); i++) {
        double error =
            bpn_get_real(trial->results, fp64, i) - bpn_get_real(trial->expected, fp64, i);

        if (!(fabs(error) <= (fp64 && !has_ramps ? 1e-12 : 1e-5)))
            return true;
    }
    return false;
}

static bool results_differ(const Trial *trial)
{
    bool fp64 = trial->plan.predictor.fp64;
    size_t size = bpn_real_size(fp64);

    for (int64_t i = 0; i < count_results(trial); i++)
        if (memcmp(trial->results + i * size, trial->expected + i * size, size) != 0) {
            printf("# layer %d, value %lld: %a instead of %a\n", trial->plan.layer, (long long)i,
                   bpn_get_real(trial->results, fp64, i), bpn_get_real(trial->expected, fp64, i));
            return true;
        }
    return false;
}

static bool single_rows_differ(Trial *trial)
{
    const BpnPredictor *predictor = &trial->plan.predictor;
    BpnInference inference;

    if (!bpn_start_inference(&inference, predictor, &trial->arena))
        return true;
    inference.workspace.simd = trial->plan.simd;
    for (int64_t r = 0; r < trial->rows; r++) {
        char *result = trial->results + r * trial->result_bytes;

        /* Drawn tokens have no text, so they go in after the place where it would be cut up. */
        inference.workspace.bags = bags_from(trial, r);
        if (trial->plan.bags)
            bpn_infer_rows(&inference.tables, &inference.workspace,
                           trial->slots + r * trial->slot_bytes, 1, trial->plan.layer, result);
        else
            memcpy(result,
                   bpn_infer_layer(&inference, trial->raw + r * predictor->encoder.value_count,
                                   trial->plan.layer),
                   trial->result_bytes);
    }
    return results_differ(trial);
}

/* In calls of any size, so that a session meets what earlier calls left behind. */
static bool blocks_differ(Trial *trial, const BpnScoring *scoring)
{
    BpnError error;
    BpnScoringSession *session = scoring->open(&trial->plan, &error);
    bool scored = session;

    memset(trial->results, 0x55, trial->rows * trial->result_bytes);
    for (int64_t done = 0, count; scored && done < trial->rows; done += count) {
        count = below(2) ? trial->plan.row_capacity : 1 + below((int)trial->plan.row_capacity);
        count = BPN_MIN(count, trial->rows - done);
        trial->call_bags = bags_from(trial, done);
        scored = scoring->score(session, trial->slots + done * trial->slot_bytes, count,
                                trial->results + done * trial->result_bytes);
    }
    if (session)
        scoring->close(session);
    if (!scored)
        printf("# %s\n", error.message);
    return !scored || results_differ(trial);
}

static void try_layer(Trial *trial, int layer, bool wild, Findings *findings)
{
    BpnScoringPlan *plan = &trial->plan;

    plan->layer = layer;
    plan->row_capacity = below(3) ? trial->rows : 1 + below((int)trial->rows);
    trial->result_bytes =
        bpn_layer_width(&plan->predictor, layer) * bpn_real_size(plan->predictor.fp64);
    trial->expected = allocate(&trial->arena, trial->rows, trial->result_bytes);
    trial->results = allocate(&trial->arena, trial->rows, trial->result_bytes);
    define_rows(trial, false, trial->expected);
    count_oddities(trial, findings);
    findings->far_from_textbook += !wild && far_from_textbook(trial);
    for (plan->simd = 0; plan->simd <= bpn_widest_simd(); plan->simd++) {
        findings->single[plan->simd] += single_rows_differ(trial);
        findings->blocks[plan->simd] += blocks_differ(trial, &bpn_cpu_scoring);
    }
    findings->gpu += gpu_scoring && blocks_differ(trial, gpu_scoring);
}

static void try_model(bool fp64, bool wild, BpnPool *pool, Findings *findings)
{
    Trial trial = {.plan = {.threads = pool ? THREADS : 1, .pool = pool}};

    draw_predictor(&trial.plan.predictor, fp64, wild, &trial.arena);
    draw_rows(&trial, wild);

    int layer = below(trial.plan.predictor.network.layer_count + 1);

    try_layer(&trial, BPN_MEAN_OUTPUT, wild, findings);
    try_layer(&trial, layer, wild, findings);
    bpn_arena_free(&trial.arena);
}

static void report(int faults, bool fp64, const char *subject, const char *claim,
                   const char *why_skipped)
{
    failures += faults > 0;
    printf("%sok %d - %s: %s %s%s%s\n", faults > 0 ? "not " : "", ++tests, fp64 ? "fp64" : "fp32",
           subject, claim, why_skipped ? " # SKIP " : "", why_skipped ? why_skipped : "");
}

static void report_findings(const Findings *findings, bool fp64)
{
    static const char *const names[] = {"portable code", "AVX2", "AVX-512"};

    report(!findings->nans || !findings->infinities || !findings->denormals ||
               !findings->negative_zeros,
           fp64, "the results", "include NaN, infinities, denormals and -0", NULL);
    report(findings->far_from_textbook, fp64, "the definition", "is close to the textbook's", NULL);
    for (BpnSimd simd = 0; simd < WIDTHS; simd++) {
        const char *lacking = simd > bpn_widest_simd() ? "this processor lacks it" : NULL;

        report(findings->single[simd], fp64, names[simd], "gives its bits for single rows",
               lacking);
        report(findings->blocks[simd], fp64, names[simd], "gives its bits for blocks", lacking);
    }
    report(findings->gpu, fp64, "the GPU", "gives its bits",
           gpu_scoring ? NULL : why_no_gpu.message);
}

int main(int argc, char **argv)
{
    long models = argc > 2 ? strtol(argv[2], NULL, 10) : 150;
    BpnPool *pool = bpn_pool_create(THREADS);

    drawing_key = argc > 1 ? strtoull(argv[1], NULL, 10) : drawing_key;
    find_gpu(argv[0]);
    for (int fp64 = 0; fp64 <= 1; fp64++) {
        Findings findings = {0};

        for (long m = 0; m < models; m++) {
            /* A seed draws the same models whatever devices there are to try them on. */
            drawn = (uint64_t)(2 * m + fp64) << 32;
            try_model(fp64, m % 2, m % 5 == 0 ? pool : NULL, &findings);
        }
        report_findings(&findings, fp64);
    }
    bpn_pool_destroy(pool);
    printf("1..%d\n", tests);
    return failures > 0;
}
