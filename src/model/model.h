/* A whole model, and its bytes (docs/model-format.md). All of its text is UTF-8. */
#ifndef BPN_MODEL_H
#define BPN_MODEL_H

#include "model/error.h"
#include "model/predictor.h"

#define BPN_FORMAT_VERSION 1
#define BPN_DIGEST_OFFSET 8
#define BPN_DIGEST_SIZE 32
#define BPN_HEADER_SIZE (BPN_DIGEST_OFFSET + BPN_DIGEST_SIZE)
#define BPN_MAX_COLUMNS 1664 /* PostgreSQL's limit for a select list */

/* A column's type, as far as reading it and spelling its labels goes. Stored: append only. */
typedef enum BpnType {
    BPN_TYPE_INTEGER,
    BPN_TYPE_REAL,
    BPN_TYPE_DOUBLE,
    BPN_TYPE_NUMERIC,
    BPN_TYPE_BOOLEAN,
    BPN_TYPE_MONEY,
    BPN_TYPE_INTERVAL,
    BPN_TYPE_DATE,
    BPN_TYPE_TIMESTAMP,
    BPN_TYPE_TIMESTAMPTZ,
    BPN_TYPE_TIME,
    BPN_TYPE_TEXT,   /* and enums */
    BPN_TYPE_CHAR,   /* trailing spaces do not count */
    BPN_TYPE_CITEXT, /* case does not count */
    BPN_TYPE_UUID,
    BPN_TYPE_ARRAY, /* of numbers, and vectors */
    BPN_TYPE_OTHER, /* known only by its text */
    BPN_TYPES
} BpnType;

typedef struct BpnColumn {
    char *name;
    BpnType type;
    int32_t length; /* its values in the raw row */
    bool categorical;
    int32_t label_count;
    char **labels;

    /* Derived by bpn_place_columns. */
    int32_t first_value;
    bool used; /* false if it was left out */
} BpnColumn;

typedef struct BpnEpoch {
    int32_t member; /* both count from 1 */
    int32_t epoch;
    double train_loss;
    double validation_loss; /* NaN without validation */
    double seconds;
} BpnEpoch;

typedef struct BpnHistory {
    int32_t count;
    BpnEpoch *epochs;
} BpnHistory;

typedef struct BpnModel {
    int32_t feature_count;
    BpnColumn *features;
    int32_t target_count;
    BpnColumn *targets;     /* a classifier has one, whose labels are the classes */
    int32_t positive_class; /* -1 unless there are two */
    BpnPredictor predictor;
    BpnHistory history;
    char *summary; /* a JSON object */
} BpnModel;

/* Derives the columns' places. Returns whether the columns and the predictor fit each other. */
bool bpn_place_columns(BpnModel *model);

void bpn_code_history(BpnCodec *codec, BpnHistory *history);

/*
 * Returns the model's size, or 0 if it could not be read back. Unless `bytes` is NULL, writes all
 * of it but the digest, which is the caller's: the SHA-256 of what follows the header.
 */
size_t bpn_write_model(BpnModel *model, uint8_t *bytes, size_t size);

/* Checks the mark and the format version. */
bool bpn_check_header(const uint8_t *bytes, size_t size, BpnError *error);

/* Reads untrusted bytes, checking all but the digest. The model does not point into them. */
bool bpn_read_model(const uint8_t *bytes, size_t size, BpnArena *arena, BpnModel *model,
                    BpnError *error);

bool bpn_damaged(BpnError *error, const char *reason);

#endif
