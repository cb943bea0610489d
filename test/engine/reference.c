#include "reference.h"

#include <stdlib.h>
#include <string.h>

#include "suite.h"

#define PI 3.14159265358979323846
#define GATE_PERIOD 16

/* One row on its way through one member. Level 0 is the input, and level l + 1 is layer l. */
typedef struct Walk {
    const Problem *problem;
    BpnPrecision precision;
    const BpnMember *member;
    const double *weights;
    const double *gates;
    double *z[BPN_MAX_LAYERS + 1];
    double *a[BPN_MAX_LAYERS + 1];
    double *kept[BPN_MAX_LAYERS + 1]; /* dropout's factor */
    double *delta[BPN_MAX_LAYERS + 1];
    double *tokens; /* an input for each token there is, as if the layer were dense */
} Walk;

static double to_real(double value, BpnPrecision precision)
{
    return precision == BPN_FP64 ? value : (float)value;
}

static double to_operand(double value, BpnPrecision precision)
{
    int exponent;

    if (precision >= BPN_FP32)
        return to_real(value, precision);

    double scale = precision == BPN_BF16 ? 256 : 2048;
    double fraction = frexp(value, &exponent);

    return ldexp(rint(fraction * scale) / scale, exponent);
}

static void allocate_level(Walk *walk, int level, int64_t width)
{
    walk->z[level] = allocate(4 * width, sizeof(double));
    walk->a[level] = walk->z[level] + width;
    walk->kept[level] = walk->a[level] + width;
    walk->delta[level] = walk->kept[level] + width;
}

static Walk start_walk(const Problem *problem, BpnPrecision precision)
{
    const BpnNetwork *network = &problem->plan.network;
    Walk walk = {.problem = problem, .precision = precision};

    allocate_level(&walk, 0, network->layers[0].inputs);
    walk.tokens = allocate(problem->plan.bags.tokens, sizeof(double));
    for (int l = 0; l < network->layer_count; l++)
        allocate_level(&walk, l + 1, network->layers[l].units);
    return walk;
}

static void end_walk(Walk *walk)
{
    for (int level = 0; level <= BPN_MAX_LAYERS; level++)
        free(walk->z[level]);
    free(walk->tokens);
}

static double input_value(BpnInput input, double slot)
{
    double known = isnan(slot) ? 0 : slot;

    switch (input.kind) {
    case BPN_INPUT_MISSING:
        return isnan(slot) ? 1 : 0;
    case BPN_INPUT_RAMP:
        return fmin(fmax((known - input.start) * input.slope, 0), 1);
    case BPN_INPUT_EQUALS:
        return known == input.start;
    case BPN_INPUT_VALUE:
        break;
    }
    return known;
}

static double logistic(double z)
{
    return 1 / (1 + exp(-z));
}

static double activate(BpnActivation activation, double z)
{
    switch (activation) {
    case BPN_RELU:
        return fmax(z, 0);
    case BPN_SIGMOID:
        return logistic(z);
    case BPN_TANH:
        return tanh(z);
    case BPN_GELU:
        return z * erfc(-z / sqrt(2)) / 2;
    case BPN_SILU:
        return z * logistic(z);
    case BPN_LINEAR:
    case BPN_SOFTMAX:
        break;
    }
    return z;
}

static double derivative(BpnActivation activation, double z)
{
    switch (activation) {
    case BPN_RELU:
        return z > 0;
    case BPN_SIGMOID:
        return logistic(z) * logistic(-z);
    case BPN_TANH:
        return 1 / (cosh(z) * cosh(z));
    case BPN_GELU:
        return erfc(-z / sqrt(2)) / 2 + z * exp(-z * z / 2) / sqrt(2 * PI);
    case BPN_SILU:
        return logistic(z) * (1 + z * logistic(-z));
    case BPN_LINEAR:
    case BPN_SOFTMAX:
        break;
    }
    return 1;
}

static double log_sum_exp(const double *z, int32_t count)
{
    double largest = z[0];
    double sum = 0;

    for (int32_t i = 1; i < count; i++)
        largest = fmax(largest, z[i]);
    for (int32_t i = 0; i < count; i++)
        sum += exp(z[i] - largest);
    return largest + log(sum);
}

/* Where a row stands in training, which fixes its dropout mask. */
typedef struct Place {
    int64_t step;
    int64_t total_steps;
    int64_t row;
} Place;

/* Falls in a straight line from 1 at 40% of the steps to 0 at 90%. */
static double fade(const Place *place)
{
    double done = (double)place->step / (double)place->total_steps;

    return done <= 0.4 ? 1 : done >= 0.9 ? 0 : (0.9 - done) / 0.5;
}

static bool is_kept(const Walk *walk, const Place *place, int layer, int32_t unit, double dropout)
{
    uint32_t step_key = bpn_dropout_step_key(walk->member->seed, place->step);
    uint32_t row_key = bpn_dropout_row_key(step_key, layer, (uint32_t)place->row);

    return bpn_dropout_keeps(row_key, (uint32_t)unit, bpn_dropout_threshold(dropout));
}

static double dropout_factor(const Walk *walk, const Place *place, int layer, int32_t unit)
{
    double dropout = walk->member->dropout * (walk->member->dropout_fades ? fade(place) : 1);

    return is_kept(walk, place, layer, unit, dropout) / (1 - dropout);
}

/* A dropped column is at its centre, and the others are not scaled up to make up for it. */
static double shaped_input(const Walk *walk, const double *row, const Place *place, int32_t i)
{
    const Problem *problem = walk->problem;
    BpnInput input = problem->inputs[i];
    bool common = input.slot < problem->plan.common_slots;
    double x = input_value(input, row[common ? input.slot : input.slot + walk->member->slot_shift]);

    if (!problem->shaping)
        return x;

    BpnInputShaping shaping = problem->shaping[i];

    if (place && !is_kept(walk, place, BPN_MAX_LAYERS, shaping.column,
                          walk->member->column_dropout * fade(place)))
        return 0;
    return (x - shaping.center) * shaping.gain * walk->gates[shaping.column];
}

static void spread_bag(Walk *walk, const double *row, const Place *place)
{
    const Problem *problem = walk->problem;
    int64_t r = (row - problem->rows) / problem->plan.row.width;
    double dropout =
        problem->plan.bags.dropout * (place && problem->plan.bags.dropout_fades ? fade(place) : 1);

    memset(walk->tokens, 0, problem->plan.bags.tokens * sizeof(double));
    for (int32_t t = 0; problem->bags.counts && t < problem->bags.counts[r]; t++) {
        BpnToken token = problem->bags.tokens[r * problem->bags.stride + t];

        walk->tokens[token.number] = token.value;
        /* A token's value is held in fp32, whatever the precision. */
        if (place && problem->droppable[token.number])
            walk->tokens[token.number] =
                is_kept(walk, place, BPN_MAX_LAYERS + 1, token.number, dropout)
                    ? token.value * (float)(1 / (1 - dropout))
                    : 0;
    }
}

/* Where a token's weight for a unit of the first layer is among the parameters. */
static int64_t token_weight(const BpnPlan *plan, int64_t token, int64_t unit)
{
    return bpn_parameter_count(&plan->network) + token * plan->bags.units + unit;
}

static double sum_tokens(const Walk *walk, int64_t unit)
{
    const BpnPlan *plan = &walk->problem->plan;
    const double *weights = walk->weights + token_weight(plan, 0, unit);
    double sum = 0;

    for (int64_t t = 0; unit < plan->bags.units && t < plan->bags.tokens; t++)
        sum += weights[t * plan->bags.units] * walk->tokens[t];
    return sum;
}

/* Without a `place` there is no dropout. */
static void forward(Walk *walk, const double *row, const Place *place)
{
    const BpnNetwork *network = &walk->problem->plan.network;

    for (int32_t i = 0; i < network->layers[0].inputs; i++)
        walk->a[0][i] = to_operand(shaped_input(walk, row, place, i), walk->precision);
    spread_bag(walk, row, place);
    for (int l = 0; l < network->layer_count; l++) {
        const BpnLayer *layer = &network->layers[l];
        const double *weights = walk->weights + bpn_layer_offset(network, l);
        bool hidden = l < network->layer_count - 1;
        int64_t fan_in = bpn_fan_in(layer);

        for (int64_t j = 0; j < layer->units; j++) {
            const double *x = walk->a[l] + j * layer->window;
            double z = weights[bpn_weight_count(layer) + j];

            for (int64_t i = 0; i < fan_in; i++)
                z += weights[j * fan_in + i] * x[i];
            if (l == 0)
                z += sum_tokens(walk, j);
            walk->z[l + 1][j] = z = to_real(z, walk->precision);
            walk->kept[l + 1][j] = hidden && place ? dropout_factor(walk, place, l, (int32_t)j) : 1;
            walk->a[l + 1][j] = activate(layer->activation, z) * walk->kept[l + 1][j];
            if (hidden)
                walk->a[l + 1][j] = to_operand(walk->a[l + 1][j], walk->precision);
        }
    }
}

static double half_deviance(double p, double y, double mean)
{
    if (p == 1)
        return (y > 0 ? y * log(y / mean) : 0) - y + mean;
    if (p == 2)
        return log(mean / y) + y / mean - 1;
    return pow(y, 2 - p) / ((1 - p) * (2 - p)) - y * pow(mean, 1 - p) / (1 - p) +
           pow(mean, 2 - p) / (2 - p);
}

/* One output's loss for any activation but softmax, and the loss's gradient at z. */
static double unit_loss(const BpnNetwork *network, double z, double target, double *gradient)
{
    BpnActivation activation = bpn_output_layer(network)->activation;
    double error = activate(activation, z) - target;
    double span = activation == BPN_TANH ? 2 : 1;
    double e = fmin(fmax(error / span, -0.9999999), 0.9999999);

    switch (network->loss) {
    case BPN_POISSON:
    case BPN_TWEEDIE:
        *gradient = (exp(z) - target) * pow(exp(z), 1 - network->power);
        return half_deviance(network->power, target, exp(z));
    case BPN_CROSS_ENTROPY:
        *gradient = error;
        return -target * log(logistic(z)) - (1 - target) * log(logistic(-z));
    case BPN_HUBER:
        *gradient = fmin(fmax(error, -1), 1) * derivative(activation, z);
        return fabs(error) <= 1 ? error * error / 2 : fabs(error) - 0.5;
    case BPN_TANH_ERROR:
        *gradient = (e == error / span ? log((1 + e) / (1 - e)) : copysign(17, e)) *
                    derivative(activation, z);
        return span * ((1 + e) * log(1 + e) + (1 - e) * log(1 - e));
    case BPN_MSE:
        break;
    }
    *gradient = error * derivative(activation, z);
    return error * error / 2;
}

/* Returns the row's weighted loss, and sets the output's deltas. */
static double measure(Walk *walk, const double *row)
{
    const BpnPlan *plan = &walk->problem->plan;
    const BpnLayer *layer = bpn_output_layer(&plan->network);
    const double *z = walk->z[plan->network.layer_count];
    double *delta = walk->delta[plan->network.layer_count];
    double weight = plan->row.weighted ? row[plan->row.width - 1] : 1;
    double normaliser = layer->activation == BPN_SOFTMAX ? log_sum_exp(z, layer->units) : 0;
    double loss = 0;

    for (int32_t j = 0; j < layer->units; j++) {
        double target = plan->row.classified ? row[plan->row.slots] == j : row[plan->row.slots + j];

        if (layer->activation == BPN_SOFTMAX) {
            loss -= target * (z[j] - normaliser);
            delta[j] = exp(z[j] - normaliser) - target;
        } else if (plan->network.levels > 0 && j > 0) {
            double level = (double[]){0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99}[j - 1];

            loss += 0.1 * fmax(level * (target - z[j]), (1 - level) * (z[j] - target));
            delta[j] = 0.1 * (z[j] > target ? 1 - level : -level);
        } else {
            loss += unit_loss(&plan->network, z[j], target, &delta[j]);
        }
        delta[j] *= weight;
    }
    return weight * loss;
}

/* Rounding in fp32 rarely moves a unit across ReLU's kink, so this moves all that it might. */
static double slope(const Walk *walk, BpnActivation activation, double z)
{
    bool uncertain = walk->precision == BPN_FP32 && activation == BPN_RELU && fabs(z) < 1e-6;

    return derivative(activation, uncertain ? -z : z);
}

/* Adds `share` of the row's gradient. */
static void backward(Walk *walk, double share, double *gradient)
{
    const BpnNetwork *network = &walk->problem->plan.network;

    for (int l = network->layer_count - 1; l >= 0; l--) {
        const BpnLayer *layer = &network->layers[l];
        const double *weights = walk->weights + bpn_layer_offset(network, l);
        double *sums = gradient + bpn_layer_offset(network, l);
        int64_t fan_in = bpn_fan_in(layer);

        memset(walk->delta[l], 0, (size_t)layer->inputs * sizeof(double));
        for (int64_t j = 0; j < layer->units; j++) {
            const double *x = walk->a[l] + j * layer->window;
            double *below = walk->delta[l] + j * layer->window;
            double delta = to_operand(walk->delta[l + 1][j], walk->precision);

            sums[bpn_weight_count(layer) + j] += share * delta;
            for (int64_t i = 0; i < fan_in; i++) {
                sums[j * fan_in + i] += share * delta * x[i];
                below[i] += delta * weights[j * fan_in + i];
            }
        }
        for (int32_t i = 0; l > 0 && i < layer->inputs; i++)
            walk->delta[l][i] *=
                slope(walk, layer[-1].activation, walk->z[l][i]) * walk->kept[l][i];
    }

    const BpnPlan *plan = &walk->problem->plan;

    for (int64_t t = 0; t < plan->bags.tokens; t++)
        for (int64_t j = 0, at = token_weight(plan, t, 0); j < plan->bags.units; j++)
            gradient[at + j] += share * walk->delta[1][j] * walk->tokens[t];
}

static const double *listed_row(const Problem *problem, int member, int64_t entry)
{
    return problem->rows +
           (int64_t)problem->lists[member * problem->row_count + entry] * problem->plan.row.width;
}

/* Returns the sum of the losses of the batch at `first`, and fills in its mean gradient. */
static double run_batch(Walk *walk, int member, const BpnSteps *pass, int64_t first,
                        double *gradient)
{
    const Problem *problem = walk->problem;
    int64_t batch_size = problem->plan.batch_size;
    int64_t rows = pass->rows - first < batch_size ? pass->rows - first : batch_size;
    Place place = {pass->first_step + first / batch_size, pass->total_steps, 0};
    double loss = 0;

    if (gradient)
        memset(gradient, 0, (size_t)problem->parameter_count * sizeof(double));
    for (; place.row < rows; place.row++) {
        const double *row = listed_row(problem, member,
                                       bpn_list_entry(pass, walk->member->seed, first + place.row));

        forward(walk, row, &place);
        loss += measure(walk, row);
        if (gradient)
            backward(walk, 1.0 / (double)rows, gradient);
    }
    return loss;
}

double reference_first_batch(const Problem *problem, const double *weights, const double *gates,
                             double *gradient)
{
    Walk walk = start_walk(problem, BPN_FP64);
    BpnSteps pass = whole_pass(problem, 0);

    walk.member = &problem->members[0];
    walk.weights = weights;
    walk.gates = gates;
    double loss = run_batch(&walk, 0, &pass, 0, gradient);

    end_walk(&walk);
    return loss / (double)problem->plan.batch_size;
}

double reference_column_sum(const Problem *problem, int32_t column, const double *weights,
                            const double *factors)
{
    const BpnLayer *layer = &problem->plan.network.layers[0];
    double sum = 0;

    for (int32_t i = 0; i < layer->inputs; i++)
        for (int64_t j = 0; problem->shaping[i].column == column && j < layer->units; j++)
            sum += weights[j * layer->inputs + i] * factors[j * layer->inputs + i];
    return sum;
}

typedef struct Learner {
    double *weights;
    double *operands; /* the weights as products see them */
    double *gradient;
    double *first;
    double *second;
    double *gates;
    BpnGate *stored_gates;
} Learner;

/* `k` counts steps from 1, here and below. */
static double scheduled_rate(const Walk *walk, double k)
{
    double steps = (double)whole_pass(walk->problem, 0).total_steps;
    double rate = walk->member->learning_rate;

    if (walk->problem->plan.schedule == BPN_COSINE)
        rate *= fmin(k / (0.05 * steps), (1 + cos(PI * (k - 1) / steps)) / 2);
    return rate;
}

/* A step of RMSprop with Adam's correction. Gates are held in fp32, whatever the precision. */
static void move_gates(const Walk *walk, double k, Learner *learner)
{
    const BpnMember *member = walk->member;

    for (int32_t c = 0; c < walk->problem->column_count; c++) {
        BpnGate *stored = &learner->stored_gates[c];
        double gate = 1.0 + stored->excess;
        double g = reference_column_sum(walk->problem, c, learner->weights, learner->first) / gate +
                   member->gate_penalty;
        double v = 0.95 * stored->second_moment + 0.05 * g * g;

        gate -= scheduled_rate(walk, k) * member->gate_rate * g /
                (sqrt(v / (1 - pow(0.95, k / GATE_PERIOD))) + 1e-12);
        gate = gate < 0.001 ? 0.001 : gate > 30 ? 30 : gate;
        *stored = (BpnGate){(float)(gate - 1), (float)v};
        learner->gates[c] = (float)(1.0 + stored->excess);
    }
}

static void update(const Walk *walk, double k, Learner *learner)
{
    const BpnPlan *plan = &walk->problem->plan;
    const BpnMember *member = walk->member;
    double rate = scheduled_rate(walk, k);
    double unbias1 = 1 - pow(member->beta1, k);
    double unbias2 = 1 - pow(member->beta2, k);
    int64_t at = 0;

    for (int l = 0; l < plan->network.layer_count; l++) {
        const BpnLayer *layer = &plan->network.layers[l];

        for (int64_t i = 0; i < bpn_weight_count(layer) + layer->units; i++, at++) {
            bool is_weight = i < bpn_weight_count(layer);
            double w = learner->weights[at];
            double g = learner->gradient[at] + (is_weight ? member->l2 * w : 0);
            double *m = &learner->first[at];
            double *v = &learner->second[at];

            if (is_weight)
                w *= to_real(1 - rate * member->weight_decay, walk->precision);
            *v = member->beta2 * *v + (1 - member->beta2) * g * g;
            if (plan->optimizer == BPN_ADAM) {
                *m = member->beta1 * *m + (1 - member->beta1) * g;
                w -= rate * (*m / unbias1) / (sqrt(*v / unbias2) + 1e-8);
            } else {
                *m = member->momentum * *m +
                     (plan->optimizer == BPN_SGD ? g : g / (sqrt(*v) + 1e-8));
                w -= rate * *m;
            }
            learner->weights[at] = to_real(w, walk->precision);
            learner->operands[at] = to_operand(w, walk->precision);
        }
    }
}

/* Adagrad with one sum for each token, which is kept as its first weight's second moment. */
static void update_tokens(const Walk *walk, double k, Learner *learner)
{
    const BpnPlan *plan = &walk->problem->plan;
    double rate = scheduled_rate(walk, k) * plan->bags.rate;
    int32_t units = plan->bags.units;

    for (int64_t t = 0; t < plan->bags.tokens; t++) {
        int64_t at = token_weight(plan, t, 0);
        const double *g = learner->gradient + at;

        for (int32_t j = 0; j < units; j++)
            learner->second[at] += g[j] * g[j];

        double root = sqrt((learner->second[at] + pow(0.3 / (double)plan->batch_size, 2)) / units);

        for (int32_t j = 0; j < units; j++)
            learner->weights[at + j] = learner->operands[at + j] = to_real(
                learner->weights[at + j] - rate * g[j] / (plan->optimizer == BPN_SGD ? 1 : root),
                walk->precision);
    }
}

static void train_member(Walk *walk, int member, Outcome *outcome)
{
    const Problem *problem = walk->problem;
    int64_t count = problem->parameter_count;
    int64_t columns = problem->column_count;
    double *memory = allocate(3 * count + columns, sizeof(double));
    Learner learner = {.weights = outcome->weights + member * count,
                       .operands = memory,
                       .gradient = allocate(count, sizeof(double)),
                       .first = memory + count,
                       .second = memory + 2 * count,
                       .gates = memory + 3 * count,
                       .stored_gates = outcome->gates + member * columns};
    int64_t steps = 0;

    for (int64_t i = 0; i < count; i++) {
        learner.weights[i] = problem->weights[member * count + i];
        learner.operands[i] = to_operand(learner.weights[i], walk->precision);
    }
    for (int64_t c = 0; c < columns; c++)
        learner.gates[c] = 1;
    walk->member = &problem->members[member];
    walk->weights = learner.operands;
    walk->gates = learner.gates;
    for (int p = 0; p < problem->recipe.passes; p++) {
        BpnSteps pass = whole_pass(problem, p);
        BpnLossSums *sums = &outcome->losses[p][member];

        for (int64_t first = 0; first < pass.rows; first += problem->plan.batch_size) {
            sums->train += run_batch(walk, member, &pass, first, learner.gradient);
            update(walk, (double)++steps, &learner);
            update_tokens(walk, (double)steps, &learner);
            if (walk->member->gate_rate > 0 && steps % GATE_PERIOD == 0)
                move_gates(walk, (double)steps, &learner);
        }
        for (int64_t entry = pass.rows; entry < problem->row_count; entry++) {
            forward(walk, listed_row(problem, member, entry), NULL);
            sums->validation += measure(walk, listed_row(problem, member, entry));
        }
    }
    free(learner.gradient);
    free(memory);
}

Outcome *reference_train(const Problem *problem, BpnPrecision precision)
{
    Outcome *outcome = new_outcome(problem);
    Walk walk = start_walk(problem, precision);

    for (int member = 0; member < problem->recipe.members; member++)
        train_member(&walk, member, outcome);
    end_walk(&walk);
    return outcome;
}
