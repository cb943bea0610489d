/* The host's side of the sparse first layer: its memory, the tables' copies, and its launches. */
#include "bags.cuh"

#include <cub/device/device_segmented_radix_sort.cuh>

#include "bag_kernels.cuh"
#include "fragment.cuh"

/* With two buffers to sort between, CUB asks only for room to align its empty arrays. */
static const size_t SORT_WORKSPACE_BYTES = 4096;
static const int UPDATE_BLOCKS_PER_MULTIPROCESSOR = 16;

static int64_t table_bytes(const BpnSession *session, int64_t members)
{
    return members * session->bags.tokens * session->bags.units * real_bytes(session);
}

static char *table_of(const BpnSession *session, int copy, int member)
{
    return (char *)session->bags.tables +
           table_bytes(session, copy * session->plan->member_count + member);
}

static int64_t most_pairs(const BpnSession *session, int64_t batches)
{
    return batches * session->plan->member_count * session->plan->bags.batch_tokens;
}

static void reserve_pairs(BpnSession *session)
{
    Bags *bags = &session->bags;
    int64_t segments = (int64_t)session->stage.capacity * session->plan->member_count;
    int64_t pairs = most_pairs(session, session->stage.capacity);

    reserve(session, &bags->steps, segments * sizeof(TokenStep));
    reserve(session, &bags->begins, segments * sizeof(int32_t));
    reserve(session, &bags->ends, segments * sizeof(int32_t));
    for (int buffer = 0; buffer < 2; buffer++) {
        reserve(session, &bags->pair_tokens[buffer], pairs * sizeof(uint32_t));
        reserve(session, &bags->pairs[buffer], pairs * sizeof(Addend));
    }
    reserve(session, &bags->sort_workspace, SORT_WORKSPACE_BYTES);
}

void reserve_bags(BpnSession *session)
{
    const BpnPlan *plan = session->plan;
    const Stage *stage = &session->stage;
    Bags *bags = &session->bags;

    if (plan->bags.tokens == 0)
        return;
    bags->tokens = plan->bags.tokens;
    bags->units = plan->bags.units;
    bags->pitch = (int32_t)round_up(bags->units, TILE);
    bags->batch_size = plan->batch_size;
    bags->optimizer = plan->optimizer;
    bags->head_start = bpn_token_head_start(plan->batch_size, bags->units);
    bags->rows.capacity = plan->bags.block_tokens;

    int64_t member_reals = plan->member_count * real_bytes(session);

    reserve(session, &bags->rows.starts, (plan->row_capacity + 1) * sizeof(int64_t));
    reserve(session, &bags->rows.tokens, bags->rows.capacity * sizeof(BpnToken));
    reserve(session, &bags->droppable, bags->tokens * sizeof(bool));
    reserve(session, &bags->tables, table_bytes(session, COPIES * plan->member_count));
    reserve(session, &bags->squares, member_reals * bags->tokens, true);
    reserve(session, &bags->sums,
            member_reals * greatest(stage->training_rows, stage->evaluation_rows) * bags->pitch,
            true);
    reserve(session, &bags->deltas, member_reals * bags->batch_size * bags->pitch);
    reserve_pairs(session);
}

bool prepare_bags(BpnSession *session)
{
    if (most_pairs(session, session->stage.capacity) > INT32_MAX)
        return BPN_FAIL(session->error, BPN_ERR_LIMIT, "Lower \"batch_size\" or \"ensemble\".",
                        "a batch has more words and tags than the GPU can sort");
    return upload(session->handles, session->bags.droppable, session->plan->bags.droppable,
                  session->bags.tokens * sizeof(bool), session->error);
}

bool write_bags(BpnSession *session, int64_t first, int64_t count, BpnTokenRows bags)
{
    return upload_token_rows(session->handles, &session->bags.rows, first, count, bags,
                             session->error);
}

static bool copy_tables(BpnSession *session, int to, int from, int first, int members)
{
    return session->bags.tokens == 0 ||
           cuda_ok(cudaMemcpyAsync(table_of(session, to, first), table_of(session, from, first),
                                   table_bytes(session, members), cudaMemcpyDeviceToDevice,
                                   session->handles->stream),
                   session->error);
}

static int64_t bytes_before_table(const BpnSession *session)
{
    return bpn_parameter_count(&session->plan->network) * real_bytes(session);
}

bool write_table(BpnSession *session, int member, const void *parameters)
{
    return upload(session->handles, table_of(session, IN_USE, member),
                  (const char *)parameters + bytes_before_table(session), table_bytes(session, 1),
                  session->error) &&
           copy_tables(session, KEPT, IN_USE, member, 1);
}

bool read_table(BpnSession *session, int member, void *parameters)
{
    return download(session->handles, (char *)parameters + bytes_before_table(session),
                    table_of(session, KEPT, member), table_bytes(session, 1), session->error);
}

bool checkpoint_tables(BpnSession *session, int checkpoint)
{
    return copy_tables(session, FIRST_CHECKPOINT + checkpoint, IN_USE, 0,
                       session->plan->member_count);
}

bool keep_table(BpnSession *session, int checkpoint, int member)
{
    return copy_tables(session, KEPT, FIRST_CHECKPOINT + checkpoint, member, 1);
}

/* The sort is stable. Which buffer it ends in depends on the bits alone, so graphs stay valid. */
static bool sort_pairs(BpnSession *session, int batches)
{
    Bags *bags = &session->bags;
    cub::DoubleBuffer<uint32_t> tokens(bags->pair_tokens[0], bags->pair_tokens[1]);
    cub::DoubleBuffer<Addend> pairs(bags->pairs[0], bags->pairs[1]);
    size_t workspace_bytes = SORT_WORKSPACE_BYTES;

    /* CUB would report the thread's last error as its own, even an event's "not ready". */
    (void)cudaGetLastError();

    cudaError_t status = cub::DeviceSegmentedRadixSort::SortPairs(
        bags->sort_workspace, workspace_bytes, tokens, pairs, (int)most_pairs(session, batches),
        batches * session->plan->member_count, bags->begins, bags->ends, 0,
        ceil_log2(bags->tokens + 1), session->handles->stream);

    bags->sorted_tokens = tokens.Current();
    bags->sorted_pairs = pairs.Current();
    return cuda_ok(status, session->error);
}

bool sort_tokens(BpnSession *session, const BpnSteps *steps, int64_t position, int batches)
{
    const BpnPlan *plan = session->plan;
    Listing listing = {*steps,           position,   plan->row_capacity, session->lists,
                       session->members, plan->bags, plan->schedule};

    return session->bags.tokens == 0 ||
           (launch(session, list_pairs, {dim3(plan->member_count, batches), LISTING_THREADS},
                   session->bags, listing) &&
            sort_pairs(session, batches));
}

bool sum_tokens(BpnSession *session, int batch, int rows, bool training)
{
    const Bags *bags = &session->bags;
    const Stage *stage = &session->stage;
    int members = session->plan->member_count;
    int64_t before = (int64_t)batch * members;

    return bags->tokens == 0 || with_real(session, [&](auto type) {
               typedef decltype(type) real;

               return launch(session, sum_bags<real>,
                             {dim3(rows, members, ceil_div(bags->units, STRIP_UNITS)), STRIP_UNITS},
                             *bags, (const Batch<real> *)stage->batches + before,
                             stage->places + before * stage->training_rows,
                             training ? bags->steps + before : NULL,
                             training ? stage->training_rows : stage->evaluation_rows);
           });
}

bool update_tokens(BpnSession *session, int batch)
{
    const BpnPlan *plan = session->plan;
    int64_t blocks =
        least(plan->bags.batch_tokens / (UPDATE_WARPS * WARP),
              UPDATE_BLOCKS_PER_MULTIPROCESSOR * session->gpu.multiprocessors / plan->member_count);

    return session->bags.tokens == 0 || with_real(session, [&](auto real) {
               return launch(session, update_table<decltype(real)>,
                             {dim3(blocks + 1, plan->member_count), UPDATE_WARPS * WARP},
                             session->bags, batch);
           });
}
