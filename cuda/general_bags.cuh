/* Where the general path meets the sparse first layer (bags.cuh). A thread moves one value. */
#ifndef BPN_GENERAL_BAGS_CUH
#define BPN_GENERAL_BAGS_CUH

#include "general_forward.cuh"

/* `values` are the first layer's W x. */
template <typename real, typename Value>
static __global__ void add_token_sums(LayerShape shape, const __grid_constant__ Bags bags,
                                      Value *values)
{
    int64_t row = first_item() / bags.units;
    int unit = (int)(first_item() % bags.units);

    if (row >= shape.rows)
        return;

    const real *sums = (const real *)bags.sums + (blockIdx.y * shape.rows + row) * bags.pitch;
    Value *value = values + shape.unit_row(row) + unit;

    *value = (Value)((real)*value + sums[unit]);
}

/* Tokens are updated once for the whole batch, whose later parts will reuse the deltas' room. */
template <typename real, typename Operand>
static __global__ void keep_token_deltas(LayerShape shape, const __grid_constant__ Bags bags,
                                         const Batch<real> *batches, const Operand *deltas)
{
    const Batch<real> &batch = batches[blockIdx.y];
    int64_t row = first_item() / bags.units;
    int unit = (int)(first_item() % bags.units);
    int64_t kept_row = blockIdx.y * bags.batch_size + batch.first_row + row;

    if (row < batch.rows)
        ((real *)bags.deltas)[kept_row * bags.pitch + unit] =
            (real)deltas[shape.unit_row(row) + unit];
}

#endif
