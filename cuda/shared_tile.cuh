/*
 * Tiles in shared memory that a warp can load as either operand, transposed or not, at no cost.
 *
 * A tile is stored as four quarters of 8 x 8, one for each register of its Fragment, and each is
 * row after row. That is the form in which ldmatrix takes them.
 */
#ifndef BPN_SHARED_TILE_CUH
#define BPN_SHARED_TILE_CUH

#include "fragment.cuh"

struct alignas(16) SharedTile {
    uint32_t quarters[4][WARP];

    __device__ __forceinline__ void store(Fragment tile)
    {
        int lane = threadIdx.x % WARP;

        quarters[0][lane] = tile.x;
        quarters[1][lane] = tile.y;
        quarters[2][lane] = tile.z;
        quarters[3][lane] = tile.w;
    }

    __device__ __forceinline__ bf16 &at(int row, int column)
    {
        int i = tile_value(row, column);

        return ((bf16 *)&quarters[i / 2][tile_lane(row, column)])[i % 2];
    }

    __device__ __forceinline__ Fragment left() const
    {
        return load(rows_of(false));
    }

    __device__ __forceinline__ Fragment right() const
    {
        return load(rows_of(true));
    }

    __device__ __forceinline__ Fragment transposed_left() const
    {
        return load_transposed(rows_of(true));
    }

    __device__ __forceinline__ Fragment transposed_right() const
    {
        return load_transposed(rows_of(false));
    }

  private:
    /*
     * Eight lanes name the rows of each register's quarter. A right operand swaps the middle two
     * quarters, and so does a transposition.
     */
    __device__ __forceinline__ const uint32_t *rows_of(bool swapped) const
    {
        int quarter = threadIdx.x % WARP / 8;

        return &quarters[swapped ? quarter / 2 + quarter % 2 * 2 : quarter][threadIdx.x % 8 * 4];
    }

    static __device__ __forceinline__ Fragment load(const uint32_t *row)
    {
        Fragment tile;

        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(tile.x), "=r"(tile.y), "=r"(tile.z), "=r"(tile.w)
                     : "r"((uint32_t)__cvta_generic_to_shared(row))
                     : "memory");
        return tile;
    }

    static __device__ __forceinline__ Fragment load_transposed(const uint32_t *row)
    {
        Fragment tile;

        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(tile.x), "=r"(tile.y), "=r"(tile.z), "=r"(tile.w)
                     : "r"((uint32_t)__cvta_generic_to_shared(row))
                     : "memory");
        return tile;
    }
};

#endif
