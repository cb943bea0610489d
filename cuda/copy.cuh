/* Copies from global to shared memory that a thread does not wait for until it must. */
#ifndef BPN_COPY_CUH
#define BPN_COPY_CUH

#include <stdint.h>

/* T has 4, 8 or 16 bytes. Copies of 16 bytes bypass the L1 cache. */
template <typename T> static __device__ __forceinline__ void copy_async(T *to, const T *from)
{
    uint32_t address = (uint32_t)__cvta_generic_to_shared(to);

    if constexpr (sizeof(T) == 16)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from)
                     : "memory");
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(address), "l"(from),
                     "n"(sizeof(T))
                     : "memory");
}

/* Waits for this thread's copies. Other threads see them after a barrier. */
static __device__ __forceinline__ void await_copies()
{
    asm volatile("cp.async.wait_all;" ::: "memory");
}

#endif
