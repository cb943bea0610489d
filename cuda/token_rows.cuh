/* Rows' tokens on the device, for training and for scoring. */
#ifndef BPN_TOKEN_ROWS_CUH
#define BPN_TOKEN_ROWS_CUH

#include "device.cuh"

/* The rows lie end to end, so a short one takes little room. */
struct TokenRows {
    int64_t *starts; /* of each row, and then the end of the last */
    BpnToken *tokens;
    int64_t capacity; /* in tokens */
    int64_t used;
};

/* Stores rows from number `first` on. They follow those of the last call, unless that is 0. */
bool upload_token_rows(GpuHandles *handles, TokenRows *to, int64_t first, int64_t count,
                       BpnTokenRows from, BpnError *error);

#endif
