/* Shares a call's rows among threads, each of which takes a block at a time through model/infer.h.
 */
#include "engine/cpu_scoring.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "model/infer.h"

/* A larger block reads the tables less often, but should stay in a core's cache beside a panel. */
#define WORKSPACE_BYTES (1 << 20)
#define MOST_BLOCK_ROWS 128
/* In multiply-adds: the most in a call, and what a unit's activation may cost. */
#define CALL_WORK INT64_C(8000000000)
#define UNIT_WORK 100

struct BpnScoringSession {
    const BpnScoringPlan *plan;
    BpnArena arena;
    BpnTables tables;
    BpnWorkspace *workspaces;
    int32_t block_capacity;

    /* The call in progress. */
    const char *slots;
    char *results;
    int64_t count;
    int64_t block_rows;
    _Atomic int64_t next_row;
};

static int64_t most_rows(const BpnScoringPlan *plan)
{
    const BpnNetwork *network = &plan->predictor.network;
    int64_t work = bpn_parameter_count(network);

    for (int64_t l = 0; l < network->layer_count; l++)
        work += (int64_t)network->layers[l].units * UNIT_WORK;
    return bpn_divide_up(CALL_WORK, BPN_MAX(work * plan->predictor.member_count, 1));
}

static int count_workspaces(const BpnScoringPlan *plan)
{
    return (int)BPN_MIN(plan->threads, plan->row_capacity);
}

static int32_t block_capacity(const BpnScoringPlan *plan)
{
    int64_t share = bpn_divide_up(plan->row_capacity, plan->threads);

    return (int32_t)bpn_clamp(WORKSPACE_BYTES / bpn_workspace_row_bytes(&plan->predictor), 1,
                              BPN_MIN(share, MOST_BLOCK_ROWS));
}

static int64_t memory_needed(const BpnScoringPlan *plan)
{
    return bpn_table_bytes(&plan->predictor) + bpn_workspace_row_bytes(&plan->predictor) *
                                                   block_capacity(plan) * count_workspaces(plan);
}

static void close_session(BpnScoringSession *session)
{
    bpn_arena_free(&session->arena);
    free(session);
}

static bool allocate(BpnScoringSession *session)
{
    const BpnScoringPlan *plan = session->plan;

    session->workspaces = BPN_NEW(&session->arena, BpnWorkspace, count_workspaces(plan));
    if (!session->workspaces)
        return false;
    for (int w = 0; w < count_workspaces(plan); w++) {
        if (!bpn_allocate_workspace(&session->workspaces[w], &plan->predictor,
                                    session->block_capacity, &session->arena))
            return false;
        session->workspaces[w].simd = plan->simd;
    }
    return bpn_allocate_tables(&session->tables, &plan->predictor, &session->arena);
}

static void fill_member(void *tables, int member, int thread)
{
    (void)thread;
    bpn_fill_tables(tables, member);
}

static BpnScoringSession *open_session(const BpnScoringPlan *plan, BpnError *error)
{
    BpnScoringSession *session = calloc(1, sizeof *session);

    if (session) {
        session->plan = plan;
        session->block_capacity = block_capacity(plan);
        if (allocate(session)) {
            bpn_pool_run(plan->pool, plan->predictor.member_count, fill_member, &session->tables);
            return session;
        }
        close_session(session);
    }
    bpn_out_of_memory(error);
    return NULL;
}

static void score_blocks(void *context, int workspace, int thread)
{
    BpnScoringSession *session = context;
    const BpnScoringPlan *plan = session->plan;
    size_t real_size = bpn_real_size(plan->predictor.fp64);
    size_t slot_bytes = plan->predictor.encoder.slot_count * real_size;
    size_t result_bytes = bpn_layer_width(&plan->predictor, plan->layer) * real_size;
    int64_t first;

    (void)thread;
    while ((first = atomic_fetch_add(&session->next_row, session->block_rows)) < session->count) {
        if (plan->bags)
            session->workspaces[workspace].bags =
                (BpnTokenRows){plan->bags->stride, plan->bags->counts + first,
                               plan->bags->tokens + first * plan->bags->stride};
        bpn_infer_rows(&session->tables, &session->workspaces[workspace],
                       session->slots + first * slot_bytes,
                       (int32_t)BPN_MIN(session->block_rows, session->count - first), plan->layer,
                       session->results + first * result_bytes);
    }
}

static bool score(BpnScoringSession *session, const void *slots, int64_t count, void *results)
{
    int workspaces = (int)BPN_MIN(count_workspaces(session->plan), count);

    session->slots = slots;
    session->results = results;
    session->count = count;
    session->block_rows =
        BPN_MIN(session->block_capacity, bpn_divide_up(count, session->plan->threads));
    atomic_store(&session->next_row, 0);
    bpn_pool_run(session->plan->pool, workspaces, score_blocks, session);
    return true;
}

const BpnScoring bpn_cpu_scoring = {
    .most_rows = most_rows,
    .memory_needed = memory_needed,
    .open = open_session,
    .close = close_session,
    .score = score,
};
