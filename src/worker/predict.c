/* A prediction job: the backend fills blocks of raw rows in shared memory while it scans on. */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "model/infer.h"
#include "worker/scorer.h"
#include "worker/serve.h"

#define PREPARE_ITEM_ROWS 512
#define INFER_ITEM_ROWS 32
/*
 * How many multiply-adds a matrix product does in the time that a single row's code does one. The
 * latter reads its weights anew for each row, so it is half as fast once they outgrow a core's
 * cache.
 */
#define PRODUCT_ADVANTAGE 3
#define CACHED_WEIGHTS 250000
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

    /* It uses either an engine, or the code for single rows on each of its threads. */
    BpnScorer scorer;
    size_t slot_bytes;
    char *slots;
    BpnInference *inferences;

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

/* A single row looks up its bins and categories, where a product multiplies all of them out. */
static bool rows_beat_products(const BpnPredictor *predictor)
{
    const BpnNetwork *network = &predictor->network;
    const BpnLayer *first = &network->layers[0];
    int64_t terms = 0;

    for (int32_t s = 0; s < predictor->encoder.slot_count; s++)
        terms += 1 + BPN_MIN(bpn_slot_ramps(&predictor->encoder.slots[s]), 2);

    int64_t work = first->window ? first->inputs : terms * first->units;

    for (const BpnLayer *layer = first + 1; layer < first + network->layer_count; layer++)
        work += bpn_weight_count(layer) / (layer[-1].activation == BPN_RELU ? 2 : 1);
    if (bpn_predictor_work(predictor) > CACHED_WEIGHTS)
        work *= 2;
    return work * PRODUCT_ADVANTAGE < bpn_parameter_count(network);
}

static bool start_inferences(Prediction *prediction)
{
    BpnJob *job = prediction->job;
    BpnInference *inferences = BPN_JOB_NEW(job, BpnInference, job->threads);
    bool started =
        inferences && bpn_start_inference(inferences, &prediction->request.predictor, &job->arena);

    for (int t = 1; started && t < job->threads; t++)
        started = bpn_share_inference(&inferences[t], inferences, &job->arena);
    prediction->inferences = inferences;
    return started || bpn_out_of_memory(&job->error);
}

static bool start_device(Prediction *prediction, const BpnChosenDevice *device)
{
    BpnJob *job = prediction->job;
    const BpnPredictor *predictor = &prediction->request.predictor;
    size_t real_size = bpn_real_size(predictor->fp64);

    if (prediction->request.layer != BPN_MEAN_OUTPUT)
        return start_inferences(prediction);
    if (device->device == BPN_DEVICE_CPU && rows_beat_products(predictor) &&
        bpn_predictor_work(predictor) * (double)real_size <= (double)device->memory_limit)
        return start_inferences(prediction);
    if (!bpn_open_scorer(job, device, predictor, prediction->request.block_rows,
                         &prediction->scorer))
        return false;
    prediction->slot_bytes = predictor->encoder.slot_count * real_size;
    prediction->slots =
        bpn_job_allocate(job, prediction->scorer.plan.row_capacity, prediction->slot_bytes);
    return prediction->slots != NULL;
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
    return map_ring(prediction, 0, bpn_raw_row_bytes(predictor), PROT_READ, &prediction->raw) &&
           map_ring(prediction, 1, bpn_output_row_bytes(predictor, request->layer),
                    PROT_READ | PROT_WRITE, &prediction->outputs) &&
           bpn_choose_device(job, job->hello.settings.device, row_work * request->block_rows,
                             row_work * (double)request->expected_rows / GPU_HANDICAP, &device) &&
           start_device(prediction, &device) && bpn_enter_phase(job, BPN_PHASE_PREDICTING) &&
           bpn_send_to_backend(job, BPN_MSG_RESULT, bpn_code_predict_result,
                               &(BpnPredictResult){device.device});
}

/* Rows count from the first that is being worked on. */
static void prepare_row(const Prediction *prediction, int64_t row, void *slots)
{
    const BpnPredictor *predictor = &prediction->request.predictor;
    const double *raw = (const double *)prediction->raw.bytes;

    bpn_prepare_slots(&predictor->encoder,
                      raw + (prediction->first_row + row) * predictor->encoder.value_count,
                      predictor->fp64, slots);
}

static void *outputs_of_row(const Prediction *prediction, int64_t row)
{
    return prediction->outputs.bytes +
           (prediction->first_row + row) *
               bpn_output_row_bytes(&prediction->request.predictor, prediction->request.layer);
}

static void prepare_rows(void *context, int item, int thread)
{
    const Prediction *prediction = context;
    int64_t first = (int64_t)item * PREPARE_ITEM_ROWS;

    (void)thread;
    for (int64_t r = first; r < BPN_MIN(first + PREPARE_ITEM_ROWS, prediction->row_count); r++)
        prepare_row(prediction, r, prediction->slots + r * prediction->slot_bytes);
}

static void infer_rows(void *context, int item, int thread)
{
    const Prediction *prediction = context;
    BpnInference *inference = &prediction->inferences[thread];
    int64_t first = (int64_t)item * INFER_ITEM_ROWS;

    for (int64_t r = first; r < BPN_MIN(first + INFER_ITEM_ROWS, prediction->row_count); r++) {
        int32_t layer = prediction->request.layer;

        prepare_row(prediction, r, inference->slots);
        memcpy(outputs_of_row(prediction, r),
               layer == BPN_MEAN_OUTPUT
                   ? bpn_infer_slots(inference, inference->slots)
                   : (inference->predictor->fp64 ? bpn_infer_layer_fp64 : bpn_infer_layer_fp32)(
                         inference, inference->slots, layer),
               bpn_output_row_bytes(inference->predictor, layer));
    }
}

/* Takes as many of `rows` as it can at once, and leaves their number in `row_count`. */
static bool predict_some(Prediction *prediction, int64_t rows)
{
    BpnJob *job = prediction->job;

    if (prediction->inferences) {
        prediction->row_count = rows;
        bpn_pool_run(job->pool, (int)bpn_divide_up(rows, INFER_ITEM_ROWS), infer_rows, prediction);
        return bpn_poll_job(job);
    }
    rows = prediction->row_count = BPN_MIN(rows, prediction->scorer.plan.row_capacity);
    bpn_pool_run(job->pool, (int)bpn_divide_up(rows, PREPARE_ITEM_ROWS), prepare_rows, prediction);
    return bpn_predict_rows(&prediction->scorer, prediction->slots, rows,
                            outputs_of_row(prediction, 0));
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
