/* The stored fixtures, and the decoder on every prefix and changed byte of them. */
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "model/format.h"
#include "model/infer.h"

#define MOST_BYTES (1 << 16)

/* A bit for each value of an enumeration that some fixture has. */
typedef struct Coverage {
    uint32_t types;
    uint32_t transforms;
    uint32_t activations;
    uint32_t losses;
} Coverage;

static int checks;
static int failures;

static void check(bool passed, const char *subject, const char *claim)
{
    failures += !passed;
    printf("%sok %d - %s: %s\n", passed ? "" : "not ", ++checks, subject, claim);
}

static void cover(const BpnModel *model, Coverage *coverage)
{
    const BpnPredictor *predictor = &model->predictor;

    for (int32_t f = 0; f < model->feature_count; f++)
        coverage->types |= (uint32_t)model->features[f].used << model->features[f].type;
    for (int32_t s = 0; s < predictor->encoder.slot_count; s++)
        coverage->transforms |= 1U << predictor->encoder.slots[s].transform;
    for (int l = 0; l < predictor->network.layer_count; l++)
        coverage->activations |= 1U << predictor->network.layers[l].activation;
    coverage->losses |= 1U << predictor->network.loss;
}

/* The bytes are copied, so that a sanitizer sees a read past their end. What passes predicts. */
static BpnErrorCode try_model(const uint8_t *bytes, size_t size)
{
    BpnArena arena = {0};
    BpnError error = {0};
    BpnInference inference;
    BpnModel model;

    if (bpn_read_model(memcpy(BPN_NEW(&arena, uint8_t, (int64_t)size), bytes, size), size, &arena,
                       &model, &error) &&
        bpn_start_inference(&inference, &model.predictor, &arena)) {
        const BpnEncoder *encoder = &model.predictor.encoder;
        double *raw = bpn_allocate(&arena, 1, bpn_raw_bytes(encoder));

        for (int32_t b = 0; b < encoder->bags.count; b++)
            bpn_raw_texts(encoder, raw)[b] = (BpnText){"w1", sizeof "w1"};
        bpn_infer(&inference, memcpy(raw, encoder->typical, encoder->value_count * sizeof(double)),
                  BPN_NEW(&arena, double, bpn_output_count(&model.predictor)));
    }
    bpn_arena_free(&arena);
    return error.code;
}

/* Only the digest can tell that a section is missing which not every model has. */
static bool starts_further_section(const uint8_t *bytes, size_t size, size_t at)
{
    const uint8_t *section = memmem(bytes, size, "hist\0\0\0\0", 8);

    while (section && section < bytes + at) {
        uint64_t length;

        memcpy(&length, section + 8, sizeof length);
        section += 16 + length;
    }
    return section == bytes + at;
}

static void test_damage(const char *path, uint8_t *bytes, size_t size)
{
    size_t refused = 0;
    size_t judged = 0;

    for (size_t at = 0; at < size; at++) {
        refused +=
            starts_further_section(bytes, size, at) || try_model(bytes, at) == BPN_ERR_DAMAGED;
        for (int step = -1; step <= 1; step += 2) {
            bytes[at] += step;
            BpnErrorCode code = try_model(bytes, size);

            judged += code == BPN_OK || code == BPN_ERR_DAMAGED || code == BPN_ERR_NEWER;
            bytes[at] -= step;
        }
    }
    check(refused == size, path, "every prefix is refused");
    check(judged == 2 * size, path, "with any byte off by one it predicts or is refused");
}

/* Writing checks what reading does. */
static void test_forgeries(const char *path, BpnModel *model)
{
    BpnNetwork *network = &model->predictor.network;
    BpnLayer *output = &network->layers[network->layer_count - 1];
    BpnActivation activation = output->activation;
    size_t accepted = 0;

    for (int32_t f = 0; f < model->feature_count; f++) {
        const BpnColumn *column = &model->features[f];
        double *typical = &model->predictor.encoder.typical[column->first_value];
        double value = *typical;

        *typical = column->categorical ? (double)column->label_count + 1 : INFINITY;
        accepted += bpn_write_model(model, BPN_NEWEST_FORMAT, NULL, 0);
        *typical = value;
    }
    check(accepted == 0, path, "a typical row that no row could be is refused");
    output->activation = BPN_GELU;
    check(bpn_write_model(model, BPN_NEWEST_FORMAT, NULL, 0) == 0, path,
          "a hidden activation as output is refused");
    output->activation = activation;
}

static bool same_but_for_digest(const uint8_t *a, const uint8_t *b, size_t size)
{
    return !memcmp(a, b, BPN_DIGEST_OFFSET) &&
           !memcmp(a + BPN_HEADER_SIZE, b + BPN_HEADER_SIZE, size - BPN_HEADER_SIZE);
}

/* Whether `tagged` holds the model that is stored as `stored`. */
static bool reads_as(const uint8_t *tagged, size_t tagged_size, const uint8_t *stored, size_t size)
{
    static uint8_t written[MOST_BYTES];
    BpnArena arena = {0};
    BpnError error;
    BpnModel model;
    bool same =
        bpn_read_model(tagged, tagged_size, &arena, &model, &error) &&
        bpn_write_model(&model, bpn_oldest_format(&model), written, sizeof written) == size &&
        same_but_for_digest(written, stored, size);

    bpn_arena_free(&arena);
    return same;
}

static void test_sections(const char *path, BpnModel *model, const uint8_t *stored, size_t size)
{
    static const uint8_t later[] = {'l', 'a', 't', 'e', 0, 0, 0, 0, 3, 0,
                                    0,   0,   0,   0,   0, 0, 7, 7, 7};
    static uint8_t bytes[MOST_BYTES + sizeof later];
    size_t end = bpn_write_model(model, 2, bytes, MOST_BYTES);
    uint8_t *first = bytes + BPN_HEADER_SIZE;
    uint8_t *history = memmem(bytes, end, "hist\0\0\0\0", 8);

    check(reads_as(bytes, end, stored, size), path, "format 2 holds the same model");
    check(history && try_model(bytes, (size_t)(history - bytes)) == BPN_OK, path,
          "it predicts without its optional sections");

    memmove(first + sizeof later, first, end - BPN_HEADER_SIZE);
    memcpy(first, later, sizeof later);
    end += sizeof later;
    check(reads_as(bytes, end, stored, size), path, "an unknown optional section is passed over");
    first[4] = 1;
    check(try_model(bytes, end) == BPN_ERR_NEWER, path, "an unknown required one is a newer bpn's");
    memcpy(first, "feat", 4);
    check(try_model(bytes, end) == BPN_ERR_DAMAGED, path, "a section may not come twice");
    memcpy(first, later, sizeof later);
    memcpy(first + sizeof later, later, 8);
    check(try_model(bytes, end) == BPN_ERR_DAMAGED, path, "nor may a required one be absent");
}

static void test_fixture(const char *path, Coverage *coverage)
{
    static uint8_t bytes[MOST_BYTES];
    static uint8_t written[sizeof bytes];
    FILE *file = fopen(path, "rb");
    size_t size = file ? fread(bytes, 1, sizeof bytes, file) : 0;
    BpnArena arena = {0};
    BpnError error;
    BpnModel model;
    bool read = bpn_read_model(bytes, size, &arena, &model, &error);

    check(read, path, "it is read");
    if (read) {
        cover(&model, coverage);
        check(bpn_write_model(&model, bpn_oldest_format(&model), written, sizeof written) == size &&
                  same_but_for_digest(written, bytes, size),
              path, "it is written as the same bytes, in the same format");
        test_sections(path, &model, bytes, size);
        test_forgeries(path, &model);
        test_damage(path, bytes, size);
    }
    if (file)
        fclose(file);
    bpn_arena_free(&arena);
}

int main(void)
{
    Coverage coverage = {0};
    const char *pattern = "test/data/format_*/*.bpn";
    glob_t paths = {0};

    check(glob(pattern, 0, NULL, &paths) == 0, pattern, "there are fixtures");
    for (size_t p = 0; p < paths.gl_pathc; p++)
        test_fixture(paths.gl_pathv[p], &coverage);
    globfree(&paths);
    check(coverage.types == (1U << BPN_TYPES) - 1, pattern, "they have every column type");
    check(coverage.transforms == (1U << BPN_TRANSFORMS) - 1, pattern, "every transform");
    check(coverage.activations == (1U << BPN_ACTIVATIONS) - 1, pattern, "every activation");
    check(coverage.losses == (1U << BPN_LOSSES) - 1, pattern, "every loss");
    printf("1..%d\n", checks);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
