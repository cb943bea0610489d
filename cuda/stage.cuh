/*
 * One launch gathers, expands and describes the batches of many steps.
 *
 * That takes the shuffle, the random reads and the schedule's slow functions off every step's
 * critical path. And since a step then finds all that varies in device memory, its launches have
 * the same arguments each time and can be replayed from a graph.
 */
#ifndef BPN_STAGE_CUH
#define BPN_STAGE_CUH

#include "session.cuh"

/* One member's batch, or one part of it. Staged rows beyond `rows` have inputs of zero. */
template <typename real> struct alignas(16) Batch {
    real rule[BPN_RULE_SIZE];
    real gradient_scale; /* 1 / the rows of the whole batch */
    real dropout_scale;
    uint32_t dropout_key;
    uint32_t dropout_threshold; /* 0 without dropout */
    uint32_t first_row;         /* training: in the whole batch; validation: in the list */
    int32_t rows;               /* 0 for a member that has stopped */
};

/* A row's tail is what follows its slots: the targets and any weight. This lays one out. */
BPN_SHARED BpnRowLayout tail_layout(BpnRowLayout row)
{
    return {row.width - row.slots, 0, row.classified, row.weighted};
}

/* The rows of each of the equal parts, none above `limit`, that a batch is summed in. */
static inline int32_t part_rows(int64_t batch_size, int64_t limit)
{
    return (int32_t)ceil_div(batch_size, ceil_div(batch_size, limit));
}

/* How many batches of stage.training_rows are worth staging at once, up to `limit`. */
int32_t stage_capacity(const BpnSession *session, int32_t limit);
void reserve_stage(BpnSession *session);

/* Stages `batches` batches of `steps`, the first of them from `position` in the pass. */
bool stage_training(BpnSession *session, const BpnSteps *steps, int64_t position, int batches);
bool stage_validation(BpnSession *session, int64_t first_entry, int rows, uint64_t active);

/* Member 0's share of a staged batch; the other members' follow it. */
template <typename real, typename Operand> struct Staged {
    const Batch<real> *batch;
    const Operand *inputs;
    const Operand *transposed_inputs;
    const real *tails;
};

template <typename real, typename Operand>
static Staged<real, Operand> staged_batch(const BpnSession *session, int batch)
{
    const Stage *stage = &session->stage;
    int64_t before = (int64_t)batch * session->plan->member_count;
    int64_t rows_before = before * stage->training_rows;
    int64_t inputs_before = rows_before * session->parameters.layers[0].inputs;

    return {(const Batch<real> *)stage->batches + before,
            (const Operand *)stage->inputs + inputs_before,
            stage->transposed_inputs ? (const Operand *)stage->transposed_inputs + inputs_before
                                     : NULL,
            (const real *)stage->tails + rows_before * tail_layout(session->plan->row).width};
}

#endif
