/*
 * Forwards, a row adds up its tokens' rows of the table. Backwards, a counting sort turns the
 * batch's tokens by row into rows by token. Then each token that the batch has sums its rows'
 * deltas in the batch's order, and takes its step. No loop goes over the vocabulary, and each row
 * of the table has one writer.
 */
#include "engine/cpu_bags.h"

#include <string.h>

#include "model/token_update.h"

#define CHUNK_TOKENS 256
#define AHEAD 8 /* tokens, whose rows of the table are fetched before they are needed */
#define LANES 16

typedef struct Dropout {
    uint32_t step_key;
    uint32_t threshold;
    const bool *droppable;
    float scales[2]; /* by whether a token is */
} Dropout;

static Dropout dropout_of(const CpuPart *part, const CpuMember *member)
{
    const BpnPlan *plan = part->session->plan;

    if (part->mode != CPU_TRAIN)
        return (Dropout){0, 0, plan->bags.droppable, {1, 1}};

    double share = plan->bags.dropout_fades
                       ? bpn_faded(plan->bags.dropout, part->step, part->steps->total_steps)
                       : plan->bags.dropout;

    return (Dropout){
        bpn_dropout_step_key(plan->members[member - part->session->members].seed, part->step),
        bpn_dropout_threshold(share),
        plan->bags.droppable,
        {1, (float)(1 / (1 - share))}};
}

/* Returns how many it kept. Without a branch, which would often be mispredicted. */
BPN_SHARED int64_t keep_tokens(Dropout dropout, int64_t batch_row, const BpnToken *tokens,
                               int64_t count, BpnToken *kept)
{
    uint32_t key = bpn_token_row_key(dropout.step_key, (uint32_t)batch_row);
    int64_t kept_count = 0;

    for (int64_t t = 0; t < count; t++) {
        int32_t number = tokens[t].number;
        bool droppable = dropout.droppable[number];

        kept[kept_count] = (BpnToken){number, tokens[t].value * dropout.scales[droppable]};
        kept_count += bpn_dropout_keeps(key, (uint32_t)number, dropout.threshold * droppable);
    }
    return kept_count;
}

static real *table_of(const BpnSession *session, const CpuMember *member)
{
    return (real *)member->parameters + session->offsets[session->plan->network.layer_count];
}

BPN_SHARED void prefetch_row(const real *row, int64_t units)
{
    for (int64_t u = 0; u < units; u += 64 / sizeof(real))
        __builtin_prefetch(row + u);
}

BPN_SHARED void add_scaled(real *restrict sum, real factor, const real *restrict row, int64_t units)
{
    for (int64_t u = 0; u < units; u++)
        sum[u] += factor * row[u];
}

BPN_SIMD static void add_tokens(const real *table, int64_t units, const BpnToken *tokens,
                                int64_t count, real *z)
{
    for (int64_t t = -AHEAD; t < count; t++) {
        if (t + AHEAD < count)
            prefetch_row(table + tokens[t + AHEAD].number * units, units);
        if (t >= 0)
            add_scaled(z, tokens[t].value, table + tokens[t].number * units, units);
    }
}

void BPN_REAL_NAME(bpn_add_bags)(const CpuPart *part, const CpuMember *member, uint32_t place,
                                 int64_t row, void *z)
{
    const BpnSession *session = part->session;
    Dropout dropout = dropout_of(part, member);
    int64_t end = session->token_starts[place + 1];
    BpnToken kept[CHUNK_TOKENS];

    for (int64_t first = session->token_starts[place]; first < end; first += CHUNK_TOKENS)
        add_tokens(table_of(session, member), session->plan->bags.units, kept,
                   keep_tokens(dropout, part->rows_before + row, session->tokens + first,
                               BPN_MIN(CHUNK_TOKENS, end - first), kept),
                   z);
}

/* Leaves in `ends` how many rows each token has. */
static void count_tokens(const CpuPart *part, CpuMember *member)
{
    const BpnSession *session = part->session;
    CpuBags *bags = &member->bags;
    Dropout dropout = dropout_of(part, member);
    int64_t kept = 0;
    int32_t touched = 0;

    for (int64_t r = 0; r < part->batch_rows; r++) {
        const int64_t *start = session->token_starts + bags->rows[r];

        kept += keep_tokens(dropout, r, session->tokens + start[0], start[1] - start[0],
                            bags->kept + kept);
        bags->kept_ends[r] = kept;
    }
    for (int64_t k = 0; k < kept; k++) {
        bags->touched[touched] = bags->kept[k].number;
        touched += bags->ends[bags->kept[k].number]++ == 0;
    }
    bags->touched_count = touched;
}

void BPN_REAL_NAME(bpn_sort_tokens)(void *context, int item, int thread)
{
    const CpuPart *part = context;
    CpuMember *member = &part->session->members[part->members[item]];
    const CpuBags *bags = &member->bags;

    (void)thread;
    count_tokens(part, member);
    for (int64_t t = 0, pairs = 0; t < bags->touched_count; t++) {
        bags->starts[t] = pairs;
        pairs += bags->ends[bags->touched[t]];
        bags->ends[bags->touched[t]] = bags->starts[t];
    }
    for (int64_t r = 0, k = 0; r < part->batch_rows; r++)
        for (; k < bags->kept_ends[r]; k++)
            bags->pairs[bags->ends[bags->kept[k].number]++] =
                (CpuPair){(uint32_t)r, bags->kept[k].value};
}

/* In lanes of a fixed number, so that it vectorises and no processor's width shows. */
BPN_SHARED real mean_square(const real *values, int64_t count)
{
    real sums[LANES] = {0};
    int64_t whole = count / LANES * LANES;

    for (int64_t i = 0; i < whole; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            sums[lane] += values[i + lane] * values[i + lane];
    for (int half = LANES / 2; half > 0; half /= 2)
        for (int lane = 0; lane < half; lane++)
            sums[lane] += sums[lane + half];
    for (int64_t i = whole; i < count; i++)
        sums[0] += values[i] * values[i];
    return sums[0] / (real)count;
}

BPN_SIMD static void update_slice(const CpuPart *part, int number, int slice)
{
    const BpnPlan *plan = part->session->plan;
    const CpuMember *member = &part->session->members[number];
    const CpuBags *bags = &member->bags;
    int64_t units = plan->bags.units;
    int64_t end = (int64_t)bags->touched_count * (slice + 1) / CPU_TOKEN_SLICES;
    real *table = table_of(part->session, member);
    real *gradient = (real *)bags->gradients + slice * units;
    real rate = (real)(plan->bags.rate * bpn_scheduled_rate(&plan->members[number], plan->schedule,
                                                            part->step, part->steps->total_steps));
    real head_start = (real)bpn_token_head_start(plan->batch_size, plan->bags.units);

    for (int64_t t = (int64_t)bags->touched_count * slice / CPU_TOKEN_SLICES; t < end; t++) {
        int32_t token = bags->touched[t];

        if (t + AHEAD < end)
            prefetch_row(table + bags->touched[t + AHEAD] * units, units);
        memset(gradient, 0, units * sizeof(real));
        for (int64_t p = bags->starts[t]; p < bags->ends[token]; p++)
            add_scaled(gradient, bags->pairs[p].value,
                       (const real *)bags->deltas + bags->pairs[p].row * units, units);
        bags->ends[token] = 0;
        add_scaled(table + token * units,
                   -rate * bpn_token_step(plan->optimizer, mean_square(gradient, units), head_start,
                                          (real *)bags->squares + token),
                   gradient, units);
    }
}

void BPN_REAL_NAME(bpn_update_tokens)(const CpuPart *part, int item)
{
    update_slice(part, part->members[item / CPU_TOKEN_SLICES], item % CPU_TOKEN_SLICES);
}
