/* Closes the gaps between rows' tokens, and sends them to the device. */
#include "token_rows.cuh"

#include <stdlib.h>
#include <string.h>

struct TokenReader {
    BpnTokenRows rows;
    int64_t row;
    size_t taken; /* bytes of that row */
};

static void read_tokens(void *context, char *buffer, size_t bytes)
{
    TokenReader *reader = (TokenReader *)context;

    while (bytes > 0) {
        const BpnToken *tokens = reader->rows.tokens + reader->row * reader->rows.stride;
        size_t left = reader->rows.counts[reader->row] * sizeof(BpnToken) - reader->taken;
        size_t piece = left < bytes ? left : bytes;

        memcpy(buffer, (const char *)tokens + reader->taken, piece);
        buffer += piece;
        bytes -= piece;
        reader->row += piece == left;
        reader->taken = piece == left ? 0 : reader->taken + piece;
    }
}

bool upload_token_rows(GpuHandles *handles, TokenRows *to, int64_t first, int64_t count,
                       BpnTokenRows from, BpnError *error)
{
    size_t start_bytes = (count + 1) * sizeof(int64_t);
    int64_t *starts = (int64_t *)malloc(start_bytes);
    TokenReader reader = {from, 0, 0};

    if (!starts)
        return bpn_out_of_memory(error);
    starts[0] = first == 0 ? 0 : to->used;
    for (int64_t r = 0; r < count; r++)
        starts[r + 1] = starts[r] + from.counts[r];
    to->used = starts[count];

    bool ok = (to->used <= to->capacity || bpn_too_many_tokens(error)) &&
              upload(handles, to->starts + first, starts, start_bytes, error) &&
              upload_from(handles, to->tokens + starts[0], read_tokens, &reader,
                          (to->used - starts[0]) * sizeof(BpnToken), error);

    free(starts);
    return ok;
}
