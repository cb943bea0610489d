/* The scores of two classes' rows, and what a threshold that falls through them flags. */
#ifndef BPN_RANKING_H
#define BPN_RANKING_H

#include "model/codec.h"

/* Positive rows fill the entries from the front, and the others from the back. */
typedef struct BpnRanking {
    double *entries;
    int32_t width; /* of an entry: its score, and its weight if there is room */
    int64_t capacity;
    int64_t positives;
    int64_t negatives;
} BpnRanking;

/* For at most `rows` rows. Returns false if memory runs out. */
bool bpn_start_ranking(BpnRanking *ranking, int64_t rows, bool weighted, BpnArena *arena);
void bpn_rank_row(BpnRanking *ranking, bool positive, double score, double weight);
/* All that follows needs this first. */
void bpn_sort_ranking(BpnRanking *ranking);

/* The areas under the ROC curve and the curve of precision against recall. NaN if undefined. */
void bpn_find_areas(const BpnRanking *ranking, bool weighted, double *roc_auc, double *pr_auc);

/* The rows whose score is at least the threshold. */
typedef struct BpnCut {
    double threshold;
    double true_positives;
    double false_positives;
} BpnCut;

#define BPN_MOST_CUTS 200

static inline double bpn_cut_precision(BpnCut cut)
{
    return cut.true_positives / (cut.true_positives + cut.false_positives);
}

static inline double bpn_cut_f1(BpnCut cut, double positives)
{
    return 2 * cut.true_positives / (cut.true_positives + cut.false_positives + positives);
}

/* By falling threshold. The best by F1 is among them, and the last flags every row. */
int32_t bpn_list_cuts(const BpnRanking *ranking, BpnCut cuts[BPN_MOST_CUTS]);

typedef enum BpnGoalKind {
    BPN_GOAL_NONE,
    BPN_GOAL_THRESHOLD, /* just this one */
    BPN_GOAL_F1,
    BPN_GOAL_PRECISION, /* at least this, with the most recall */
    BPN_GOAL_RECALL     /* at least this, flagging the fewest rows */
} BpnGoalKind;

typedef struct BpnGoal {
    BpnGoalKind kind;
    double level;
} BpnGoal;

static inline bool bpn_goal_needs_rows(BpnGoal goal)
{
    return goal.kind != BPN_GOAL_NONE && goal.kind != BPN_GOAL_THRESHOLD;
}

/* A threshold that meets a goal which needs rows, or NaN if there is none. */
double bpn_meet_goal(const BpnRanking *ranking, BpnGoal goal);
double bpn_best_precision(const BpnRanking *ranking);

/* Sorts numbers, none of them NaN, upwards. */
void bpn_sort_doubles(double *values, int64_t count);

#endif
