/*
 * How the rows of a token table learn, on any device. Most tokens are in few batches, so a row is
 * left alone in the others: it has no momentum and does not decay.
 */
#ifndef BPN_TOKEN_UPDATE_H
#define BPN_TOKEN_UPDATE_H

#include "model/network.h"
#include "model/random.h"
#include "model/update.h"

/* Token dropout draws as a layer beyond that of column dropout would. */
BPN_SHARED uint32_t bpn_token_row_key(uint32_t step_key, uint32_t row)
{
    return bpn_dropout_row_key(step_key, BPN_MAX_LAYERS + 1, row);
}

/*
 * Adagrad's first step has full length, however small the gradient. That would let a token which
 * comes twice count as much as a common one, and rows would be learned by heart. So each sum starts
 * as if the token had been in a few rows already.
 */
BPN_SHARED double bpn_token_head_start(int64_t batch_size, int32_t units)
{
    double length = 0.3 / (double)batch_size;

    return length * length / units;
}

/*
 * What to multiply a row's gradient by, besides the rate, given the mean of its squares. Under SGD
 * that is 1. Otherwise it is Adagrad's rule, with one sum for the row, which starts at 0.
 */
BPN_GENERIC real bpn_token_step(BpnOptimizer optimizer, real mean_square, real head_start,
                                real *squares)
{
    if (optimizer == BPN_SGD)
        return 1;
    *squares += mean_square;
    return 1 / BPN_MATH(sqrt)(*squares + head_start);
}

#endif
