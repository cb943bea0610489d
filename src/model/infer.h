/*
 * Rows through a model on the CPU, with no allocation and no BLAS.
 *
 * terms.h and exact.h fix every operation and its order. So a row has the same bits alone or in a
 * block, at any vector width, on any host and on the GPU, and an index may be built on them.
 */
#ifndef BPN_INFER_H
#define BPN_INFER_H

#include "model/layers.h"
#include "model/predictor.h"
#include "model/terms.h"

/* A predictor's weights as terms.h lays them out. Any number of threads may read them. */
typedef struct BpnTables {
    const BpnPredictor *predictor;
    BpnTermSlot *slots;
    float *knots;
    void *entries; /* real[], member after member and layer after layer */
} BpnTables;

/* The memory in which one thread works on a block of rows. */
typedef struct BpnWorkspace {
    BpnSimd simd;     /* starts as the widest */
    BpnTerms encoded; /* the first layer's terms, which all members share */
    BpnTerms hidden;
    BpnLayerValues block;
    void *member_outputs; /* real[member][row][output] */
    bool backwards;       /* the order in which the members last ran */
    BpnTokenRows bags;    /* the block's, which the caller sets if the model has any */
} BpnWorkspace;

int64_t bpn_table_bytes(const BpnPredictor *predictor);
int64_t bpn_workspace_row_bytes(const BpnPredictor *predictor);

/* These return false if memory runs out. Each member's tables have yet to be filled. */
bool bpn_allocate_tables(BpnTables *tables, const BpnPredictor *predictor, BpnArena *arena);
bool bpn_allocate_workspace(BpnWorkspace *workspace, const BpnPredictor *predictor, int32_t rows,
                            BpnArena *arena);
void bpn_fill_tables(const BpnTables *tables, int member);

/* From prepared slots to real[count][bpn_layer_width], for as many rows as the workspace holds. */
void bpn_infer_rows(const BpnTables *tables, BpnWorkspace *workspace, const void *slots,
                    int32_t count, int32_t layer, void *results);

void bpn_fill_tables_fp32(const BpnTables *tables, int member);
void bpn_fill_tables_fp64(const BpnTables *tables, int member);
void bpn_infer_rows_fp32(const BpnTables *tables, BpnWorkspace *workspace, const void *slots,
                         int32_t count, int32_t layer, void *results);
void bpn_infer_rows_fp64(const BpnTables *tables, BpnWorkspace *workspace, const void *slots,
                         int32_t count, int32_t layer, void *results);

/* All that one thread needs to predict a row at a time. */
typedef struct BpnInference {
    const BpnPredictor *predictor;
    BpnTables tables;
    BpnWorkspace workspace;
    void *slots;
    void *result;
    uint16_t *bag_scratch;
} BpnInference;

/* Returns false if memory runs out. */
bool bpn_start_inference(BpnInference *inference, const BpnPredictor *predictor, BpnArena *arena);

/*
 * Returns real[bpn_layer_width] for a raw row, valid until the next call, or NULL if bpn_tokenize
 * fails.
 */
const void *bpn_infer_layer(BpnInference *inference, const double *raw, int32_t layer);

/* Fills `outputs` as bpn_finish_outputs does, and fails likewise. */
bool bpn_infer(BpnInference *inference, const double *raw, double *outputs);

#endif
