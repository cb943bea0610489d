/*
 * Fuzzes the message parser: the bytes arrive on a socket, and are read as each structure that
 * their type of message can hold. A small request for an evaluation is also served, since that is
 * how a forged model reaches the worker.
 */
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fuzz.h"
#include "protocol/forecast.h"
#include "worker/serve.h"

#define FILE_BYTES 4096

#define KIND(type, describe, structure)                                                            \
    {                                                                                              \
        type, describe, sizeof(structure)                                                          \
    }

static const struct {
    BpnMessageType type;
    BpnDescribe *describe;
    size_t size;
} kinds[] = {
    KIND(BPN_MSG_BUILD, bpn_code_build, BpnBuild),
    KIND(BPN_MSG_ERROR, bpn_code_error, BpnError),
    KIND(BPN_MSG_HELLO, bpn_code_hello, BpnHello),
    KIND(BPN_MSG_REQUEST, bpn_code_train_request, BpnTrainRequest),
    KIND(BPN_MSG_REQUEST, bpn_code_evaluate_request, BpnEvaluateRequest),
    KIND(BPN_MSG_REQUEST, bpn_code_predict_request, BpnPredictRequest),
    KIND(BPN_MSG_REQUEST, bpn_code_forecast_request, BpnForecastRequest),
    KIND(BPN_MSG_PROGRESS, bpn_code_progress, BpnProgress),
    KIND(BPN_MSG_RESULT, bpn_code_job_list, BpnJobList),
    KIND(BPN_MSG_RESULT, bpn_code_device_list, BpnDeviceList),
    KIND(BPN_MSG_RESULT, bpn_code_train_result, BpnTrainResult),
    KIND(BPN_MSG_RESULT, bpn_code_evaluate_result, BpnEvaluateResult),
    KIND(BPN_MSG_RESULT, bpn_code_predict_result, BpnPredictResult),
    KIND(BPN_MSG_RESULT, bpn_code_forecast_result, BpnForecastResult),
    KIND(BPN_MSG_BLOCK, bpn_code_block, BpnBlock),
    KIND(BPN_MSG_SCANNED, bpn_code_scan_news, BpnScanNews),
};

static void require_same_bytes(const BpnMessage *message, BpnDescribe *describe, void *structure,
                               BpnArena *arena)
{
    BpnCodec codec = {.output = BPN_NEW(arena, uint8_t, (int64_t)message->size),
                      .size = message->size};

    describe(&codec, structure);
    REQUIRE(!codec.failed && codec.position == message->size);
    REQUIRE(memcmp(codec.output, message->bytes, message->size) == 0);
}

static bool is_small(const BpnTable *table)
{
    return table->rows <= 16 && table->row_bytes <= FILE_BYTES &&
           table->fields[table->feature_count].label_count <= 256;
}

static int file_of_rows(void)
{
    static int file = -1;

    if (file < 0) {
        file = memfd_create("rows", 0);
        REQUIRE(ftruncate(file, FILE_BYTES) == 0);
    }
    return file;
}

static void serve_evaluation(BpnEvaluateRequest *request, const int sockets[2], BpnArena *arena)
{
    BpnChannel backend = {.socket = sockets[0]};
    BpnJob job = {.channel = {.socket = sockets[1],
                              .file_count = 2,
                              .files = {file_of_rows(), file_of_rows()}},
                  .hello = {.kind = BPN_JOB_EVALUATE,
                            .settings = {.device = BPN_DEVICE_CPU,
                                         .cpu_threads = 1,
                                         .max_jobs = 1,
                                         .memory_limit = 1 << 20}}};

    REQUIRE(bpn_send(&backend, BPN_MSG_REQUEST, bpn_code_evaluate_request, request, NULL, 0, arena,
                     &job.error));
    REQUIRE(bpn_begin_job(&job));
    REQUIRE(bpn_serve_evaluation(&job) || job.error.code != BPN_OK);
    bpn_end_job(&job);
    bpn_arena_free(&job.arena);
}

static bool give_up(BpnChannel *channel, bool writing)
{
    (void)channel;
    (void)writing;
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    BpnEvaluateRequest *evaluation = NULL;
    BpnArena arena = {0};
    BpnError error = {0};
    BpnMessage message;
    int sockets[2];

    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    REQUIRE(send(sockets[0], data, size, MSG_DONTWAIT) == (ssize_t)size);

    BpnChannel channel = {.socket = sockets[1], .wait = give_up};

    while (bpn_receive(&channel, &message, &arena, &error))
        for (size_t k = 0; k < sizeof kinds / sizeof *kinds; k++) {
            void *structure = bpn_allocate(&arena, 1, kinds[k].size);

            if (!bpn_decode(&message, kinds[k].type, kinds[k].describe, structure, &arena, &error))
                continue;
            require_same_bytes(&message, kinds[k].describe, structure, &arena);
            if (kinds[k].describe == bpn_code_evaluate_request)
                evaluation = structure;
        }
    /* Any other error may have left bytes in the socket. */
    if (evaluation && error.code == BPN_ERR_CANCELLED && is_small(&evaluation->table))
        serve_evaluation(evaluation, sockets, &arena);
    close(sockets[0]);
    close(sockets[1]);
    bpn_arena_free(&arena);
    return 0;
}

/*
 * A header may ask for a gigabyte before a byte of it has come. That is harmless, since the pages
 * are never touched, but it would slow the sanitizer to a crawl.
 */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1:max_allocation_size_mb=32";
}

/* Most mutants get a header with their true size, so that they reach the structures. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned int seed)
{
    size = mutate(data, size, most, seed);

    BpnCodec header = {.output = data, .size = size, .position = sizeof(int32_t)};

    if (seed % 8 != 0 && size >= 2 * sizeof(int32_t))
        bpn_code_int(&header, (int32_t)(size - 2 * sizeof(int32_t)), 0, INT32_MAX);
    return size;
}
