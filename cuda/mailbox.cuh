/*
 * A mailbox tells the warps that need a result in shared memory that all of it has arrived. Unlike
 * a barrier, it holds up no other warp. Each is an mbarrier that is used once.
 *
 * On compute capability 9.0 and up, tiles may come from the other blocks of a cluster. One
 * instruction then stores a tile and counts its bytes off the receiver's mailbox. That needs no
 * memory fence, which would wait for the stores to global memory as well.
 */
#ifndef BPN_MAILBOX_CUH
#define BPN_MAILBOX_CUH

#include "fragment.cuh"

typedef uint64_t Mailbox;

static __device__ __forceinline__ uint32_t shared_address(const void *pointer)
{
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

static __device__ __forceinline__ void expect_arrivals(Mailbox *mailbox, uint32_t threads)
{
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(mailbox)), "r"(threads)
                 : "memory");
}

/* It will be full once that many warps have called `deliver`. */
static __device__ __forceinline__ void open_mailbox(Mailbox *mailbox, uint32_t warps)
{
    expect_arrivals(mailbox, warps * WARP);
}

/* Follows a warp's stores to its own block's shared memory. */
static __device__ __forceinline__ void deliver(Mailbox *mailbox)
{
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(mailbox)) : "memory");
}

static __device__ __forceinline__ void await_mail(Mailbox *mailbox)
{
    uint32_t full;

    do {
        asm volatile("{\n"
                     ".reg .pred full;\n"
#if __CUDA_ARCH__ >= 900
                     "mbarrier.try_wait.parity.shared.b64 full, [%1], 0;\n"
#else
                     "mbarrier.test_wait.parity.shared.b64 full, [%1], 0;\n"
#endif
                     "selp.u32 %0, 1, 0, full;\n"
                     "}"
                     : "=r"(full)
                     : "r"(shared_address(mailbox))
                     : "memory");
    } while (!full);
}

#if __CUDA_ARCH__ >= 900

/* It will be full once `send` has brought that many bytes. */
static __device__ __forceinline__ void open_cluster_mailbox(Mailbox *mailbox, uint32_t bytes)
{
    expect_arrivals(mailbox, 1);
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;\n"
                 "fence.mbarrier_init.release.cluster;" ::"r"(shared_address(mailbox)),
                 "r"(bytes)
                 : "memory");
}

/* After this, every block's mailboxes are open. */
static __device__ __forceinline__ void cluster_barrier()
{
    __syncwarp();
    asm volatile("barrier.cluster.arrive.relaxed.aligned;\n"
                 "barrier.cluster.wait.aligned;" ::
                     : "memory");
}

static __device__ __forceinline__ uint32_t address_in_block(const void *pointer, int rank)
{
    uint32_t address;

    asm("mapa.shared::cluster.u32 %0, %1, %2;"
        : "=r"(address)
        : "r"(shared_address(pointer)), "r"(rank));
    return address;
}

/* `to` and `mailbox` are this block's; the fragment goes to their twins in block `rank`. */
static __device__ __forceinline__ void send(Fragment *to, Mailbox *mailbox, int rank,
                                            Fragment fragment)
{
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 "
                 "[%0], {%2, %3, %4, %5}, [%1];" ::"r"(address_in_block(to, rank)),
                 "r"(address_in_block(mailbox, rank)), "r"(fragment.x), "r"(fragment.y),
                 "r"(fragment.z), "r"(fragment.w)
                 : "memory");
}

#endif
#endif
