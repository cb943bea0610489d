#include "problem.h"

#include <inttypes.h>
#include <stdlib.h>

#include "suite.h"

/* Parameters times rows visited, which the reference's time goes by. */
#define MAX_WORK 12000000

#define SLOT_COPIES 3

const char *const family_names[FAMILIES] = {"general", "fused", "online"};
const char *const precision_names[] = {"bf16", "tf32", "fp32", "fp64"};

int64_t random_below(Random *random, int64_t count)
{
    return (int64_t)(bpn_random(random->key, random->drawn++) % (uint64_t)count);
}

double random_between(Random *random, double low, double high)
{
    return (float)(low + (high - low) * bpn_uniform(random->key, random->drawn++));
}

static bool one_in(Random *random, int64_t count)
{
    return random_below(random, count) == 0;
}

/* From 1 to `limit`, small sizes about as often as large ones. */
static int32_t random_size(Random *random, int limit)
{
    return (int32_t)fmin(exp(random_between(random, 0, log(limit + 1))), limit);
}

Recipe dense_recipe(const int *widths, BpnActivation hidden, BpnPrecision precision,
                    int64_t batch_size, int64_t training_rows)
{
    Recipe recipe = {.precision = precision,
                     .optimizer = BPN_SGD,
                     .members = 1,
                     .passes = 1,
                     .batch_size = batch_size,
                     .training_rows = training_rows,
                     .validation_rows = 5,
                     .allow_fused = true,
                     .shuffle = true,
                     .plain = true};

    for (; widths[1]; widths++)
        recipe.network.layers[recipe.network.layer_count++] =
            (BpnLayer){widths[0], widths[1], 0, hidden};
    set_output(&recipe, BPN_LINEAR, BPN_MSE);
    return recipe;
}

void set_output(Recipe *recipe, BpnActivation activation, BpnLoss loss)
{
    recipe->network.layers[recipe->network.layer_count - 1].activation = activation;
    recipe->network.loss = loss;
    recipe->classified = activation == BPN_SOFTMAX;
}

Recipe log_link_recipe(double power, BpnPrecision precision)
{
    Recipe recipe = dense_recipe((int[]){11, 40, 24, 2, 0}, BPN_TANH, precision, 48, 110);

    set_output(&recipe, BPN_LINEAR, power == 1 ? BPN_POISSON : BPN_TWEEDIE);
    recipe.network.power = power;
    recipe.weighted = true;
    return recipe;
}

Recipe quantile_recipe(BpnPrecision precision)
{
    Recipe recipe =
        dense_recipe((int[]){11, 40, 24, 1 + BPN_LEVELS, 0}, BPN_TANH, precision, 48, 110);

    set_output(&recipe, BPN_LINEAR, BPN_MSE);
    recipe.network.levels = BPN_LEVELS;
    recipe.weighted = true;
    return recipe;
}

static void draw_output(Recipe *recipe, Random *random)
{
    static const struct {
        BpnActivation activation;
        BpnLoss loss;
    } pairs[] = {
        {BPN_LINEAR, BPN_MSE},
        {BPN_LINEAR, BPN_HUBER},
        {BPN_SIGMOID, BPN_MSE},
        {BPN_SIGMOID, BPN_CROSS_ENTROPY},
        {BPN_SIGMOID, BPN_TANH_ERROR},
        {BPN_TANH, BPN_MSE},
        {BPN_TANH, BPN_HUBER},
        {BPN_TANH, BPN_TANH_ERROR},
        {BPN_SOFTMAX, BPN_CROSS_ENTROPY},
        {BPN_SOFTMAX, BPN_CROSS_ENTROPY},
    };
    int64_t count = sizeof pairs / sizeof *pairs;
    bool several = bpn_output_layer(&recipe->network)->units > 1;
    int64_t choice = random_below(random, several ? count : count - 2);

    set_output(recipe, pairs[choice].activation, pairs[choice].loss);
    recipe->classified |= several && one_in(random, 3);
}

static void draw_layers(BpnNetwork *network, Random *random, Family family)
{
    int limit = family == ONLINE ? 70 : 520;
    int32_t width = random_size(random, 2 * limit);

    network->layer_count = 1 + (int32_t)random_below(random, 4);
    for (int l = 0; l < network->layer_count; l++) {
        BpnLayer *layer = &network->layers[l];
        bool hidden = l < network->layer_count - 1;

        *layer = (BpnLayer){width, 0, 0, BPN_RELU};
        layer->units = hidden && one_in(random, 2) ? 1 + (int32_t)random_below(random, limit)
                                                   : random_size(random, hidden ? limit : 110);
        if (!one_in(random, 3))
            layer->activation = (BpnActivation)random_below(random, BPN_SOFTMAX);
        if (hidden && family != FUSED && one_in(random, 4)) {
            layer->window = random_size(random, width);
            while (width % layer->window)
                layer->window++;
            layer->units = width / layer->window;
        }
        width = layer->units;
    }
}

static Recipe draw_recipe(Random *random, Family family)
{
    Recipe recipe = {.allow_fused = family != GENERAL};

    draw_layers(&recipe.network, random, family);
    draw_output(&recipe, random);
    recipe.precision = family == FUSED ? BPN_BF16 : (BpnPrecision)random_below(random, 4);
    if (family == ONLINE && recipe.precision == BPN_BF16)
        recipe.precision = BPN_FP64;
    recipe.optimizer = (BpnOptimizer)random_below(random, 3);
    recipe.schedule = (BpnSchedule)random_below(random, 2);
    recipe.members = random_size(random, 5);
    recipe.passes = 2;
    recipe.batch_size = family == FUSED && one_in(random, 2)
                            ? 2 + random_below(random, 300)
                            : random_size(random, family == ONLINE ? 16 : 300);
    if (family == FUSED && recipe.batch_size == 1)
        recipe.optimizer = BPN_ADAM; /* with SGD it would be online */
    recipe.training_rows = recipe.batch_size * (1 + random_below(random, 3));
    recipe.training_rows += one_in(random, 3) ? 1 : random_below(random, recipe.batch_size);
    recipe.validation_rows = random_size(random, 70);
    recipe.shuffle = !one_in(random, 4);
    recipe.dropout = one_in(random, 2);
    recipe.weighted = one_in(random, 2);
    recipe.plain = one_in(random, 3);
    return recipe;
}

static bool is_affordable(const Recipe *recipe, Family family)
{
    int64_t parameters = bpn_parameter_count(&recipe->network);

    return parameters * recipe->members * recipe->training_rows * recipe->passes <= MAX_WORK &&
           (family != ONLINE || (parameters <= 4000 && parameters * recipe->batch_size <= 16384));
}

Recipe random_recipe(Random *random, Family family)
{
    for (;;) {
        Recipe recipe = draw_recipe(random, family);

        if (is_affordable(&recipe, family))
            return recipe;
    }
}

Recipe random_shaped_recipe(Random *random, Family family, BpnPrecision precision)
{
    for (;;) {
        Recipe recipe = draw_recipe(random, family);

        if (family == GENERAL)
            recipe.precision = precision;
        if (!one_in(random, 4))
            recipe.optimizer = BPN_ADAM;
        recipe.training_rows += recipe.batch_size * (15 + random_below(random, 8));
        recipe.shaped = !one_in(random, 8);
        recipe.fading = !one_in(random, 3);
        recipe.own_slots = !one_in(random, 3);
        if (is_affordable(&recipe, family))
            return recipe;
    }
}

void shape_fully(Recipe *recipe)
{
    recipe->optimizer = BPN_ADAM;
    recipe->shaped = recipe->dropout = recipe->fading = recipe->own_slots = true;
}

void add_random_bags(Recipe *recipe, Random *random)
{
    int32_t units = recipe->network.layers[0].units;

    recipe->tokens = 1 + (int32_t)random_below(random, 600);
    recipe->token_units = one_in(random, 2) ? units : random_size(random, units);
    recipe->most_row_tokens = random_size(random, recipe->tokens);
}

const char *describe_recipe(const Recipe *recipe)
{
    static const char *const activations[] = {"linear", "relu", "sigmoid", "tanh",
                                              "gelu",   "silu", "softmax"};
    static const char *const losses[] = {"mse",  "cross_entropy", "huber",
                                         "tanh", "poisson",       "tweedie"};
    static const char *const optimizers[] = {"adam", "sgd", "rmsprop"};
    static _Thread_local char text[BPN_MAX_LAYERS * 32 + 256];
    const BpnNetwork *network = &recipe->network;
    size_t length = (size_t)snprintf(text, sizeof text, "%d", network->layers[0].inputs);

    for (int l = 0; l < network->layer_count; l++)
        length +=
            (size_t)snprintf(text + length, sizeof text - length, "-%s%d %s",
                             network->layers[l].window ? "window " : "", network->layers[l].units,
                             activations[network->layers[l].activation]);
    if (recipe->tokens > 0)
        length += (size_t)snprintf(text + length, sizeof text - length, ", %d tokens to %d units",
                                   recipe->tokens, recipe->token_units);
    snprintf(text + length, sizeof text - length,
             ", %s, %s, %s, %" PRId64 " rows by %" PRId64 ", %d members%s%s%s%s%s",
             losses[network->loss], optimizers[recipe->optimizer],
             precision_names[recipe->precision], recipe->training_rows, recipe->batch_size,
             recipe->members, recipe->dropout ? ", dropout" : "",
             recipe->dropout && recipe->fading ? " that fades" : "",
             recipe->weighted ? ", weighted" : "", recipe->shaped ? ", shaped" : "",
             recipe->own_slots ? ", own slots" : "");
    return text;
}

/* Gives each slot a run of inputs: a category's, or a number's value, missing flag and ramps. */
static int32_t draw_inputs(BpnInput *inputs, int32_t count, Random *random)
{
    int32_t slot = 0;

    for (int32_t i = 0; i < count; slot++) {
        bool category = i > 0 && one_in(random, 5);
        int32_t run = category ? 3 : one_in(random, 3) ? 4 : 1;

        for (int32_t j = 0; j < run && i < count; j++, i++) {
            inputs[i] = (BpnInput){slot, j == 0 ? BPN_INPUT_VALUE : BPN_INPUT_MISSING, 0, 0};
            if (category)
                inputs[i] = (BpnInput){slot, BPN_INPUT_EQUALS, (float)j, 0};
            else if (j > 1)
                inputs[i] = (BpnInput){slot, BPN_INPUT_RAMP, (float)random_between(random, -1, 0.5),
                                       (float)random_between(random, 0.5, 3)};
        }
    }
    return slot;
}

/*
 * A column has one slot or several. Gains are powers of two because one engine rounds gain times
 * gate to fp32 and the other does not, which would hide errors from the comparisons in fp64.
 */
static void draw_shaping(Problem *problem, Random *random)
{
    int32_t count = problem->plan.network.layers[0].inputs;
    const BpnInput *inputs = problem->inputs;
    int32_t column = 0;

    problem->plan.shaping = problem->shaping = allocate(count, sizeof(BpnInputShaping));
    for (int32_t i = 0; i < count; i++) {
        column += i > 0 && inputs[i].slot != inputs[i - 1].slot && !one_in(random, 4);
        problem->shaping[i].column = column;
        problem->shaping[i].center = (float)random_between(random, -0.5, 0.5);
        problem->shaping[i].gain = ldexpf(1, (int)random_below(random, 3) - 1);
    }
    problem->column_count = column + 1;
}

/* Makes room in a row for copies of the slots that follow some common ones. */
static void copy_slots(Problem *problem, Random *random)
{
    BpnPlan *plan = &problem->plan;
    int32_t last_slot = problem->inputs[plan->network.layers[0].inputs - 1].slot;
    int32_t own = 1 + (int32_t)random_below(random, last_slot + 1);

    plan->common_slots = plan->row.slots - own;
    plan->row.slots += (SLOT_COPIES - 1) * own;
    plan->row.width += (SLOT_COPIES - 1) * own;
}

/* Of one copy, or 0 if there are no copies. */
static int32_t own_slot_count(const Problem *problem)
{
    const BpnPlan *plan = &problem->plan;

    return problem->recipe.own_slots ? (plan->row.slots - plan->common_slots) / SLOT_COPIES : 0;
}

static double draw_slot(BpnInput input, Random *random)
{
    if (input.kind == BPN_INPUT_EQUALS)
        return (double)random_below(random, 4);
    return one_in(random, 10) ? NAN : random_between(random, -1.5, 1.5);
}

static void draw_row(const Problem *problem, double *row, Random *random)
{
    BpnRowLayout layout = problem->plan.row;
    const BpnLayer *output = bpn_output_layer(&problem->plan.network);
    double high = output->activation == BPN_LINEAR ? 2 : 1;
    double low = output->activation == BPN_SIGMOID ? 0 : -high;
    double power = problem->plan.network.power;

    for (int32_t i = 0; i < problem->plan.network.layers[0].inputs; i++) {
        BpnInput input = problem->inputs[i];
        bool copied = problem->recipe.own_slots && input.slot >= problem->plan.common_slots;

        for (int copy = 0; copy < (copied ? SLOT_COPIES : 1); copy++)
            row[input.slot + copy * own_slot_count(problem)] = draw_slot(input, random);
    }
    for (int32_t i = layout.slots; i < layout.width - layout.weighted; i++)
        row[i] = layout.classified ? (double)random_below(random, output->units)
                                   : random_between(random, low, high);
    /* Amounts are often 0, but never under the gamma loss. */
    for (int32_t i = layout.slots; power > 0 && i < layout.width - layout.weighted; i++)
        row[i] = power == 2 ? exp(row[i] / 2) : fmax(row[i], 0);
    if (layout.weighted)
        row[layout.width - 1] = random_between(random, 0.2, 2);
}

static void draw_weights(const BpnNetwork *network, double *weights, Random *random)
{
    for (int l = 0; l < network->layer_count; l++) {
        const BpnLayer *layer = &network->layers[l];
        double bound = sqrt(3.0 / bpn_fan_in(layer));

        for (int64_t i = 0; i < bpn_weight_count(layer); i++)
            *weights++ = random_between(random, -bound, bound);
        for (int32_t i = 0; i < layer->units; i++)
            *weights++ = random_between(random, -0.3, 0.3);
    }
}

/* Rates are small enough that training is stable, and so does not magnify rounding errors. */
static BpnMember draw_member(const Recipe *recipe, Random *random)
{
    BpnMember member = {.seed = bpn_random(random->key, random->drawn++)};
    double widest = 16;

    for (int l = 0; l < recipe->network.layer_count; l++)
        widest = fmax(widest, recipe->network.layers[l].inputs);
    member.learning_rate =
        random_between(random, 0.5, 1) * (recipe->optimizer == BPN_SGD ? 0.1 : 0.02) / widest;
    member.beta1 = random_between(random, 0.8, 0.95);
    member.beta2 = random_between(random, 0.9, 0.99);
    if (recipe->dropout)
        member.dropout = random_between(random, 0.05, 0.4);
    if (!recipe->plain) {
        member.momentum = random_between(random, 0.2, 0.8);
        member.l2 = one_in(random, 2) ? random_between(random, 0, 0.05) : 0;
        member.weight_decay = one_in(random, 2) ? random_between(random, 0, 0.5) : 0;
    }
    return member;
}

/* A gate moves by a few hundredths at a time. Member 2 has gates that stay, beside ones that move.
 */
static void draw_member_shaping(Problem *problem, int number, Random *random)
{
    const Recipe *recipe = &problem->recipe;
    BpnMember *member = &problem->members[number];

    member->dropout_fades = recipe->fading && number % 2 == 0;
    member->slot_shift = (number + 1) % SLOT_COPIES * own_slot_count(problem);
    if (!recipe->shaped)
        return;
    member->column_dropout = number == 1 ? 0 : random_between(random, 0.05, 0.3);
    member->gate_penalty = number == 3 ? 0 : random_between(random, 0, 0.002);
    if (recipe->optimizer == BPN_ADAM && !recipe->network.layers[0].window && number != 2)
        member->gate_rate = random_between(random, 0.01, 0.04) / member->learning_rate;
}

/* Some rows have no token, and a token that is common to them all has many pairs in a batch. */
static void draw_bags(Problem *problem, Random *random)
{
    const Recipe *recipe = &problem->recipe;
    int64_t table = (int64_t)recipe->tokens * recipe->token_units;
    BpnTokenRows *bags = &problem->bags;
    BpnBagPlan *plan = &problem->plan.bags;

    *bags =
        (BpnTokenRows){recipe->most_row_tokens, allocate(problem->row_count, sizeof(int32_t)),
                       allocate(problem->row_count * recipe->most_row_tokens, sizeof(BpnToken))};
    *plan = (BpnBagPlan){.tokens = recipe->tokens,
                         .units = recipe->token_units,
                         .batch_tokens = recipe->batch_size * recipe->most_row_tokens,
                         .rate = random_between(random, 1, 4),
                         .dropout = recipe->dropout ? random_between(random, 0.1, 0.8) : 0,
                         .dropout_fades = one_in(random, 2)};
    plan->droppable = problem->droppable = allocate(recipe->tokens, sizeof(bool));
    for (int32_t t = 0; t < recipe->tokens; t++)
        problem->droppable[t] = !one_in(random, 4);
    for (int64_t r = 0; r < problem->row_count; r++) {
        uint64_t order = one_in(random, 3) ? 0 : bpn_random(random->key, random->drawn++);

        bags->counts[r] = (int32_t)random_below(random, recipe->most_row_tokens + 1);
        plan->block_tokens += bags->counts[r];
        for (int32_t t = 0; t < bags->counts[r]; t++)
            bags->tokens[r * bags->stride + t] =
                (BpnToken){(int32_t)bpn_permute(order, (uint32_t)recipe->tokens, (uint32_t)t),
                           (float)(random_between(random, 0.2, 1) / sqrt(bags->counts[r]))};
    }
    for (int m = 1; m <= recipe->members; m++)
        for (int64_t i = m * problem->parameter_count - table; i < m * problem->parameter_count;
             i++)
            problem->weights[i] = random_between(random, -0.5, 0.5);
}

static int64_t steps_a_pass(const Recipe *recipe)
{
    return (recipe->training_rows + recipe->batch_size - 1) / recipe->batch_size;
}

Problem *new_problem(const Recipe *recipe, Random *random)
{
    Problem *problem = allocate(1, sizeof *problem);
    const BpnNetwork *network = &recipe->network;
    int64_t rows = problem->row_count = recipe->training_rows + recipe->validation_rows;
    int32_t targets = recipe->classified ? 1 : bpn_output_layer(network)->units;

    problem->recipe = *recipe;
    problem->parameter_count =
        bpn_parameter_count(network) + (int64_t)recipe->tokens * recipe->token_units;
    problem->inputs = allocate(network->layers[0].inputs, sizeof(BpnInput));
    int32_t slots = draw_inputs(problem->inputs, network->layers[0].inputs, random);

    problem->plan = (BpnPlan){
        .network = *network,
        .inputs = problem->inputs,
        .row = {slots + targets + recipe->weighted, slots, recipe->classified, recipe->weighted},
        .row_capacity = rows,
        .precision = recipe->precision,
        .member_count = recipe->members,
        .threads = 2,
        .members = problem->members,
        .optimizer = recipe->optimizer,
        .schedule = recipe->schedule,
        .batch_size = recipe->batch_size,
        .allow_fused = recipe->allow_fused};
    if (recipe->shaped)
        draw_shaping(problem, random);
    if (recipe->own_slots)
        copy_slots(problem, random);
    problem->rows = allocate(rows * problem->plan.row.width, sizeof(double));
    problem->lists = allocate(recipe->members * rows, sizeof(uint32_t));
    problem->weights = allocate(recipe->members * problem->parameter_count, sizeof(double));
    for (int64_t r = 0; r < rows; r++)
        draw_row(problem, problem->rows + r * problem->plan.row.width, random);
    for (int m = 0; m < recipe->members; m++) {
        problem->members[m] = draw_member(recipe, random);
        draw_member_shaping(problem, m, random);
        draw_weights(network, problem->weights + m * problem->parameter_count, random);
        for (int64_t r = 0; r < rows; r++)
            problem->lists[m * rows + r] =
                bpn_permute(problem->members[m].seed, (uint32_t)rows, (uint32_t)r);
    }
    if (recipe->tokens > 0)
        draw_bags(problem, random);
    return problem;
}

void free_problem(Problem *problem)
{
    free(problem->inputs);
    free(problem->shaping);
    free(problem->rows);
    free(problem->droppable);
    free(problem->bags.counts);
    free(problem->bags.tokens);
    free(problem->lists);
    free(problem->weights);
    free(problem);
}

Outcome *new_outcome(const Problem *problem)
{
    Outcome *outcome = allocate(1, sizeof *outcome);

    outcome->weights = allocate(problem->recipe.members * problem->parameter_count, sizeof(double));
    outcome->gates =
        allocate((int64_t)problem->recipe.members * problem->column_count, sizeof(BpnGate));
    return outcome;
}

void free_outcome(Outcome *outcome)
{
    if (!outcome)
        return;
    free(outcome->weights);
    free(outcome->gates);
    free(outcome);
}

BpnSteps whole_pass(const Problem *problem, int pass)
{
    const Recipe *recipe = &problem->recipe;

    return (BpnSteps){.first_step = pass * steps_a_pass(recipe),
                      .total_steps = recipe->passes * steps_a_pass(recipe),
                      .pass = pass,
                      .pass_rows = recipe->training_rows,
                      .rows = recipe->training_rows,
                      .shuffle = recipe->shuffle,
                      .active = UINT64_MAX >> (64 - recipe->members)};
}
