/*
 * What a backend and bpn_worker say to each other. A connection serves one job:
 *
 *   backend                      worker
 *   BUILD                        READY, or RETRY from one that is leaving, or ERROR
 *   HELLO                        (devices and jobs: RESULT)
 *   any number of SCANNED, if it will train
 *   REQUEST, with its files      any number of PROGRESS, then RESULT or ERROR
 *
 * A prediction's RESULT only says that it is ready. Then each BLOCK is answered by one, in order.
 *
 * Closing the socket cancels the job. The header, BUILD, READY, RETRY and ERROR must never change,
 * since they are how different builds tell each other apart.
 */
#ifndef BPN_MESSAGES_H
#define BPN_MESSAGES_H

#include "model/metrics.h"
#include "model/profile.h"
#include "protocol/build_id.h"
#include "protocol/options.h"
#include "protocol/table.h"

/*
 * From the data directory. PostgreSQL's tools skip names that start this way, but pg_rewind only
 * below a folder, and it cannot remove a folder that holds a socket. The worker that has the lock
 * keeps its list of jobs in that file, for when it cannot answer.
 */
#define BPN_SOCKET_NAME "base/pgsql_tmp_bpn.sock"
#define BPN_LOCK_NAME "base/pgsql_tmp_bpn.lock"

typedef enum BpnMessageType {
    BPN_MSG_BUILD = 1,
    BPN_MSG_READY,
    BPN_MSG_RETRY,
    BPN_MSG_ERROR,
    BPN_MSG_HELLO,
    BPN_MSG_REQUEST,
    BPN_MSG_PROGRESS,
    BPN_MSG_RESULT,
    BPN_MSG_BLOCK,
    BPN_MSG_SCANNED
} BpnMessageType;

typedef struct BpnBuild {
    char id[64];
} BpnBuild;

typedef enum BpnJobKind {
    BPN_JOB_DEVICES,
    BPN_JOB_LIST,
    BPN_JOB_TRAIN,
    BPN_JOB_EVALUATE,
    BPN_JOB_PREDICT,
    BPN_JOB_FORECAST
} BpnJobKind;

/* The worker reads no configuration: each job brings the settings with it. */
typedef struct BpnSettings {
    BpnDevice device;
    bool enable_fused;
    int32_t progress_ms;
    int32_t gpu;
    int32_t cpu_threads; /* 0 chooses */
    int32_t max_jobs;
    int64_t memory_limit;
    bool memory_limit_is_default; /* so it may be lowered to fit the host */
    int64_t shared_buffers;
    int64_t gpu_memory_limit; /* 0 chooses */
} BpnSettings;

typedef struct BpnJobOwner {
    int32_t pid;
    int64_t role;
    int64_t database;
    int64_t started_at;
    char model[256]; /* UTF-8 */
} BpnJobOwner;

typedef struct BpnHello {
    BpnJobKind kind;
    BpnSettings settings;
    BpnJobOwner owner;
} BpnHello;

typedef enum BpnPhase {
    BPN_PHASE_SCANNING,
    BPN_PHASE_WAITING,
    BPN_PHASE_PREPARING,
    BPN_PHASE_TRAINING,
    BPN_PHASE_EVALUATING,
    BPN_PHASE_PREDICTING
} BpnPhase;

/* What is not known yet is NaN, -1 or BPN_DEVICE_AUTO. */
typedef struct BpnProgress {
    BpnPhase phase;
    BpnDevice device;
    int64_t rows;
    int32_t epoch;
    int32_t epochs;
    double train_loss;
    double validation_loss;
    double seconds_left;
} BpnProgress;

typedef struct BpnJobStatus {
    BpnJobOwner owner;
    BpnProgress progress;
} BpnJobStatus;

typedef struct BpnJobList {
    int32_t count;
    BpnJobStatus *jobs;
} BpnJobList;

typedef struct BpnDeviceRow {
    BpnDevice device;
    char *name;
    char *detail;
    bool usable;
    int64_t memory_total; /* -1 if unknown */
    int64_t memory_used;
} BpnDeviceRow;

typedef struct BpnDeviceList {
    int32_t count;
    BpnDeviceRow *rows;
} BpnDeviceList;

typedef struct BpnInitialLayer {
    int32_t units;
    int32_t fan_in;
    double *parameters; /* weights[units][fan_in], then bias[units] */
} BpnInitialLayer;

/* How many rows of a scan's file are written. The first comes with that file, and describes it. */
typedef struct BpnScanNews {
    int64_t rows;
    BpnTable *table;
} BpnScanNews;

#define BPN_MOST_FOLDS BPN_MAX_MEMBERS

/* Comes with the table's file, and then that of the validation rows if there are any. */
typedef struct BpnTrainRequest {
    BpnTable table;
    BpnTable *validation;
    BpnHeadKind head;
    int32_t positive_class;
    double *class_weights; /* for a classifier */
    int32_t candidate_count;
    BpnOptions *candidates; /* more than one for a search */
    int32_t initial_layer_count;
    BpnInitialLayer *initial_layers;
    BpnPredictor *warm_start;
    BpnGoal goal;  /* for the threshold */
    int32_t folds; /* 0, or so many to cross-validate on; the result is then a BpnCrossResult */
} BpnTrainRequest;

typedef enum BpnStopReason {
    BPN_STOP_EPOCHS,
    BPN_STOP_PATIENCE,
    BPN_STOP_TARGET_LOSS,
    BPN_STOP_MAX_SECONDS,
    BPN_STOP_OUTRUN, /* the last two only in a search */
    BPN_STOP_DIVERGED
} BpnStopReason;

typedef struct BpnTrial {
    int32_t epochs;
    BpnStopReason stop_reason;
    double validation_loss;
} BpnTrial;

/* What is chosen for a network beyond its options, under the encoding "auto". */
typedef struct BpnRecipe {
    int32_t bins;     /* the most for one column */
    bool statistics;  /* whether it sees the mean targets of values that repeat */
    double gate_rate; /* these three are as in BpnMember */
    double gate_penalty;
    double column_dropout;
} BpnRecipe;

/* A recipe that the effort "thorough" tried. */
typedef struct BpnRecipeTrial {
    BpnRecipe recipe;
    BpnOptions options;
    double validation_loss;
    int32_t kept; /* the model's networks that follow it */
} BpnRecipeTrial;

typedef enum BpnTiming {
    BPN_TIME_WAIT,
    BPN_TIME_FIT,
    BPN_TIME_LOAD,
    BPN_TIME_TRAIN,
    BPN_TIME_VALIDATE,
    BPN_TIMINGS
} BpnTiming;

/* What the training rows show of a column that its user should hear of. */
enum {
    BPN_GIVES_TARGET_AWAY = 1 << 0,
    BPN_NUMBERS_ROWS = 1 << 1,
    BPN_IS_ZERO_OR_ONE = 1 << 2
};

typedef struct BpnTrainResult {
    BpnPredictor predictor;
    BpnHistory history;
    BpnOptions options; /* the winner's, as resolved */
    int32_t trial_count;
    BpnTrial *trials; /* one a candidate */
    int32_t winner;
    int32_t recipe_count;
    BpnRecipeTrial *recipes;
    int32_t wild_targets;   /* values that training took for mistakes, and drew in */
    BpnMetrics *validation; /* both NULL without validation rows */
    BpnMetrics *baseline;
    BpnProfile profile;
    int32_t sign_count;
    uint8_t *signs; /* of each feature and then each target: BPN_GIVES_TARGET_AWAY and the like */
    int32_t final_epochs; /* with time_column, of the second training, on all rows */
    char path[16];
    bool streamed;
    int64_t steps;
    int64_t device_bytes;
    double timings[BPN_TIMINGS];
} BpnTrainResult;

typedef struct BpnCrossResult {
    int32_t folds;
    BpnMetrics *metrics; /* both have one for each fold */
    BpnMetrics *baselines;
} BpnCrossResult;

typedef enum BpnEvaluation {
    BPN_WANT_METRICS,
    BPN_WANT_CONFUSION,
    BPN_WANT_IMPORTANCE,
    BPN_WANT_THRESHOLDS,
    BPN_WANT_DRIFT /* for which the table needs no target */
} BpnEvaluation;

/* Comes with the table's file. */
typedef struct BpnEvaluateRequest {
    BpnEvaluation wanted;
    BpnTable table;
    BpnPredictor predictor;
    int32_t positive_class;
    BpnProfile profile; /* for drift */
} BpnEvaluateRequest;

typedef struct BpnConfusionCell {
    int32_t actual;
    int32_t predicted;
    int64_t count;
} BpnConfusionCell;

typedef struct BpnEvaluateResult {
    BpnDevice device;
    BpnMetrics metrics;
    int32_t cell_count;
    BpnConfusionCell *cells;
    int32_t importance_count;
    double *importances; /* one a feature */
    int32_t cut_count;
    BpnCut *cuts;
    int32_t drift_count;
    BpnDrift *drifts; /* one for each sketch of the profile */
} BpnEvaluateResult;

#define BPN_RING_BLOCKS 4
#define BPN_MAX_BLOCK_ROWS 4096
#define BPN_RING_TEXT_BYTES 1024

/*
 * Comes with two files, which both sides map. Each is BPN_RING_BLOCKS blocks of `block_rows` rows:
 * the first holds raw rows, and the second receives the values of `layer`, as real[].
 *
 * With bags, a raw row is followed by a BpnTextCell for each. The texts lie after the last block,
 * where each row of the ring adds room for BPN_RING_TEXT_BYTES a bag.
 */
typedef struct BpnPredictRequest {
    BpnPredictor predictor;
    int32_t block_rows;
    int64_t expected_rows;
    int32_t layer; /* or BPN_MEAN_OUTPUT */
} BpnPredictRequest;

typedef struct BpnPredictResult {
    BpnDevice device;
} BpnPredictResult;

typedef struct BpnBlock {
    int32_t number; /* its place in the ring */
    int32_t rows;
} BpnBlock;

/* The multiply-adds for one row. */
static inline double bpn_predictor_work(const BpnPredictor *predictor)
{
    return (double)bpn_parameter_count(&predictor->network) * predictor->member_count;
}

static inline size_t bpn_raw_row_bytes(const BpnPredictor *predictor)
{
    return bpn_raw_bytes(&predictor->encoder) + predictor->encoder.bags.count * sizeof(BpnTextCell);
}

static inline BpnTextCell *bpn_ring_text_cells(const BpnPredictor *predictor, const void *row)
{
    return (BpnTextCell *)((const char *)row + bpn_raw_bytes(&predictor->encoder));
}

static inline size_t bpn_ring_text_bytes(const BpnPredictor *predictor)
{
    return (size_t)predictor->encoder.bags.count * BPN_RING_TEXT_BYTES;
}

static inline size_t bpn_output_row_bytes(const BpnPredictor *predictor, int32_t layer)
{
    return bpn_layer_width(predictor, layer) * bpn_real_size(predictor->fp64);
}

BpnDescribe bpn_code_build;
BpnDescribe bpn_code_error;
BpnDescribe bpn_code_hello;
BpnDescribe bpn_code_progress;
BpnDescribe bpn_code_job_list;
BpnDescribe bpn_code_device_list;
BpnDescribe bpn_code_scan_news;
BpnDescribe bpn_code_train_request;
BpnDescribe bpn_code_train_result;
BpnDescribe bpn_code_cross_result;
BpnDescribe bpn_code_evaluate_request;
BpnDescribe bpn_code_evaluate_result;
BpnDescribe bpn_code_predict_request;
BpnDescribe bpn_code_predict_result;
BpnDescribe bpn_code_block;

#endif
