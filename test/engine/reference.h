/*
 * Backpropagation as in a textbook: a row at a time, in fp64. It shares only the row order and the
 * dropout masks with the engines, so it checks their shared arithmetic too.
 */
#ifndef BPN_TEST_REFERENCE_H
#define BPN_TEST_REFERENCE_H

#include "problem.h"

/*
 * With BPN_FP64 this is the answer. With less, the operands of every product are rounded to that
 * precision, which shows how far from the answer rounding alone takes this very problem.
 */
Outcome *reference_train(const Problem *problem, BpnPrecision precision);

/*
 * The mean loss of member 0's first batch at `weights`, and its gradient unless that is null. A
 * shaped problem needs gates[column_count].
 */
double reference_first_batch(const Problem *problem, const double *weights, const double *gates,
                             double *gradient);

/* The sum of weight times factor over the first layer's weights for a column's inputs. */
double reference_column_sum(const Problem *problem, int32_t column, const double *weights,
                            const double *factors);

#endif
