/*
 * A model's body is a list of sections. Format 1 has eight of them, bare and in order. Format 2
 * gives each a tag and a length, so a later release can add more: a reader passes over an optional
 * section that it does not know, and refuses the model for a required one.
 */
#include "model/format.h"

#include <string.h>

#define TAG_SIZE 4

static const uint8_t mark[4] = {0x89, 'b', 'p', 'n'};

static void code_features(BpnCodec *codec, BpnModel *model)
{
    model->feature_count = bpn_code_int(codec, model->feature_count, 1, BPN_MAX_COLUMNS);
    model->features = bpn_code_array(codec, model->features, model->feature_count,
                                     sizeof(BpnColumn), bpn_code_column);
}

static void code_targets(BpnCodec *codec, BpnModel *model)
{
    model->target_count = bpn_code_int(codec, model->target_count, 1, BPN_MAX_COLUMNS);
    model->targets = bpn_code_array(codec, model->targets, model->target_count, sizeof(BpnColumn),
                                    bpn_code_column);
    model->positive_class = bpn_code_int(codec, model->positive_class, -1, 1);
}

static void code_encoder(BpnCodec *codec, BpnModel *model)
{
    bpn_code_encoder(codec, &model->predictor.encoder);
}

static void code_network(BpnCodec *codec, BpnModel *model)
{
    bpn_code_network(codec, &model->predictor);
}

static void code_bags(BpnCodec *codec, BpnModel *model)
{
    bpn_code_tokens(codec, &model->predictor);
}

static bool has_bags(const BpnModel *model)
{
    return model->predictor.encoder.bags.count > 0;
}

static void code_head(BpnCodec *codec, BpnModel *model)
{
    bpn_code_head(codec, &model->predictor.head, &model->predictor.network);
}

static void code_weights(BpnCodec *codec, BpnModel *model)
{
    bpn_code_weights(codec, &model->predictor);
}

static void code_history(BpnCodec *codec, BpnModel *model)
{
    bpn_code_history(codec, &model->history);
}

static void code_summary(BpnCodec *codec, BpnModel *model)
{
    model->summary = bpn_code_string(codec, model->summary);
}

static void code_money(BpnCodec *codec, BpnModel *model)
{
    model->extra_money_decimals = bpn_code_int(codec, model->extra_money_decimals + 2, 0, 10) - 2;
}

static bool has_unusual_money(const BpnModel *model)
{
    return model->extra_money_decimals != 0;
}

static void code_threshold(BpnCodec *codec, BpnModel *model)
{
    bpn_code_threshold(codec, &model->predictor.head);
    bpn_code_require(codec, model->predictor.head.threshold.positive == model->positive_class);
}

static bool has_threshold(const BpnModel *model)
{
    return model->predictor.head.threshold.set;
}

static void code_quantiles(BpnCodec *codec, BpnModel *model)
{
    model->predictor.network.levels = model->predictor.head.levels = BPN_LEVELS;
    bpn_code_quantiles(codec, &model->predictor.head);
}

static bool has_quantiles(const BpnModel *model)
{
    return model->predictor.network.levels > 0;
}

static void code_floors(BpnCodec *codec, BpnModel *model)
{
    bpn_code_floors(codec, &model->predictor.head);
}

static bool has_floors(const BpnModel *model)
{
    return model->predictor.head.floors != NULL;
}

typedef struct Section {
    const char *tag;
    bool required; /* to predict rightly, so that a reader which does not know it must refuse */
    void (*describe)(BpnCodec *codec, BpnModel *model);
    /* Set for a section that only some models have, and that format 1 cannot hold. */
    bool (*present)(const BpnModel *model);
} Section;

/* In the order of reading: a section may rely on those before it. */
static const Section sections[] = {
    {"feat", true, code_features, NULL},
    {"targ", true, code_targets, NULL},
    {"encd", true, code_encoder, NULL},
    {"netw", true, code_network, NULL},
    {"bags", true, code_bags, has_bags},
    {"qntl", true, code_quantiles, has_quantiles},
    {"head", true, code_head, NULL},
    {"wght", true, code_weights, NULL},
    {"hist", false, code_history, NULL},
    {"summ", false, code_summary, NULL},
    {"read", true, bpn_code_readings, bpn_has_readings},
    {"cash", true, code_money, has_unusual_money},
    {"thrs", true, code_threshold, has_threshold},
    {"flor", true, code_floors, has_floors},
};
#define SECTIONS (sizeof sections / sizeof *sections)

/* What precedes a section in format 2. */
typedef struct Label {
    char tag[TAG_SIZE];
    bool required;
    int64_t length;
} Label;

static Label code_label(BpnCodec *codec, Label label)
{
    bpn_code_bytes(codec, label.tag, TAG_SIZE);
    label.required = bpn_code_bool(codec, label.required);
    label.length = bpn_code_int64(codec, label.length, 0, INT64_MAX);
    return label;
}

static void write_section(BpnCodec *codec, const Section *section, BpnModel *model)
{
    if (section->present &&
        !(section->present(model) && bpn_code_require(codec, codec->format > 1)))
        return;
    if (codec->format > 1) {
        BpnCodec measure = {.format = codec->format};
        Label label = {.required = section->required};

        section->describe(&measure, model);
        memcpy(label.tag, section->tag, TAG_SIZE);
        label.length = (int64_t)measure.position;
        code_label(codec, label);
    }
    section->describe(codec, model);
}

size_t bpn_write_model(BpnModel *model, int32_t format, uint8_t *bytes, size_t size)
{
    BpnCodec codec = {.output = bytes, .size = size, .format = format};

    bpn_code_bytes(&codec, (void *)mark, sizeof mark);
    bpn_code_int(&codec, format, 1, BPN_NEWEST_FORMAT);
    codec.position = BPN_HEADER_SIZE;
    for (size_t s = 0; s < SECTIONS && !codec.failed; s++)
        write_section(&codec, &sections[s], model);
    return !codec.failed && bpn_place_columns(model) ? codec.position : 0;
}

int32_t bpn_oldest_format(BpnModel *model)
{
    int32_t format = 1;

    while (format < BPN_NEWEST_FORMAT && bpn_write_model(model, format, NULL, 0) == 0)
        format++;
    return format;
}

bool bpn_damaged(BpnError *error, const char *reason)
{
    return BPN_FAIL(error, BPN_ERR_DAMAGED, "Restore it from a backup, or train it again.",
                    "model is damaged: %s", reason);
}

int32_t bpn_check_header(const uint8_t *bytes, size_t size, BpnError *error)
{
    BpnCodec codec = {.input = bytes, .size = size, .position = sizeof mark};

    if (size < BPN_HEADER_SIZE || memcmp(bytes, mark, sizeof mark) != 0)
        return bpn_damaged(error, "it does not start as a bpn model does");

    int32_t format = bpn_code_int(&codec, 0, 1, INT32_MAX);

    if (codec.failed)
        return bpn_damaged(error, "its format version is not valid");
    if (format > BPN_NEWEST_FORMAT)
        return BPN_FAIL(
            error, BPN_ERR_NEWER, "Upgrade bpn on this server.",
            "model was made by a newer bpn: its format is %d, and this one reads up to %d", format,
            BPN_NEWEST_FORMAT);
    return format;
}

/* Where a section's contents lie in the bytes. `end` is 0 if the model lacks the section. */
typedef struct Extent {
    size_t start;
    size_t end;
} Extent;

/*
 * Returns false for a required section that is unknown. It goes through all the labels first, since
 * such a section may be what explains a new value in one that is known.
 */
static bool find_sections(BpnCodec *codec, Extent *extents)
{
    while (codec->position < codec->size) {
        Label label = code_label(codec, (Label){0});
        size_t s = 0;

        if (!bpn_code_require(codec, (size_t)label.length <= codec->size - codec->position))
            break;
        while (s < SECTIONS && memcmp(sections[s].tag, label.tag, TAG_SIZE) != 0)
            s++;
        if (s == SECTIONS && label.required)
            return false;
        if (s < SECTIONS && bpn_code_require(codec, extents[s].end == 0))
            extents[s] = (Extent){codec->position, codec->position + (size_t)label.length};
        codec->position += (size_t)label.length;
    }
    return true;
}

static void read_section(BpnCodec *codec, const Section *section, Extent extent, BpnModel *model)
{
    if (extent.end == 0) {
        bpn_code_require(codec, !section->required || section->present);
        return;
    }
    codec->position = extent.start;
    codec->size = extent.end;
    section->describe(codec, model);
    bpn_code_require(codec, codec->position == extent.end);
}

bool bpn_read_model(const uint8_t *bytes, size_t size, BpnArena *arena, BpnModel *model,
                    BpnError *error)
{
    BpnCodec codec = {.input = bytes,
                      .size = size,
                      .position = BPN_HEADER_SIZE,
                      .format = bpn_check_header(bytes, size, error),
                      .arena = arena};
    Extent extents[SECTIONS] = {{0}};

    if (codec.format == 0)
        return false;
    if (codec.format > 1 && !find_sections(&codec, extents))
        return BPN_FAIL(error, BPN_ERR_NEWER, "Upgrade bpn on this server.",
                        "model was made by a newer bpn: it has a part that this one does not know");
    *model = (BpnModel){.summary = "{}"};
    for (size_t s = 0; s < SECTIONS && !codec.failed; s++) {
        if (codec.format == 1 && !sections[s].present)
            sections[s].describe(&codec, model);
        else
            read_section(&codec, &sections[s], extents[s], model);
    }
    if (codec.out_of_memory)
        return bpn_out_of_memory(error);
    if (codec.failed || codec.position != codec.size || !bpn_place_columns(model))
        return bpn_damaged(error, "its parts do not fit together");
    return true;
}
