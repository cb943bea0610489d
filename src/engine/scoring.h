/*
 * What the scorer asks of a device: a model's answers for blocks of rows. Every device gives the
 * very bits that model/infer.h does.
 *
 * One thread uses a session; other sessions run on other threads meanwhile. After a call has
 * failed, only close may follow.
 */
#ifndef BPN_SCORING_H
#define BPN_SCORING_H

#include "engine/pool.h"
#include "model/layers.h"
#include "model/predictor.h"

typedef struct BpnScoringPlan {
    BpnPredictor predictor;   /* its weights are finite */
    int32_t layer;            /* or BPN_MEAN_OUTPUT */
    int64_t row_capacity;     /* the most rows in one call */
    const BpnTokenRows *bags; /* if the predictor has any, those of each call's rows */
    int32_t gpu;

    /* For the CPU. */
    BpnSimd simd;
    int32_t threads;
    BpnPool *pool; /* of that many threads, or NULL for one */
} BpnScoringPlan;

typedef struct BpnScoringSession BpnScoringSession;

typedef struct BpnScoring {
    /* How many rows a call should have at most, for it to be brief. It reads no row_capacity. */
    int64_t (*most_rows)(const BpnScoringPlan *plan);

    /* The device memory that open would take, in bytes. It allocates nothing. */
    int64_t (*memory_needed)(const BpnScoringPlan *plan);
    /* The plan and `error` outlive the session, which reports its failures there. */
    BpnScoringSession *(*open)(const BpnScoringPlan *plan, BpnError *error);
    void (*close)(BpnScoringSession *session);

    /* Waits. From real[count][slot_count] to real[count][bpn_layer_width]. */
    bool (*score)(BpnScoringSession *session, const void *slots, int64_t count, void *results);
} BpnScoring;

#endif
