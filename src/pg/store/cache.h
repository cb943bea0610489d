/* Decoded models, cached by their digest for the life of the backend. */
#ifndef BPN_CACHE_H
#define BPN_CACHE_H

#include "pg/bpn.h"

#include "lib/ilist.h"
#include "utils/hsearch.h"

#include "model/format.h"
#include "model/infer.h"
#include "pg/types/dictionary.h"

/* Where a value is stored out of line. Such a value never changes. */
typedef struct BpnToastId {
    Oid table;
    Oid value;
} BpnToastId;

typedef struct BpnLoadedModel {
    BpnModel model;
    BpnLoadedColumn *features;
    BpnLoadedColumn *targets;
    double *class_values; /* NULL unless the classes are numbers or booleans */

    /* For bpn_run_model. */
    BpnInference inference;
    double *last_raw;
    double *outputs;
    bool has_last;

    dlist_node node;
    MemoryContext context;
    uint8 header[BPN_HEADER_SIZE];
    Size size;
    List *checked; /* BpnToastId: stored copies whose bodies matched the digest */
    int pins;
    Size idle_bytes; /* what it counts for in the cache; 0 while it is pinned */
} BpnLoadedModel;

/* Keeps one model in the cache until its memory context is reset. */
typedef struct BpnPin {
    BpnLoadedModel *loaded;
    BpnToastId source;
    MemoryContext context;
    HTAB *sources; /* the header of each stored value, once it has had more than one */
    bool missed;   /* whether the model that it is about to pin was evicted since it last did */
    int64 misses;
    MemoryContextCallback release;
} BpnPin;

BpnPin *bpn_create_pin(MemoryContext context);

/* Pins the model in a bytea, which may be toasted. A body new to the pin is checked in full. */
BpnLoadedModel *bpn_pin_model(BpnPin *pin, Datum bytes);
/* Pins a model that the pin has had before, or returns NULL if that has been evicted. */
BpnLoadedModel *bpn_pin_again(BpnPin *pin, const uint8 *header);

/* The outputs for a raw row, valid until the next call. The same row twice is computed once. */
const double *bpn_run_model(BpnLoadedModel *loaded, const double *raw);
BpnInference *bpn_inference_of(BpnLoadedModel *loaded);

bytea *bpn_encode_model(BpnModel *model);

#endif
