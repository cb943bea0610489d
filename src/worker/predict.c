/* A prediction job: the backend fills blocks of raw rows in shared memory while it scans on. */
#include <errno.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "worker/scorer.h"
#include "worker/serve.h"

#define PREPARE_ITEM_ROWS 512
/* A backend that is held up, by its client or by a lock, must not keep other jobs waiting. */
#define IDLE_MS 3000
/* Rows come no faster than a scan brings them, so the GPU gains only on this much more work. */
#define GPU_HANDICAP 10

typedef struct Mapping {
    char *bytes;
    size_t size;
} Mapping;

typedef struct Prediction {
    BpnJob *job;
    BpnPredictRequest request;
    Mapping raw;
    Mapping outputs;

    BpnScorer scorer;
    size_t slot_bytes;
    char *slots;
    BpnTextPlace *texts;

    /* The rows that the threads are working on. */
    int64_t first_row;
    int64_t row_count;
} Prediction;

static bool malformed(BpnJob *job)
{
    return BPN_FAIL(&job->error, BPN_ERR_PROTOCOL, "Install bpn again, and reconnect.",
                    "the backend's blocks of rows are not as it described them");
}

static bool map_ring(Prediction *prediction, int number, size_t row_bytes, int protection,
                     Mapping *mapping)
{
    BpnJob *job = prediction->job;
    size_t size = row_bytes * prediction->request.block_rows * BPN_RING_BLOCKS;
    struct stat status;

    if (number >= job->channel.file_count || fstat(job->channel.files[number], &status) != 0 ||
        (size_t)status.st_size < size)
        return malformed(job);

    void *bytes = mmap(NULL, size, protection, MAP_SHARED, job->channel.files[number], 0);

    *mapping = (Mapping){bytes, bytes == MAP_FAILED ? 0 : size};
    return mapping->size > 0 || bpn_out_of_memory(&job->error);
}

static void unmap(Mapping mapping)
{
    if (mapping.size > 0)
        munmap(mapping.bytes, mapping.size);
}

static bool start_device(Prediction *prediction, const BpnChosenDevice *device)
{
    BpnJob *job = prediction->job;
    const BpnPredictRequest *request = &prediction->request;
    const BpnPredictor *predictor = &request->predictor;

    if (!bpn_open_layer_scorer(job, device, predictor, request->layer, request->block_rows,
                               &prediction->scorer))
        return false;
    prediction->slot_bytes = predictor->encoder.slot_count * bpn_real_size(predictor->fp64);
    prediction->slots =
        bpn_job_allocate(job, prediction->scorer.plan.row_capacity, prediction->slot_bytes);
    prediction->texts = BPN_JOB_NEW(
        job, BpnTextPlace, prediction->scorer.plan.row_capacity * predictor->encoder.bags.count);
    return prediction->slots && prediction->texts;
}

static bool start(Prediction *prediction)
{
    BpnJob *job = prediction->job;
    const BpnPredictRequest *request = &prediction->request;
    const BpnPredictor *predictor = &request->predictor;
    double row_work = bpn_predictor_work(predictor);
    BpnChosenDevice device;

    if (!bpn_try_for_permit(job))
        return BPN_FAIL(&job->error, BPN_ERR_LIMIT, "", "bpn_worker is busy");
    job->progress.rows = 0;
    return map_ring(prediction, 0, bpn_raw_row_bytes(predictor) + bpn_ring_text_bytes(predictor),
                    PROT_READ, &prediction->raw) &&
           map_ring(prediction, 1, bpn_output_row_bytes(predictor, request->layer),
                    PROT_READ | PROT_WRITE, &prediction->outputs) &&
           bpn_choose_device(job, row_work * request->block_rows,
                             row_work * (double)request->expected_rows / GPU_HANDICAP, &device) &&
           start_device(prediction, &device) && bpn_enter_phase(job, BPN_PHASE_PREDICTING) &&
           bpn_send_to_backend(job, BPN_MSG_RESULT, bpn_code_predict_result,
                               &(BpnPredictResult){device.device});
}

/* A text that is not within the ring gets a length that cannot be read. */
static void place_texts(const Prediction *prediction, const char *row, BpnTextPlace *places)
{
    const BpnPredictor *predictor = &prediction->request.predictor;

    for (int32_t b = 0; b < predictor->encoder.bags.count; b++) {
        BpnTextCell cell = bpn_ring_text_cells(predictor, row)[b];
        bool inside =
            cell.offset >= 0 && cell.offset <= (int64_t)prediction->raw.size - cell.length;

        places[b] = (BpnTextPlace){.bytes = prediction->raw.bytes + (inside ? cell.offset : 0),
                                   .length = inside ? cell.length : -1};
    }
}

static void prepare_rows(void *context, int item, int thread)
{
    const Prediction *prediction = context;
    const BpnPredictor *predictor = &prediction->request.predictor;
    int64_t first = (int64_t)item * PREPARE_ITEM_ROWS;

    (void)thread;
    for (int64_t r = first; r < BPN_MIN(first + PREPARE_ITEM_ROWS, prediction->row_count); r++) {
        const char *row =
            prediction->raw.bytes + (prediction->first_row + r) * bpn_raw_row_bytes(predictor);

        bpn_prepare_slots(&predictor->encoder, (const double *)row, predictor->fp64,
                          prediction->slots + r * prediction->slot_bytes);
        place_texts(prediction, row, prediction->texts + r * predictor->encoder.bags.count);
    }
}

/* Takes as many of `rows` as it can at once, and leaves their number in `row_count`. */
static bool predict_some(Prediction *prediction, int64_t rows)
{
    const BpnPredictRequest *request = &prediction->request;
    size_t output_bytes = bpn_output_row_bytes(&request->predictor, request->layer);

    rows = prediction->row_count = BPN_MIN(rows, prediction->scorer.plan.row_capacity);
    bpn_pool_run(prediction->job->pool, (int)bpn_divide_up(rows, PREPARE_ITEM_ROWS), prepare_rows,
                 prediction);
    return bpn_predict_rows(
        &prediction->scorer,
        (BpnPreparedRows){.count = rows, .rows = prediction->slots, .texts = prediction->texts},
        prediction->outputs.bytes + prediction->first_row * output_bytes);
}

static bool predict_block(Prediction *prediction, BpnBlock block)
{
    if (block.rows > prediction->request.block_rows)
        return malformed(prediction->job);
    for (int64_t done = 0; done < block.rows; done += prediction->row_count) {
        prediction->first_row = (int64_t)block.number * prediction->request.block_rows + done;
        if (!predict_some(prediction, block.rows - done))
            return false;
    }
    prediction->job->progress.rows += block.rows;
    return true;
}

static bool wait_unless_idle(BpnChannel *channel, bool writing)
{
    struct pollfd ready = {.fd = channel->socket, .events = writing ? POLLOUT : POLLIN};
    int count = poll(&ready, 1, IDLE_MS);

    return count > 0 || (count < 0 && errno == EINTR);
}

/* The job has no end of its own: the backend hangs up when it has no more rows. */
bool bpn_serve_prediction(BpnJob *job)
{
    Prediction prediction = {.job = job};
    BpnBlock block = {0};

    job->channel.wait = wait_unless_idle;
    if (bpn_receive_from_backend(job, BPN_MSG_REQUEST, bpn_code_predict_request,
                                 &prediction.request) &&
        start(&prediction))
        while (bpn_receive_from_backend(job, BPN_MSG_BLOCK, bpn_code_block, &block) &&
               predict_block(&prediction, block) &&
               bpn_send_to_backend(job, BPN_MSG_BLOCK, bpn_code_block, &block))
            continue;
    /* The permit goes first, since the backend's next query may already be asking for it. */
    bpn_end_job(job);
    bpn_close_scorer(&prediction.scorer);
    unmap(prediction.raw);
    unmap(prediction.outputs);
    return false;
}
