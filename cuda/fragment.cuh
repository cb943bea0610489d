/*
 * 16 x 16 tiles, held by a warp the way tensor cores want them.
 *
 * A lane has eight of a tile's values, in pairs of neighbouring columns. A product's result has
 * the arrangement of its left operand, so one layer's output is the next one's input as it stands,
 * and a tile moves with one 16-byte access a lane.
 */
#ifndef BPN_FRAGMENT_CUH
#define BPN_FRAGMENT_CUH

#include "session.cuh"

constexpr int TILE = 16;
constexpr int TILE_VALUES = TILE * TILE;
constexpr int LANE_VALUES = TILE_VALUES / WARP;

/* A lane's share of a tile of bf16. */
typedef uint4 Fragment;

constexpr int TILE_BYTES = WARP * sizeof(Fragment);

/*
 * Where in the tile a lane's value number `i` lies. Four lanes share a row, with two columns each.
 * Bit 0 of `i` picks one of the two, bit 1 moves 8 rows down, and bit 2 moves 8 columns right.
 */
BPN_SHARED int tile_row(int lane, int i)
{
    return lane / 4 + (i & 2) * 4;
}

BPN_SHARED int tile_column(int lane, int i)
{
    return lane % 4 * 2 + (i & 1) + (i & 4) * 2;
}

/* The inverse: which lane holds a row and column, and as which of its values. */
BPN_SHARED int tile_lane(int row, int column)
{
    return row % 8 * 4 + column % 8 / 2;
}

BPN_SHARED int tile_value(int row, int column)
{
    return column % 2 + row / 8 * 2 + column / 8 * 4;
}

/* A tile of fp32 is stored as [half][lane][4], so that both of a warp's accesses are dense. */
BPN_SHARED int fp32_tile_index(int row, int column)
{
    int i = tile_value(row, column);

    return (i / 4 * WARP + tile_lane(row, column)) * 4 + i % 4;
}

static __device__ __forceinline__ void load_fp32_tile(float *values, const float *tile, int lane)
{
    for (int half = 0; half < 2; half++) {
        float4 four = __ldcg((const float4 *)tile + half * WARP + lane);

        values[4 * half] = four.x;
        values[4 * half + 1] = four.y;
        values[4 * half + 2] = four.z;
        values[4 * half + 3] = four.w;
    }
}

static __device__ __forceinline__ void store_fp32_tile(float *tile, const float *values, int lane)
{
    ((float4 *)tile)[lane] = {values[0], values[1], values[2], values[3]};
    ((float4 *)tile)[WARP + lane] = {values[4], values[5], values[6], values[7]};
}

/* Rounds a lane's eight values to bf16, two to a register. */
static __device__ __forceinline__ Fragment pack(const float *values)
{
    uint32_t pairs[4];

    for (int i = 0; i < 4; i++)
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;"
            : "=r"(pairs[i])
            : "f"(values[2 * i + 1]), "f"(values[2 * i]));
    return {pairs[0], pairs[1], pairs[2], pairs[3]};
}

/* A bf16 is the upper half of a float, so a shift or a mask widens it. */
static __device__ __forceinline__ void unpack(float *values, Fragment fragment)
{
    uint32_t pairs[4] = {fragment.x, fragment.y, fragment.z, fragment.w};

    for (int i = 0; i < 4; i++) {
        values[2 * i] = __uint_as_float(pairs[i] << 16);
        values[2 * i + 1] = __uint_as_float(pairs[i] & 0xffff0000);
    }
}

static __device__ __forceinline__ uint32_t transpose_quarter(uint32_t pair)
{
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
    return pair;
}

/* Each register holds an 8 x 8 quarter. All are transposed, and two of them change places. */
static __device__ __forceinline__ Fragment transpose(Fragment tile)
{
    return {transpose_quarter(tile.x), transpose_quarter(tile.z), transpose_quarter(tile.y),
            transpose_quarter(tile.w)};
}

/* A right operand is stored with its registers in the order that the instruction takes them. */
static __device__ __forceinline__ Fragment as_right(Fragment tile)
{
    return {tile.x, tile.z, tile.y, tile.w};
}

static __device__ __forceinline__ void multiply_half(float *sums, Fragment left, uint32_t right0,
                                                     uint32_t right1)
{
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w), "r"(right0), "r"(right1));
}

/* In bf16. A product with ones sums each row of the left operand. */
constexpr uint32_t TWO_ONES = 0x3f803f80;

/* sums[i][j] += the sum over k of left[i][k] * right[j][k] */
static __device__ __forceinline__ void multiply(float *sums, Fragment left, Fragment right)
{
    multiply_half(sums, left, right.x, right.y);
    multiply_half(sums + 4, left, right.z, right.w);
}

#endif
