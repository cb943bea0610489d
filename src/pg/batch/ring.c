/*
 * The backend and the worker map the same memory. The backend fills a block with raw rows and sends
 * its number; the worker writes the outputs and sends the number back.
 */
#include "pg/batch/ring.h"

#include <sys/mman.h>
#include <unistd.h>

#include "access/xact.h"
#include "storage/fd.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "pg/link/client.h"
#include "pg/settings.h"

/* In multiply-adds: the most in a block, what a row costs besides, and what a job's start costs. */
#define BLOCK_WORK 1e10
#define ROW_OVERHEAD 4e3
#define JOB_OVERHEAD 2e7

#define GREETING_MS 3000
#define DEVICE_START_MS 15000
#define BLOCK_MS 5000
#define RETRY_MS 2000
#define SILENCE_RETRY_MS 30000

/* Memory that has no name, so it needs no room in /dev/shm and is gone with its last user. */
typedef struct Shared {
    char *bytes;
    Size size; /* 0 unless it is mapped */
    int file;  /* -1 if the worker cannot be given it */
} Shared;

struct BpnRing {
    BpnLoadedModel *loaded;
    int layer;
    const char *name;
    int block_rows;
    Size raw_bytes;  /* of a row */
    Size text_bytes; /* that each row adds to the room for its block's texts */
    Size output_bytes;
    BpnRingUsage *usage;
    Shared raw;
    int16 *places; /* of each row in its block, which leaves out those with no prediction; or -1 */
    int counts[BPN_RING_BLOCKS];
    Size texts_used[BPN_RING_BLOCKS];
    MemoryContext long_texts[BPN_RING_BLOCKS]; /* those that found no room */
    double *finished;
    MemoryContextCallback release;

    /* The job. Each has outputs of its own, since one that was given up on may still write. */
    BpnConnection *connection;
    Shared outputs;
    BpnDevice device;
    bool in_worker[BPN_RING_BLOCKS];
    TimestampTz retry_at;
};

/* A silent worker costs a long wait, which each partition and statement should not pay anew. */
static TimestampTz avoid_worker_until;

/*
 * A query can have many rings at once. They must leave some of the descriptors that PostgreSQL
 * allows extensions, or it cannot even wait for a socket.
 */
#define MOST_FILES (max_safe_fds / 16)
static int open_files;

static void close_file(Shared *shared)
{
    if (shared->file < 0)
        return;
    close(shared->file);
    ReleaseExternalFD();
    open_files--;
    shared->file = -1;
}

static void unmap(Shared *shared)
{
    if (shared->size > 0)
        munmap(shared->bytes, shared->size);
    shared->size = 0;
    close_file(shared);
}

static void map(const BpnRing *ring, Shared *shared, Size row_bytes, bool in_file)
{
    Size size = row_bytes * ring->block_rows * BPN_RING_BLOCKS;
    BpnError error;

    if (in_file && AcquireExternalFD() &&
        (shared->file = memfd_create("bpn rows", MFD_CLOEXEC)) < 0)
        ReleaseExternalFD();
    open_files += shared->file >= 0;
    if (shared->file >= 0 && ftruncate(shared->file, (off_t)size) != 0)
        close_file(shared);
    shared->bytes = mmap(NULL, size, PROT_READ | PROT_WRITE,
                         MAP_SHARED | (shared->file < 0 ? MAP_ANONYMOUS : 0), shared->file, 0);
    if (shared->bytes == MAP_FAILED) {
        bpn_out_of_memory(&error);
        bpn_raise(&error);
    }
    shared->size = size;
}

static void end_job(BpnRing *ring)
{
    if (ring->connection)
        bpn_disconnect(ring->connection);
    ring->connection = NULL;
    unmap(&ring->outputs);
    memset(ring->in_worker, 0, sizeof ring->in_worker);
}

static void release_ring(void *ring)
{
    end_job(ring);
    unmap(&((BpnRing *)ring)->raw);
}

BpnRing *bpn_create_ring(BpnLoadedModel *loaded, int layer, const char *name, Size block_bytes,
                         int most_rows, BpnRingUsage *usage)
{
    const BpnPredictor *predictor = &loaded->model.predictor;
    Size raw_bytes = bpn_raw_row_bytes(predictor);
    Size text_bytes = bpn_ring_text_bytes(predictor);
    Size output_bytes = bpn_output_row_bytes(predictor, layer);
    int64 fit = Min((int64)(block_bytes / (raw_bytes + text_bytes + output_bytes)),
                    (int64)(BLOCK_WORK / bpn_predictor_work(predictor)));
    int block_rows = (int)bpn_clamp(fit, 1, most_rows);
    BpnRing *ring = palloc(sizeof(BpnRing));

    *ring = (BpnRing){.loaded = loaded,
                      .layer = layer,
                      .name = name,
                      .block_rows = block_rows,
                      .raw_bytes = raw_bytes,
                      .text_bytes = text_bytes,
                      .output_bytes = output_bytes,
                      .usage = usage,
                      .raw.file = -1,
                      .outputs.file = -1,
                      .places = palloc(sizeof(int16) * BPN_RING_BLOCKS * block_rows),
                      .finished = palloc(bpn_output_count(predictor) * sizeof(double)),
                      .release = {.func = release_ring, .arg = ring}};
    MemoryContextRegisterResetCallback(CurrentMemoryContext, &ring->release);
    for (int block = 0; text_bytes > 0 && block < BPN_RING_BLOCKS; block++)
        ring->long_texts[block] =
            AllocSetContextCreate(CurrentMemoryContext, "bpn texts", ALLOCSET_START_SMALL_SIZES);
    map(ring, &ring->raw, raw_bytes + text_bytes, open_files < MOST_FILES);
    return ring;
}

int bpn_ring_block_rows(const BpnRing *ring)
{
    return ring->block_rows;
}

/* The worker gets an empty text for one that finds no room, and its answer then does not count. */
static void put_texts(BpnRing *ring, int block, char *row)
{
    const BpnPredictor *predictor = &ring->loaded->model.predictor;
    BpnText *texts = bpn_raw_texts(&predictor->encoder, (double *)row);
    Size room = ring->block_rows * ring->text_bytes;
    Size start = ring->raw_bytes * ring->block_rows * BPN_RING_BLOCKS + block * room;

    for (int b = 0; b < predictor->encoder.bags.count; b++) {
        Size offset = start + ring->texts_used[block];
        bool fits = ring->texts_used[block] + texts[b].length <= room;
        BpnTextCell cell = {(int64)offset, fits ? texts[b].length : 0, 0};

        if (texts[b].length > 0)
            texts[b].bytes =
                memcpy(fits ? ring->raw.bytes + offset
                            : MemoryContextAlloc(ring->long_texts[block], texts[b].length),
                       texts[b].bytes, texts[b].length);
        bpn_ring_text_cells(predictor, row)[b] = cell;
        ring->texts_used[block] += cell.length;
    }
}

static bool worker_had_texts(const BpnPredictor *predictor, const double *raw)
{
    for (int b = 0; b < predictor->encoder.bags.count; b++)
        if (bpn_ring_text_cells(predictor, raw)[b].length !=
            bpn_raw_texts(&predictor->encoder, raw)[b].length)
            return false;
    return true;
}

void bpn_put_row(BpnRing *ring, int block, int row, const double *raw)
{
    int first = block * ring->block_rows;

    if (row == 0) {
        ring->counts[block] = 0;
        ring->texts_used[block] = 0;
        if (ring->text_bytes > 0)
            MemoryContextReset(ring->long_texts[block]);
    }
    ring->places[first + row] = (int16)(raw ? ring->counts[block] : -1);
    if (!raw)
        return;

    char *place = ring->raw.bytes + (first + ring->counts[block]++) * ring->raw_bytes;

    memcpy(place, raw, bpn_raw_bytes(&ring->loaded->model.predictor.encoder));
    if (ring->text_bytes > 0)
        put_texts(ring, block, place);
}

static void give_up(BpnRing *ring)
{
    const BpnError *failure = &ring->usage->failure;
    TimestampTz now = GetCurrentTimestamp();

    end_job(ring);
    ring->retry_at = TimestampTzPlusMilliseconds(now, RETRY_MS);
    if (failure->code == BPN_ERR_SYSTEM)
        avoid_worker_until = TimestampTzPlusMilliseconds(now, SILENCE_RETRY_MS);
    ereport(DEBUG1, errmsg("predicting in the backend: %s", failure->message));
}

static bool start_job(BpnRing *ring, double expected_rows, BpnError *error)
{
    BpnPredictRequest request = {ring->loaded->model.predictor, ring->block_rows,
                                 (int64)Min(expected_rows, 1e18), ring->layer};
    BpnSettings settings = bpn_current_settings();
    BpnPredictResult result = {0};

    settings.progress_ms = 0;
    /* Each process of a parallel plan has a job, so the cores are shared out already. */
    if (IsInParallelMode())
        settings.cpu_threads = 1;
    map(ring, &ring->outputs, ring->output_bytes, ring->raw.file >= 0);
    if (ring->raw.file < 0 || ring->outputs.file < 0)
        return BPN_FAIL(error, BPN_ERR_MEMORY, "", "no memory could be shared with bpn_worker");
    ring->connection = bpn_try_connect(BPN_JOB_PREDICT, ring->name, settings, GREETING_MS, error);
    if (!ring->connection ||
        !bpn_try_send(ring->connection, BPN_MSG_REQUEST, bpn_code_predict_request, &request,
                      (int[]){ring->raw.file, ring->outputs.file}, 2, BLOCK_MS, error) ||
        !bpn_try_receive(ring->connection, BPN_MSG_RESULT, bpn_code_predict_result, &result,
                         DEVICE_START_MS, error))
        return false;
    ring->device = result.device;
    return true;
}

static bool should_start_job(BpnRing *ring, double expected_rows)
{
    TimestampTz now = GetCurrentTimestamp();

    if (expected_rows * (bpn_predictor_work(&ring->loaded->model.predictor) + ROW_OVERHEAD) <
        JOB_OVERHEAD)
        return false;
    if (now < avoid_worker_until)
        return BPN_FAIL(&ring->usage->failure, BPN_ERR_SYSTEM, "",
                        "bpn_worker did not answer in time");
    return now >= ring->retry_at;
}

void bpn_submit_block(BpnRing *ring, int block, double expected_blocks)
{
    BpnError *failure = &ring->usage->failure;
    int rows = ring->counts[block];
    double expected_rows = rows * expected_blocks;

    ring->in_worker[block] = false;
    if (rows == 0 || (!ring->connection && !should_start_job(ring, expected_rows)))
        return;
    if ((ring->connection || start_job(ring, expected_rows, failure)) &&
        bpn_try_send(ring->connection, BPN_MSG_BLOCK, bpn_code_block, &(BpnBlock){block, rows},
                     NULL, 0, BLOCK_MS, failure))
        ring->in_worker[block] = true;
    else
        give_up(ring);
}

void bpn_await_block(BpnRing *ring, int block)
{
    BpnBlock answer = {0};

    if (!ring->in_worker[block])
        return;
    if (!bpn_try_receive(ring->connection, BPN_MSG_BLOCK, bpn_code_block, &answer, BLOCK_MS,
                         &ring->usage->failure)) {
        give_up(ring);
        return;
    }
    if (answer.number != block)
        elog(ERROR, "bpn_worker answered block %d instead of %d", answer.number, block);
    ring->usage->device = ring->device;
    ring->usage->blocks++;
}

const void *bpn_ready_outputs(BpnRing *ring, int block, int row)
{
    const BpnPredictor *predictor = &ring->loaded->model.predictor;
    int first = block * ring->block_rows;

    if (!ring->in_worker[block] || ring->places[first + row] < 0 ||
        (ring->text_bytes > 0 && !worker_had_texts(predictor, bpn_raw_row(ring, block, row))))
        return NULL;

    const char *outputs =
        ring->outputs.bytes + (first + ring->places[first + row]) * ring->output_bytes;

    if (ring->layer != BPN_MEAN_OUTPUT)
        return outputs;
    bpn_finish_outputs(&predictor->head, outputs,
                       bpn_exposure_of(predictor, bpn_raw_row(ring, block, row)), predictor->fp64,
                       ring->finished);
    /* An overflow is left for the backend to meet and to report. */
    return bpn_all_finite(ring->finished, bpn_output_count(predictor), sizeof(double))
               ? ring->finished
               : NULL;
}

const double *bpn_raw_row(const BpnRing *ring, int block, int row)
{
    int first = block * ring->block_rows;
    int place = ring->places[first + row];

    return place < 0 ? NULL : (const double *)(ring->raw.bytes + (first + place) * ring->raw_bytes);
}
