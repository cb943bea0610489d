/*
 * Calls OpenBLAS, on one thread a product, and only as many products at once as is safe.
 *
 * Each product borrows a buffer of 128 MB. If none is free, OpenBLAS maps another, and it retries
 * for ever if that fails. Its serial build hands buffers out without a lock, so two threads can get
 * the same one. A product therefore takes a seat first. There is a seat for each buffer that has
 * been mapped, and one is added only when all are taken, the build has locks, and memory has room.
 * Each seat is a mutex of its own that a thread returns to, so threads seldom meet.
 */
#include "engine/blas.h"

#include <cblas.h>
#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "engine/host.h"
#include "model/arena.h"

#define MOST_SEATS 128
#define ROOM_FOR_FIRST_SEAT ((size_t)144 << 20)
/* Further seats only add speed, so they leave room for the jobs and the server. */
#define ROOM_FOR_MORE_SEATS ((size_t)512 << 20)
/* Of a buffer: more than our products pack into it, and less than it has on any processor. */
#define PACKED_BYTES (8 << 20)
#define LEAST_PAGE_BYTES 4096

/* OpenBLAS exports these, but its headers leave them out. */
void *blas_memory_alloc(int position);
void blas_memory_free(void *buffer);

typedef struct Seat {
    alignas(128) pthread_mutex_t lock;
} Seat;

static Seat seats[MOST_SEATS];
static atomic_int seat_count;
static atomic_int seat_limit;
static pthread_mutex_t adding = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int usual_seat;

static bool has_room(size_t bytes)
{
    void *probe = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    return probe != MAP_FAILED && munmap(probe, bytes) == 0;
}

/*
 * The kernels prefetch past the end of what they packed. While the page there has never been
 * touched, each prefetch walks the page tables, which made products four times slower in a virtual
 * machine. Reading a page maps it, and takes no memory.
 */
static void map_pages(const volatile char *buffer)
{
    for (int at = 0; at < PACKED_BYTES; at += LEAST_PAGE_BYTES)
        (void)buffer[at];
}

/* With every seat taken no buffer is in use, so borrowing one more than them maps exactly one. */
static bool map_buffer(int count)
{
    void *buffers[MOST_SEATS];

    for (int s = 0; s < count; s++)
        pthread_mutex_lock(&seats[s].lock);
    bool room = has_room(count == 0 ? ROOM_FOR_FIRST_SEAT : ROOM_FOR_MORE_SEATS);

    for (int b = 0; room && b <= count; b++)
        buffers[b] = blas_memory_alloc(0);
    for (int b = 0; room && b <= count; b++) {
        map_pages(buffers[b]);
        blas_memory_free(buffers[b]);
    }
    for (int s = 0; s < count; s++)
        pthread_mutex_unlock(&seats[s].lock);
    return room;
}

/* Returns whether there are now more seats than `count`. */
static bool add_seat(int count)
{
    pthread_mutex_lock(&adding);
    if (atomic_load(&seat_count) == count) {
        if (map_buffer(count)) {
            pthread_mutex_init(&seats[count].lock, NULL);
            atomic_store(&seat_count, count + 1);
        } else {
            atomic_store(&seat_limit, count);
        }
    }
    pthread_mutex_unlock(&adding);
    return atomic_load(&seat_count) > count;
}

static pthread_mutex_t *take_seat(void)
{
    int count;

    do {
        count = atomic_load(&seat_count);
        for (int tried = 0; tried < count; tried++, usual_seat = (usual_seat + 1) % count)
            if (pthread_mutex_trylock(&seats[usual_seat].lock) == 0)
                return &seats[usual_seat].lock;
    } while (count < atomic_load(&seat_limit) && add_seat(count));
    pthread_mutex_lock(&seats[usual_seat].lock);
    return &seats[usual_seat].lock;
}

bool bpn_start_blas(BpnError *error)
{
    bool serial = openblas_get_parallel() == OPENBLAS_SEQUENTIAL;

    /* OpenBLAS's results change with its number of threads. */
    if (openblas_get_num_threads() != 1)
        openblas_set_num_threads(1);
    atomic_store(&seat_limit, serial ? 1 : BPN_MIN(2 * bpn_cpu_count(), MOST_SEATS));
    return add_seat(0) ||
           BPN_FAIL(error, BPN_ERR_MEMORY,
                    "Free memory on the server, or raise its ulimit -v or vm.overcommit_ratio.",
                    "out of memory: OpenBLAS needs 128 MB of address space");
}

void bpn_gemm_fp32(BpnProduct product, int32_t m, int32_t n, int32_t k, const float *a,
                   int32_t a_stride, const float *b, int32_t b_stride, float *c, int32_t c_stride)
{
    pthread_mutex_t *seat = take_seat();

    cblas_sgemm(CblasRowMajor, product == BPN_AT_B ? CblasTrans : CblasNoTrans,
                product == BPN_A_BT ? CblasTrans : CblasNoTrans, m, n, k, 1, a, a_stride, b,
                b_stride, 1, c, c_stride);
    pthread_mutex_unlock(seat);
}

void bpn_gemm_fp64(BpnProduct product, int32_t m, int32_t n, int32_t k, const double *a,
                   int32_t a_stride, const double *b, int32_t b_stride, double *c, int32_t c_stride)
{
    pthread_mutex_t *seat = take_seat();

    cblas_dgemm(CblasRowMajor, product == BPN_AT_B ? CblasTrans : CblasNoTrans,
                product == BPN_A_BT ? CblasTrans : CblasNoTrans, m, n, k, 1, a, a_stride, b,
                b_stride, 1, c, c_stride);
    pthread_mutex_unlock(seat);
}

const char *bpn_blas_kernels(void)
{
    return openblas_get_corename();
}

const char *bpn_blas_build(void)
{
    return openblas_get_config();
}

/* Before 0.3.25, OpenBLAS runs its SSE3 kernels on Intel processors that are newer than itself. */
const char *bpn_better_blas_kernels(void)
{
#ifdef __x86_64__
    if (strcmp(openblas_get_corename(), "Prescott") != 0)
        return NULL;
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw"))
        return "SkylakeX";
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return "Haswell";
#endif
    return NULL;
}
