/*
 * The sparse part of the first layer (BpnBagPlan in engine.h), for the general and fused paths.
 *
 * It meets a path in two arrays. Before a step, sum_tokens fills `sums`, which the path adds to the
 * first layer's z. The path leaves that layer's deltas in `deltas`, and update_tokens learns from
 * them. Which rows have which token does not depend on the weights, so sort_tokens works that out
 * for all the staged batches at once.
 */
#ifndef BPN_BAGS_CUH
#define BPN_BAGS_CUH

#include "stage.cuh"

/* These do nothing for a plan without bags. */
void reserve_bags(BpnSession *session);
bool prepare_bags(BpnSession *session);
/* `parameters` are in engine.h's order, and end with the table. */
bool write_table(BpnSession *session, int member, const void *parameters);
bool read_table(BpnSession *session, int member, void *parameters);
bool checkpoint_tables(BpnSession *session, int checkpoint);
bool keep_table(BpnSession *session, int checkpoint, int member);

/* Nor do these. The first takes whole batches, and the others a staged batch's number. */
bool sort_tokens(BpnSession *session, const BpnSteps *steps, int64_t position, int batches);
bool sum_tokens(BpnSession *session, int batch, int rows, bool training);
bool update_tokens(BpnSession *session, int batch);

/* This is engine.h's. */
bool write_bags(BpnSession *session, int64_t first, int64_t count, BpnTokenRows bags);

#endif
