/*
 * Little-endian bytes, in both directions. One function describes a structure for measuring,
 * writing and reading, so the three cannot disagree: `x->n = bpn_code_int(codec, x->n, 0, 9)`.
 *
 * Input is untrusted. A failure is sticky: from then on numbers read as their lower bound and
 * arrays as NULL, so a description checks `failed` only before it follows a pointer.
 */
#ifndef BPN_CODEC_H
#define BPN_CODEC_H

#include <stdbool.h>

#include "model/arena.h"

typedef struct BpnCodec {
    const uint8_t *input; /* set when reading */
    uint8_t *output;      /* set when writing; with neither, `position` only measures */
    size_t size;
    size_t position;
    int32_t format;  /* of a stored model; 0 in a message, which can hold anything */
    BpnArena *arena; /* holds what is read */
    bool failed;
    bool out_of_memory;
} BpnCodec;

typedef void BpnDescribe(BpnCodec *codec, void *structure);

int32_t bpn_code_int(BpnCodec *codec, int32_t value, int32_t low, int32_t high);
int64_t bpn_code_int64(BpnCodec *codec, int64_t value, int64_t low, int64_t high);
bool bpn_code_bool(BpnCodec *codec, bool value);
double bpn_code_double(BpnCodec *codec, double value);
double bpn_code_finite(BpnCodec *codec, double value);

/* An array of numbers of 1, 4 or 8 bytes each. */
void *bpn_code_numbers(BpnCodec *codec, void *numbers, int64_t count, size_t size);
/* The same for floats or doubles, of which none may be NaN or infinite. */
void *bpn_code_reals(BpnCodec *codec, void *reals, int64_t count, size_t size);
/* Bytes or numbers that live in a buffer of the caller's. */
void bpn_code_numbers_at(BpnCodec *codec, void *buffer, int64_t count, size_t size);
void bpn_code_bytes(BpnCodec *codec, void *buffer, size_t size);

char *bpn_code_string(BpnCodec *codec, char *string);
/* The same through a pointer to it, as for an array of strings. */
BpnDescribe bpn_code_string_at;
/* A string that lives in a buffer of `size` bytes. */
void bpn_code_chars(BpnCodec *codec, char *buffer, size_t size);
/* An array of structures, each of which takes at least 4 bytes. */
void *bpn_code_array(BpnCodec *codec, void *items, int64_t count, size_t size,
                     BpnDescribe *describe);

/* Fails unless `condition` holds. Returns whether all is well so far. */
static inline bool bpn_code_require(BpnCodec *codec, bool condition)
{
    codec->failed |= !condition;
    return !codec->failed;
}

/* Fails in a model of an older format, which cannot hold what is being described. */
static inline void bpn_code_require_format(BpnCodec *codec, int32_t format)
{
    bpn_code_require(codec, codec->format == 0 || codec->format >= format);
}

/* Allocates what a description derives from the bytes. */
void *bpn_code_allocate(BpnCodec *codec, int64_t count, size_t size);

bool bpn_all_finite(const void *reals, int64_t count, size_t size);

#endif
