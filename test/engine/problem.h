/* Seeded training problems: a plan with its rows, lists and initial weights. */
#ifndef BPN_TEST_PROBLEM_H
#define BPN_TEST_PROBLEM_H

#include "engine/engine.h"
#include "model/quantiles.h"

#define MAX_PASSES 8

typedef struct Random {
    uint64_t key;
    uint64_t drawn;
} Random;

/* In [0, count). */
int64_t random_below(Random *random, int64_t count);
double random_between(Random *random, double low, double high);

typedef struct Recipe {
    int64_t batch_size;
    int64_t training_rows;
    int64_t validation_rows;
    BpnNetwork network;
    BpnPrecision precision;
    BpnOptimizer optimizer;
    BpnSchedule schedule;
    int32_t members;
    int32_t passes;
    bool allow_fused;
    bool shuffle;
    bool dropout;
    bool weighted;
    bool classified;
    bool plain;     /* no momentum, l2 or weight decay */
    bool shaped;    /* centres, gains, column dropout, and gates if they can learn */
    bool fading;    /* the dropout of every other member, from the first */
    bool own_slots; /* members read different copies of the last slots */

    /* With tokens, each row has a bag of up to `most_row_tokens`. */
    int32_t tokens;
    int32_t token_units;
    int32_t most_row_tokens;
} Recipe;

/* What a recipe is drawn for. Each suits the CUDA path of that name. */
typedef enum Family {
    GENERAL,
    FUSED,
    ONLINE,
    FAMILIES
} Family;

extern const char *const family_names[FAMILIES];
extern const char *const precision_names[];

/* One pass of plain SGD in one member, on a dense network whose `widths` end with 0. */
Recipe dense_recipe(const int *widths, BpnActivation hidden, BpnPrecision precision,
                    int64_t batch_size, int64_t training_rows);
void set_output(Recipe *recipe, BpnActivation activation, BpnLoss loss);
/* With the Poisson loss for a power of 1, and else Tweedie's. */
Recipe log_link_recipe(double power, BpnPrecision precision);
Recipe quantile_recipe(BpnPrecision precision);
Recipe random_recipe(Random *random, Family family);
/* With enough steps for gates to move twice or more. Only the general family takes any precision.
 */
Recipe random_shaped_recipe(Random *random, Family family, BpnPrecision precision);
/* Turns on all that shapes inputs, and Adam, which gates need. */
void shape_fully(Recipe *recipe);
/* Gives a recipe bags, in fp32 or fp64. */
void add_random_bags(Recipe *recipe, Random *random);
/* A line that tells the recipe from others. It lasts until the thread's next call. */
const char *describe_recipe(const Recipe *recipe);

/* Every value is exact in fp32, so that all precisions start from the same numbers. */
typedef struct Problem {
    Recipe recipe;
    BpnPlan plan;
    BpnMember members[BPN_MAX_MEMBERS];
    BpnInput *inputs;
    BpnInputShaping *shaping;
    int32_t column_count; /* 0 without shaping */
    int64_t row_count;
    int64_t parameter_count;
    double *rows; /* [row_count][plan.row.width] */
    BpnTokenRows bags;
    bool *droppable;
    uint32_t *lists; /* [member][row_count] */
    double *weights; /* [member][parameter_count] */
} Problem;

Problem *new_problem(const Recipe *recipe, Random *random);
void free_problem(Problem *problem);

/* What training leaves. */
typedef struct Outcome {
    double *weights; /* [member][parameter_count] */
    BpnGate *gates;  /* [member][column_count] */
    BpnLossSums losses[MAX_PASSES][BPN_MAX_MEMBERS];
    const char *path;
} Outcome;

Outcome *new_outcome(const Problem *problem);
void free_outcome(Outcome *outcome);

/* The whole of a pass, for all members. */
BpnSteps whole_pass(const Problem *problem, int pass);

#endif
