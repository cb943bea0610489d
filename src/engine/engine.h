/*
 * What the training loop asks of a device.
 *
 * A session holds one job's networks (its members, all of one shape) and a block of prepared rows.
 * One thread uses it; other sessions run on other threads meanwhile. Calls take effect in order,
 * but an engine may return before the work is done, except where a call says that it waits. Arrays
 * passed in may be reused once the call returns. Weights never depend on how the steps are divided
 * among calls, nor on what else runs.
 *
 * Arrays called `real` hold doubles if the precision is fp64, else floats. After a call has
 * failed, only close may follow.
 */
#ifndef BPN_ENGINE_H
#define BPN_ENGINE_H

#include <stddef.h>

#include "model/bag.h"
#include "model/error.h"
#include "model/expand.h"
#include "model/network.h"
#include "model/precision.h"
#include "model/random.h"
#include "model/shaping.h"
#include "model/update.h"

/*
 * The sparse part of the first layer. A member's parameters end with real[tokens][units], and each
 * of a row's tokens adds its value times its row of that table to the z of the first units.
 *
 * A step must not cost what the table does. So an engine sorts the batch's (token, row) pairs by
 * token, keeping the rows in order, sums each token's gradient over its pairs, and updates only
 * those rows of the table (model/token_update.h).
 */
typedef struct BpnBagPlan {
    int32_t tokens; /* 0 if there are no bags */
    int32_t units;
    int64_t block_tokens; /* the most that the block's rows have between them */
    int64_t batch_tokens; /* likewise a batch's, with a row counted as often as it is listed */
    double rate;          /* in multiples of a member's learning rate */
    double dropout;
    bool dropout_fades;    /* see bpn_faded */
    const bool *droppable; /* for each token, whether dropout applies to it */
} BpnBagPlan;

/* For rows that exceed block_tokens. Returns false. */
static inline bool bpn_too_many_tokens(BpnError *error)
{
    return BPN_FAIL(error, BPN_ERR_SYSTEM,
                    "Check the disk that holds the server's temporary files.",
                    "the rows have more tokens than when they were counted");
}

typedef struct BpnPlan {
    BpnNetwork network;
    const BpnInput *inputs; /* one for each input of the first layer */
    BpnRowLayout row;
    int64_t row_capacity; /* of the block and of each member's list; below 2^32 */
    BpnPrecision precision;
    int32_t member_count;
    int32_t gpu;
    int32_t threads;

    const BpnMember *members;
    BpnOptimizer optimizer;
    BpnSchedule schedule;
    int64_t batch_size; /* up to row_capacity: engines bound their memory by summing in parts */
    bool allow_fused;

    /* NULL, or one for each input. Gates learn only with Adam and a dense first layer. */
    const BpnInputShaping *shaping;

    /* An input whose slot is not among these first ones adds its member's slot_shift to it. */
    int32_t common_slots;

    BpnBagPlan bags;

    /* May be NULL. An engine whose one step is long asks this, from any thread, and gives up. */
    bool (*is_cancelled)(const void *job);
    const void *job;
} BpnPlan;

/*
 * A stretch of a pass over the first `pass_rows` entries of each member's list, in batches. It
 * starts on a batch boundary, and ends on one or at the end of the pass, whose last batch may be
 * short.
 */
typedef struct BpnSteps {
    int64_t first_step;  /* counts a job's steps from 0, for the update rule and dropout */
    int64_t total_steps; /* that the schedule spans, as far as is known now */
    int64_t pass;        /* counts a job's passes from 0, for the row order */
    int64_t pass_rows;
    int64_t first_position;
    int64_t rows;
    bool shuffle;
    uint64_t active; /* a bit a member; the weights and losses of the others no longer matter */
} BpnSteps;

BPN_SHARED int64_t bpn_plan_parameters(const BpnPlan *plan)
{
    return bpn_parameter_count(&plan->network) + (int64_t)plan->bags.tokens * plan->bags.units;
}

BPN_SHARED int32_t bpn_column_count(const BpnPlan *plan)
{
    return plan->shaping ? plan->shaping[plan->network.layers[0].inputs - 1].column + 1 : 0;
}

BPN_SHARED bool bpn_gates_learn(const BpnPlan *plan)
{
    for (int m = 0; plan->shaping && m < plan->member_count; m++)
        if (plan->members[m].gate_rate > 0)
            return true;
    return false;
}

/* The entry of a member's list that a pass visits at `position`. */
BPN_SHARED uint32_t bpn_list_entry(const BpnSteps *steps, uint64_t seed, int64_t position)
{
    if (!steps->shuffle)
        return (uint32_t)position;
    return bpn_permute(bpn_order_key(seed, steps->pass), (uint32_t)steps->pass_rows,
                       (uint32_t)position);
}

/* One member's sums of weight * loss over rows, since the checkpoint before. */
typedef struct BpnLossSums {
    double train;
    double validation;
} BpnLossSums;

typedef struct BpnDeviceInfo {
    char name[128];
    char detail[256]; /* what it is, or why it cannot be used */
    bool usable;
    int64_t memory_total; /* bytes, or -1 if unknown */
    int64_t memory_used;
} BpnDeviceInfo;

typedef struct BpnSession BpnSession;

#define BPN_ROW_ROOM_BYTES (8 << 20)

typedef struct BpnEngine {
    /* Predictions on the same device: see scoring.h. */
    const struct BpnScoring *scoring;

    /* Whether calls return before their work is done, so that it pays to queue ahead. */
    bool asynchronous;

    /* Returns the number of devices. With none, `error` says why. */
    int (*count_devices)(BpnError *error);
    void (*describe_device)(int gpu, BpnDeviceInfo *info);
    /* Does a device's slow first-use work, which the backend's scan then hides. */
    bool (*warm_up)(int gpu, BpnError *error);

    /* The device memory that open would take, in bytes. It allocates nothing. */
    int64_t (*memory_needed)(const BpnPlan *plan);
    /* The plan and `error` outlive the session, which reports its failures there. */
    BpnSession *(*open)(const BpnPlan *plan, BpnError *error);
    void (*close)(BpnSession *session);
    /* Which kernels train: "general", "fused" or "online". */
    const char *(*path)(const BpnSession *session);

    /* Optional: BPN_ROW_ROOM_BYTES of host memory, from which writes need no extra copy. */
    void *(*room_for_rows)(BpnSession *session);
    /* Stores real[count][plan->row.width] in the block. */
    bool (*write_rows)(BpnSession *session, int64_t first, int64_t count, const void *rows);
    /* Stores the same rows' tokens. A block's are written in order, from row 0. */
    bool (*write_bags)(BpnSession *session, int64_t first, int64_t count, BpnTokenRows bags);
    /* Sets a member's list of row numbers in the block: its training rows, then any others. */
    bool (*write_list)(BpnSession *session, int member, const uint32_t *list, int64_t count);
    /* Sets a member's parameters, real[bpn_plan_parameters]. */
    bool (*write_weights)(BpnSession *session, int member, const void *parameters);

    bool (*train)(BpnSession *session, const BpnSteps *steps);
    /* Adds up the loss, without dropout, of `count` entries of each member's list. */
    bool (*validate)(BpnSession *session, int64_t first_entry, int64_t count, uint64_t active);
    /* Waits for what was asked before the previous call of pace, so two slices are in flight. */
    bool (*pace)(BpnSession *session);

    /*
     * An epoch ends with a checkpoint, 0 and 1 in turn, of the weights and loss sums. With two,
     * the loop can queue the next epoch before it judges this one.
     */
    bool (*checkpoint)(BpnSession *session, int checkpoint);
    /* Waits for that checkpoint only, and fills sums[member_count]. */
    bool (*read_losses)(BpnSession *session, int checkpoint, BpnLossSums *sums);
    /* Makes a member's weights in that checkpoint the ones that read_weights returns. */
    bool (*keep)(BpnSession *session, int checkpoint, int member);
    /* Waits. */
    bool (*read_weights)(BpnSession *session, int member, void *parameters);

    /* Waits, and fills gates[bpn_column_count] with those that go with these weights. */
    bool (*read_gates)(BpnSession *session, int member, BpnGate *gates);
} BpnEngine;

/* The one symbol of libbpn_cuda.so. It returns NULL to a program of any other build. */
typedef const BpnEngine *BpnEngineOfBuild(const char *build_id);
#define BPN_ENGINE_SYMBOL "bpn_engine_of_build"

#endif
