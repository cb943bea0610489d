/*
 * A model's head: what its network's outputs mean. It scales targets for training, turns outputs
 * into answers, and chooses the metrics. A new kind of prediction is a new kind of head.
 */
#ifndef BPN_HEAD_H
#define BPN_HEAD_H

#include "model/metrics.h"
#include "model/network.h"
#include "model/quantiles.h"

#define BPN_MAX_CLASSES 65535

/* Stored in models: append only. */
typedef enum BpnHeadKind {
    BPN_HEAD_VALUES,  /* an output for each target */
    BPN_HEAD_CLASSES, /* one target, and an output for each of its classes */
    BPN_HEAD_AMOUNTS  /* an output for each target, which is the logarithm of its mean */
} BpnHeadKind;
#define BPN_HEAD_KINDS (BPN_HEAD_AMOUNTS + 1)

typedef struct BpnHeadTraits {
    const char *task;
    const char *baseline; /* what a model without features would always guess */
    bool has_classes;
} BpnHeadTraits;

extern const BpnHeadTraits bpn_head_traits[];

/* Of two classes, `positive` is predicted from this probability on, and not only if likelier. */
typedef struct BpnThreshold {
    bool set;
    int32_t positive;
    double probability;
} BpnThreshold;

typedef struct BpnHead {
    BpnHeadKind kind;
    BpnActivation link; /* the output layer's */
    int32_t outputs;
    int32_t levels; /* of quantiles, which are further outputs after those */
    double *shifts; /* one for each level; NULL leaves them as the network has them */

    double *center;        /* of values: target = center + scale * output */
    double *scale;         /* of amounts too: target = exposure * scale * exp(output) */
    double *floors;        /* of values: NULL, or the least that each is predicted as */
    double power;          /* of amounts: the network's */
    double *class_weights; /* of classes: what training weighted each by */
    BpnThreshold threshold;
} BpnHead;

static inline bool bpn_has_classes(const BpnHead *head)
{
    return bpn_head_traits[head->kind].has_classes;
}

static inline bool bpn_has_probabilities(const BpnHead *head)
{
    return bpn_has_classes(head) && bpn_activation_traits[head->link].gives_probabilities;
}

/* Of a head with one target. */
double bpn_least_answer(const BpnHead *head);
/* A value of a head's one target, in the units that its quantiles are learned in. */
double bpn_as_output(const BpnHead *head, double value);

/* The targets in a raw row. */
int32_t bpn_target_values(const BpnHead *head);

/* From a raw row's targets to a prepared row's, real[]. Returns the weight that they give it. */
double bpn_prepare_targets(const BpnHead *head, const double *targets, double exposure, bool fp64,
                           void *prepared);

/* How much a row's deviance grows with its exposure, if its target grows alike. */
double bpn_exposure_weight(const BpnHead *head, double exposure);

/* From the members' mean output, real[], to targets in their own units or raw class outputs. */
void bpn_finish_outputs(const BpnHead *head, const void *mean, double exposure, bool fp64,
                        double *outputs);

/*
 * From finished outputs to scores, in place: values stay, and classes get probabilities if the
 * head has them. Returns the class that the threshold chooses, else that with the highest score
 * (the first of equals), or 0 for values.
 */
int32_t bpn_score_outputs(const BpnHead *head, double *outputs);

/* As bpn_tally_classes, whose arguments only a head with classes reads. NULL if memory runs out. */
BpnTally *bpn_start_tally(const BpnHead *head, int32_t labels, int32_t positive, int64_t rows,
                          bool weighted, BpnArena *arena);
void bpn_count_scores(const BpnHead *head, BpnTally *tally, const double *targets,
                      const double *scores, int32_t predicted, double weight);

void bpn_code_head(BpnCodec *codec, BpnHead *head, const BpnNetwork *network);
/* These follow the head, which format 1 has without them. */
void bpn_code_quantiles(BpnCodec *codec, BpnHead *head);
void bpn_code_floors(BpnCodec *codec, BpnHead *head);
void bpn_code_threshold(BpnCodec *codec, BpnHead *head);

#endif
