/* Closes the gaps between rows' tokens, and sends them to the device. */
#include "token_rows.cuh"

#include <stdlib.h>
#include <string.h>

bool upload_token_rows(GpuHandles *handles, TokenRows *to, int64_t first, int64_t count,
                       BpnTokenRows from, BpnError *error)
{
    int64_t before = first == 0 ? 0 : to->used;
    int64_t total = 0;

    for (int64_t r = 0; r < count; r++)
        total += from.counts[r];
    if (before + total > to->capacity)
        return bpn_too_many_tokens(error);

    size_t start_bytes = (count + 1) * sizeof(int64_t);
    int64_t *starts = (int64_t *)malloc(start_bytes + total * sizeof(BpnToken));

    if (!starts)
        return bpn_out_of_memory(error);

    BpnToken *tokens = (BpnToken *)(starts + count + 1);

    starts[0] = before;
    for (int64_t r = 0; r < count; r++) {
        memcpy(tokens + (starts[r] - before), from.tokens + r * from.stride,
               from.counts[r] * sizeof(BpnToken));
        starts[r + 1] = starts[r] + from.counts[r];
    }
    to->used = before + total;

    bool ok = upload(handles, to->starts + first, starts, start_bytes, error) &&
              upload(handles, to->tokens + before, tokens, total * sizeof(BpnToken), error);

    free(starts);
    return ok;
}
