/*
 * The encoder turns a raw row into the slots of a prepared row (see expand.h).
 *
 * A raw row has a double for each value of each feature column, NaN where it is missing. A
 * category is its label's number, or the number of labels for any other. Times are in seconds.
 * A column that is read as words or tags is a category too. In a row that is to be predicted, the
 * doubles are followed by a BpnText for each such column.
 */
#ifndef BPN_ENCODER_H
#define BPN_ENCODER_H

#include "model/bag.h"
#include "model/elementary.h"
#include "model/expand.h"
#include "model/network.h"

#define BPN_MAX_LABELS 65535  /* that have an input or an output */
#define BPN_MAX_IDS (1 << 22) /* labels in all, since the others can still have statistics */
#define BPN_MAX_KNOTS 1024
#define BPN_MAX_KEYS (1 << 24)

/*
 * A squashed value is linear up to the first of these, then logarithmic, and stops at the second.
 */
#define BPN_SQUASH_START 2.0
#define BPN_SQUASH_END 8.0

#define BPN_TWO_PI 6.28318530717958647692

/* Stored in models: append only. Below, z is (value - center) * factor. */
typedef enum BpnTransform {
    BPN_SCALED,      /* z */
    BPN_SQUASHED,    /* z, with outliers drawn in */
    BPN_CATEGORY,    /* one-hot: `count` labels, then any other, then missing if it is flagged */
    BPN_SINE_WAVE,   /* of z turns */
    BPN_COSINE_WAVE, /* of z turns */
    BPN_CYCLE_PART,  /* one-hot: which of `count` equal parts of a turn z is in */
    BPN_LOOKED_UP,   /* a number that was stored for the value, such as its rows' mean target */
    BPN_IN_RANGE,    /* z, but missing unless it is from -1 to 1 */
    BPN_PAIRED,      /* a number that was stored for the value together with its partner */
    BPN_EXPOSURE     /* the value, which gives no input: the head multiplies its means by it */
} BpnTransform;
#define BPN_TRANSFORMS (BPN_EXPOSURE + 1)

typedef struct BpnTransformTraits {
    bool one_hot; /* its slot is the number of the one input that is 1 */
    bool reads_numbers;
    bool reads_categories;
    bool has_keys;
    int32_t since_format;
} BpnTransformTraits;

extern const BpnTransformTraits bpn_transform_traits[];

/* A second raw value, which is scaled and added to a first to make one key of the two. */
typedef struct BpnPartner {
    int32_t value;
    double factor; /* 0 if there is no partner */
} BpnPartner;

static inline double bpn_read_with(const double *raw, int32_t value, BpnPartner partner)
{
    return partner.factor == 0 ? raw[value] : raw[value] + raw[partner.value] * partner.factor;
}

typedef struct BpnSlot {
    int32_t value; /* its position in the raw row; never less than that of the slot before */
    BpnTransform transform;
    bool flags_missing; /* has an input of its own for a missing value */
    int32_t count;      /* of labels, of parts, or of knots */
    double center;
    double factor;
    float *knots; /* rising; there is a ramp between each two */

    BpnPartner partner;
    int32_t key_count;
    double *keys;   /* rising */
    float *entries; /* one for each key, one for any other value, and one for a missing value */
} BpnSlot;

typedef struct BpnEncoder {
    int32_t value_count;
    double *typical; /* a raw row: medians or means, and the commonest categories */
    bool rejects_missing;
    int32_t slot_count;
    BpnSlot *slots;
    BpnBags bags;

    /* Derived by bpn_derive_inputs. */
    int32_t input_count;
    BpnInput *inputs;
    const BpnSlot *exposure; /* or NULL */
} BpnEncoder;

static inline size_t bpn_raw_bytes(const BpnEncoder *encoder)
{
    return encoder->value_count * sizeof(double) + encoder->bags.count * sizeof(BpnText);
}

static inline BpnText *bpn_raw_texts(const BpnEncoder *encoder, const double *raw)
{
    return (BpnText *)(raw + encoder->value_count);
}

static inline bool bpn_slot_is_one_hot(const BpnSlot *slot)
{
    return bpn_transform_traits[slot->transform].one_hot;
}

/* A number's inputs are itself, then its missing flag, then its ramps. */
static inline int32_t bpn_slot_ramps(const BpnSlot *slot)
{
    return bpn_slot_is_one_hot(slot) || slot->count == 0 ? 0 : slot->count - 1;
}

/* Ramps grow away from the centre, so a typical row has few inputs that are not 0. */
static inline bool bpn_ramp_falls(const BpnSlot *slot, int32_t ramp)
{
    return slot->knots[ramp + 1] <= 0;
}

static inline int32_t bpn_slot_inputs(const BpnSlot *slot)
{
    if (slot->transform == BPN_CYCLE_PART || slot->transform == BPN_EXPOSURE)
        return slot->count;
    return (slot->transform == BPN_CATEGORY ? slot->count : bpn_slot_ramps(slot)) + 1 +
           slot->flags_missing;
}

static inline double bpn_squash(double z)
{
    double excess = fabs(z) - BPN_SQUASH_START;

    if (!(excess > 0))
        return z;
    return copysign(fmin(BPN_SQUASH_START + bpn_log1p(excess), BPN_SQUASH_END), z);
}

/* A value's place among the entries of a slot with these keys. */
static inline int32_t bpn_find_entry(const double *keys, int32_t count, double value)
{
    int32_t at = 0;

    for (int32_t left = count, half; left > 1; left -= half) {
        half = left / 2;
        at += keys[at + half] <= value ? half : 0;
    }
    return keys[at] == value ? at : count + (isnan(value) ? 1 : 0);
}

/* The slot that looks a raw value up as a code, or NULL. */
static inline const BpnSlot *bpn_slot_of_codes(const BpnEncoder *encoder, int32_t value)
{
    for (const BpnSlot *slot = encoder->slots; slot < encoder->slots + encoder->slot_count; slot++)
        if (slot->value == value && slot->transform == BPN_LOOKED_UP)
            return slot;
    return NULL;
}

static inline bool bpn_is_new_code(const BpnSlot *codes, double value)
{
    return codes && bpn_find_entry(codes->keys, codes->key_count, value) == codes->key_count;
}

static inline double bpn_slot_value(const BpnSlot *slot, double value)
{
    double z = (value - slot->center) * slot->factor;

    switch (slot->transform) {
    case BPN_SCALED:
        return z;
    case BPN_EXPOSURE:
        return value;
    case BPN_IN_RANGE:
        return fabs(z) > 1 ? NAN : z;
    case BPN_SQUASHED:
        return bpn_squash(z);
    case BPN_CATEGORY:
        return isnan(value) ? slot->count + slot->flags_missing : BPN_MIN(value, slot->count);
    case BPN_SINE_WAVE:
        return bpn_sin((z - floor(z)) * BPN_TWO_PI);
    case BPN_COSINE_WAVE:
        return bpn_cos((z - floor(z)) * BPN_TWO_PI);
    case BPN_LOOKED_UP:
    case BPN_PAIRED:
        return slot->entries[bpn_find_entry(slot->keys, slot->key_count, value)];
    case BPN_CYCLE_PART:
        /* The nudge keeps a time exactly on the hour from rounding into the hour before. */
        z = floor(z * slot->count + 1e-7);
        return isnan(z) ? -1 : z - floor(z / slot->count) * slot->count;
    }
    __builtin_unreachable();
}

int64_t bpn_count_inputs(const BpnEncoder *encoder);
/* How many of a category's `labels`, from the first on, the slots can tell apart. */
int32_t bpn_labels_in_use(const BpnEncoder *encoder, int32_t value, int32_t labels);
/* Returns false if memory runs out. The inputs number at most BPN_MAX_WIDTH. */
bool bpn_derive_inputs(BpnEncoder *encoder, BpnArena *arena);
/* Fills real[slot_count]. */
void bpn_prepare_slots(const BpnEncoder *encoder, const double *raw, bool fp64, void *slots);
void bpn_code_encoder(BpnCodec *codec, BpnEncoder *encoder);

#endif
