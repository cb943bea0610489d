/*
 * Parses the options by their table, makes a candidate for each combination of a search, and
 * refuses options that conflict or could have no effect.
 */
#include "pg/train/options.h"

#include "miscadmin.h"
#include "utils/formatting.h"

#include "pg/train/initial_weights.h"
#include "pg/types/literals.h"

static BpnOption find_option(const char *key)
{
    const char *keys[BPN_OPTIONS];

    for (int o = 0; o < BPN_OPTIONS; o++) {
        keys[o] = bpn_option_table[o].key;
        if (strcmp(keys[o], key) == 0)
            return o;
    }

    const char *nearest = bpn_nearest(key, keys, BPN_OPTIONS);

    BPN_ERROR(ERRCODE_INVALID_PARAMETER_VALUE,
              nearest ? psprintf("Did you mean \"%s\"?", nearest)
                      : "Leave it out. The manual's page on options lists them all.",
              "unknown option \"%s\"", key);
}

bool bpn_is_word(const JsonbValue *value, const char *word)
{
    return value->type == jbvString && (size_t)value->val.string.len == strlen(word) &&
           pg_strncasecmp(value->val.string.val, word, value->val.string.len) == 0;
}

double bpn_option_number(JsonbValue *value)
{
    if (value->type == jbvNumeric)
        return bpn_numeric_to_double(value->val.numeric);
    return value->type == jbvString && bpn_looks_like_number(bpn_json_text(value))
               ? strtod(bpn_json_text(value), NULL)
               : NAN;
}

/* An object whose keys are words of ours, with those in lower case. */
static JsonbValue *fold_keys(const JsonbValue *object)
{
    List *keys = bpn_json_keys(object);
    List *seen = NIL;
    BpnJson json = {0};
    ListCell *cell;

    bpn_json_begin_object(&json, NULL);
    foreach (cell, keys) {
        char *key = asc_tolower(lfirst(cell), strlen(lfirst(cell)));

        CHECK_FOR_INTERRUPTS();
        if (list_member(seen, makeString(key)))
            BPN_ERROR(ERRCODE_INVALID_PARAMETER_VALUE,
                      "Keys are read in any case, so leave out one of the two.",
                      "the options have the key \"%s\" twice", key);
        seen = lappend(seen, makeString(key));
        bpn_json_value(&json, key, bpn_json_member(object, lfirst(cell)));
    }
    return bpn_json_root(bpn_json_finish(&json));
}

static char *allowed_values(const BpnOptionInfo *info)
{
    StringInfoData text;

    initStringInfo(&text);
    switch (info->kind) {
    case BPN_KIND_CHOICE:
        for (int c = 0; c <= info->high; c++)
            if (info->choice(c))
                appendStringInfo(&text, "%s\"%s\"", text.len ? ", " : "Give one of ",
                                 info->choice(c));
        return psprintf("%s.", text.data);
    case BPN_KIND_BOOLEAN:
        return "Give true or false.";
    case BPN_KIND_LAYERS:
        return psprintf("Give a list of up to %d layers, each a width from 1 to %d, {\"units\": n, "
                        "\"activation\": a} or {\"window\": r, \"activation\": a}.",
                        BPN_MAX_LAYERS - 1, BPN_MAX_WIDTH);
    case BPN_KIND_TEXT:
        return "Give a string.";
    case BPN_KIND_NAMES:
        return "Give a list of column names.";
    case BPN_KIND_JSON:
        return "Give a JSON value.";
    case BPN_KIND_NUMBER:
    case BPN_KIND_INTEGER:
        appendStringInfo(&text, "Give %s %s %.16g",
                         info->kind == BPN_KIND_INTEGER ? "an integer" : "a number",
                         info->flags & BPN_ABOVE_LOW ? "above" : "from", info->low);
        if (info->high < 1e30)
            appendStringInfo(&text, " to %s%.16g", info->flags & BPN_BELOW_HIGH ? "below " : "",
                             info->high);
        return psprintf("%s%s.", text.data, info->flags & BPN_OR_ALL ? ", or \"all\"" : "");
    }
    pg_unreachable();
}

__attribute__((noreturn)) static void refuse_value(BpnOption option, JsonbValue *value)
{
    const char *quote = value->type == jbvString ? "\"" : "";

    bpn_refuse_option(option, psprintf("cannot take %s%s%s", quote, bpn_json_text(value), quote),
                      allowed_values(&bpn_option_table[option]));
}

static double parse_scalar(BpnOption option, JsonbValue *value)
{
    const BpnOptionInfo *info = &bpn_option_table[option];
    double number = NAN;

    if (info->kind == BPN_KIND_CHOICE) {
        for (int c = 0; c <= info->high; c++)
            number = info->choice(c) && bpn_is_word(value, info->choice(c)) ? c : number;
    } else if (info->kind == BPN_KIND_BOOLEAN) {
        number = value->type == jbvBool        ? (double)value->val.boolean
                 : bpn_is_word(value, "true")  ? 1
                 : bpn_is_word(value, "false") ? 0
                                               : NAN;
    } else {
        number = bpn_is_word(value, "all") ? INFINITY : bpn_option_number(value);
    }
    if (!bpn_option_allows(info, number))
        refuse_value(option, value);
    return number;
}

static BpnHiddenLayer parse_layer(JsonbValue *layer)
{
    bool object = bpn_json_is_object(layer);

    layer = object ? fold_keys(layer) : layer;

    JsonbValue *window = object ? bpn_json_member(layer, "window") : NULL;
    JsonbValue *activation = object ? bpn_json_member(layer, "activation") : NULL;
    JsonbValue *size = window ? window : object ? bpn_json_member(layer, "units") : layer;
    double number = size ? bpn_option_number(size) : NAN;

    if (number < 1 || number > BPN_MAX_WIDTH || number != floor(number) ||
        (object && bpn_json_length(layer) != 1 + (activation != NULL)))
        refuse_value(BPN_OPT_HIDDEN, layer);
    return (BpnHiddenLayer){window ? 0 : (int32)number, window ? (int32)number : 0,
                            activation ? (int32)parse_scalar(BPN_OPT_ACTIVATION, activation)
                                       : BPN_SAME_ACTIVATION};
}

static void parse_value(BpnOption option, JsonbValue *value, BpnOptions *options)
{
    BpnOptionKind kind = bpn_option_table[option].kind;
    bool list = kind == BPN_KIND_LAYERS || kind == BPN_KIND_NAMES;

    if ((list && !bpn_json_is_array(value)) || (kind == BPN_KIND_TEXT && value->type != jbvString))
        refuse_value(option, value);
    if (kind == BPN_KIND_LAYERS && bpn_json_length(value) >= BPN_MAX_LAYERS)
        bpn_refuse_option(option, psprintf("has %d layers", bpn_json_length(value)),
                          allowed_values(&bpn_option_table[option]));
    for (int i = 0; list && i < bpn_json_length(value); i++) {
        if (kind == BPN_KIND_LAYERS)
            options->layers[i] = parse_layer(bpn_json_element(value, i));
        else if (bpn_json_element(value, i)->type != jbvString)
            refuse_value(option, value);
    }
    bpn_set_option(options, option,
                   kind == BPN_KIND_LAYERS      ? bpn_json_length(value)
                   : bpn_option_is_json(option) ? 1
                                                : parse_scalar(option, value));
}

/* The words that the manual's table of options shows for "not set". */
static bool means_unset(BpnOption option, const JsonbValue *value)
{
    if (option == BPN_OPT_MAX_SECONDS || option == BPN_OPT_CLASS_WEIGHT ||
        option == BPN_OPT_THRESHOLD)
        return bpn_is_word(value, "none");
    if (option == BPN_OPT_ACTIVATION || option == BPN_OPT_L2 || option == BPN_OPT_INITIAL_WEIGHTS)
        return bpn_is_word(value, "auto");
    return option != BPN_OPT_DEVICE && !bpn_option_is_json(option) &&
           isnan(bpn_option_table[option].presets[BPN_PRESET_DEFAULT]) &&
           bpn_is_word(value, "auto");
}

static void set_option(BpnOption option, JsonbValue *value, BpnOptions *options)
{
    if (means_unset(option, value))
        bpn_set_option(options, option, bpn_option_table[option].presets[BPN_PRESET_DEFAULT]);
    else
        parse_value(option, value, options);
}

static BpnPreset parse_preset(JsonbValue *name)
{
    return name && name->type != jbvNull ? (BpnPreset)parse_scalar(BPN_OPT_PRESET, name)
                                         : BPN_PRESET_DEFAULT;
}

/* Multiplies the candidates by one key's values. */
static void add_search_key(BpnGivenOptions *given, BpnOption option, JsonbValue *values)
{
    int before = given->candidate_count;

    if (!(bpn_option_table[option].flags & BPN_SEARCHABLE))
        bpn_refuse_option(option, "cannot be searched",
                          "Train a model for each value, and compare them with bpn_evaluate.");
    if (given->json[option])
        bpn_refuse_option(option, "is both given and searched", "Leave out one of the two.");
    if (!bpn_json_is_array(values) || bpn_json_length(values) == 0)
        bpn_refuse_option(
            BPN_OPT_SEARCH,
            psprintf("needs a list of values for \"%s\"", bpn_option_table[option].key),
            "Write it as {\"learning_rate\": [0.001, 0.01]}.");
    if (bpn_json_length(values) > BPN_MAX_CANDIDATES / before)
        bpn_refuse_option(BPN_OPT_SEARCH,
                          psprintf("has more than %d combinations", BPN_MAX_CANDIDATES),
                          "Search fewer values.");
    given->searched[option] = true;
    given->candidate_count *= bpn_json_length(values);
    given->candidates = repalloc(given->candidates, given->candidate_count * sizeof(BpnOptions));
    for (int c = given->candidate_count - 1; c >= 0; c--) {
        given->candidates[c] = given->candidates[c % before];
        set_option(option, bpn_json_element(values, c / before), &given->candidates[c]);
        if (bpn_get_option(&given->candidates[c], BPN_OPT_EPOCHS) == 0)
            bpn_refuse_option(BPN_OPT_EPOCHS, "cannot be 0 in a search",
                              "A candidate must train to be judged.");
    }
}

static void expand_search(BpnGivenOptions *given)
{
    JsonbValue *search = given->json[BPN_OPT_SEARCH];
    ListCell *cell;

    if (!bpn_json_is_object(search) || bpn_json_length(search) == 0)
        bpn_refuse_option(BPN_OPT_SEARCH, "must be an object of lists",
                          "Write it as {\"learning_rate\": [0.001, 0.01]}.");
    search = fold_keys(search);

    List *keys = bpn_json_keys(search);

    foreach (cell, keys)
        add_search_key(given, find_option(lfirst(cell)), bpn_json_member(search, lfirst(cell)));
}

/* Why an option could not change the model, or NULL if it can. */
static const char *why_idle(const BpnOptions *options, BpnOption option)
{
    if (option == BPN_OPT_ACTIVATION && !bpn_option_applies(options, option))
        return "no hidden layer takes it";
    if (option == BPN_OPT_EXPOSURE_COLUMN && !bpn_option_applies(options, option))
        return "the loss is neither \"poisson\" nor \"tweedie\"";
    /* A warm start may yet bring the loss. */
    if (option == BPN_OPT_TWEEDIE_POWER)
        return bpn_option_applies(options, option) ||
                       (bpn_option_is_set(options, BPN_OPT_WARM_START) &&
                        !bpn_option_is_set(options, BPN_OPT_LOSS))
                   ? NULL
                   : "the loss is not \"tweedie\"";
    /* The classic value of each of the rest is the one that asks for nothing. */
    if (bpn_get_option(options, option) == bpn_option_table[option].presets[BPN_PRESET_CLASSIC])
        return NULL;
    if (option == BPN_OPT_DROPOUT && bpn_get_option(options, BPN_OPT_HIDDEN) == 0)
        return "there is no hidden layer";
    if (!bpn_option_applies(options, option))
        return psprintf("the optimizer \"%s\" has no such setting",
                        bpn_option_choice(options, BPN_OPT_OPTIMIZER));
    return NULL;
}

static void refuse_idle_options(const BpnGivenOptions *given)
{
    for (int o = 0; o < BPN_OPTIONS; o++) {
        const char *reason = NULL;

        if (!given->json[o] && !given->searched[o])
            continue;
        if (given->json[BPN_OPT_WARM_START] && bpn_option_table[o].flags & BPN_FIXES_SHAPE)
            bpn_refuse_option(o, "cannot go with \"warm_start\", whose model decides it",
                              "Leave out one of the two.");
        for (int c = 0; c < given->candidate_count && (c == 0 || reason); c++)
            reason = why_idle(&given->candidates[c], o);
        if (reason)
            bpn_refuse_option(o, psprintf("would have no effect: %s", reason), "Leave it out.");
    }
    if (given->json[BPN_OPT_VALIDATION_QUERY] && given->candidates->validation > 0)
        bpn_refuse_option(BPN_OPT_VALIDATION, "cannot go with \"validation_query\"",
                          "Leave out one of the two.");
}

static void check_loss(const BpnOptions *options)
{
    if (!bpn_option_is_set(options, BPN_OPT_OUTPUT_ACTIVATION) ||
        !bpn_option_is_set(options, BPN_OPT_LOSS))
        return;
    if (bpn_loss_traits[options->loss].has_log_link && options->output_activation != BPN_LINEAR)
        bpn_refuse_option(BPN_OPT_LOSS,
                          psprintf("cannot be \"%s\" where \"output_activation\" is \"%s\"",
                                   bpn_option_choice(options, BPN_OPT_LOSS),
                                   bpn_option_choice(options, BPN_OPT_OUTPUT_ACTIVATION)),
                          "Set \"output_activation\" to \"linear\".");
    if (bpn_loss_traits[options->loss].needs_probabilities
            ? !bpn_activation_traits[options->output_activation].gives_probabilities
            : options->output_activation == BPN_SOFTMAX)
        bpn_refuse_option(
            BPN_OPT_LOSS,
            psprintf("cannot be \"%s\" where \"output_activation\" is \"%s\"",
                     bpn_option_choice(options, BPN_OPT_LOSS),
                     bpn_option_choice(options, BPN_OPT_OUTPUT_ACTIVATION)),
            "Softmax goes only with cross_entropy, and that only with softmax or sigmoid.");
}

/* The weights between hidden layers are known before the rows are, and may be too many already. */
static void check_size(const BpnOptions *options)
{
    int64 most = BPN_MAX_WEIGHT_BYTES / sizeof(float);
    int64 parameters = 0;

    for (int l = 1; l < options->hidden; l++)
        parameters += (int64)options->layers[l - 1].units * options->layers[l].units;
    parameters *= Max(options->ensemble, 1);
    if (parameters > most)
        BPN_ERROR(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "Lower \"hidden\" or \"ensemble\".",
                  "the model would have over " INT64_FORMAT
                  " parameters, but the model format allows " INT64_FORMAT,
                  parameters, most);
}

/* The weights say what the hidden layers are, unless the option does. */
static void take_initial_weights(BpnGivenOptions *given)
{
    BpnOptions *options = given->candidates;

    given->initial_layers = bpn_parse_initial_weights(given->json[BPN_OPT_INITIAL_WEIGHTS],
                                                      &given->initial_layer_count);
    bpn_option_default(options, BPN_OPT_ENSEMBLE, 1);
    if (given->json[BPN_OPT_HIDDEN])
        return;
    bpn_set_option(options, BPN_OPT_HIDDEN, given->initial_layer_count - 1);
    for (int l = 0; l < given->initial_layer_count - 1; l++)
        options->layers[l] =
            (BpnHiddenLayer){given->initial_layers[l].units, 0, BPN_SAME_ACTIVATION};
}

/* Someone who describes the network or its training gets just that. Otherwise the device decides.
 */
static void settle_effort(BpnGivenOptions *given)
{
    static const BpnOption rivals[] = {BPN_OPT_SEARCH, BPN_OPT_WARM_START, BPN_OPT_INITIAL_WEIGHTS};

    for (size_t r = 0; r < lengthof(rivals); r++)
        if (given->candidates->effort == BPN_EFFORT_THOROUGH && given->json[rivals[r]])
            bpn_refuse_option(
                BPN_OPT_EFFORT,
                psprintf("cannot be \"thorough\" with \"%s\"", bpn_option_table[rivals[r]].key),
                "Leave out one of the two.");
    for (int o = 0; o < BPN_OPTIONS; o++)
        for (int c = 0; c < given->candidate_count; c++)
            if (given->json[o] && !(bpn_option_table[o].flags & BPN_ANY_EFFORT))
                bpn_option_default(&given->candidates[c], BPN_OPT_EFFORT, BPN_EFFORT_FAST);
}

static BpnGoal parse_goal(JsonbValue *value)
{
    bool single = bpn_json_is_object(value) && bpn_json_length(value) == 1;
    JsonbValue *precision = single ? bpn_json_member(fold_keys(value), "precision") : NULL;
    JsonbValue *recall = single ? bpn_json_member(fold_keys(value), "recall") : NULL;
    BpnGoal goal = {BPN_GOAL_THRESHOLD, bpn_option_number(value)};

    if (bpn_is_word(value, "f1"))
        return (BpnGoal){BPN_GOAL_F1, 0};
    if (precision || recall)
        goal = (BpnGoal){precision ? BPN_GOAL_PRECISION : BPN_GOAL_RECALL,
                         bpn_option_number(precision ? precision : recall)};
    if (!(goal.level <= 1 && (single ? goal.level > 0 : goal.level >= 0)))
        bpn_refuse_option(BPN_OPT_THRESHOLD, psprintf("cannot take %s", bpn_json_text(value)),
                          "Give a probability, \"f1\", or {\"precision\": p} or {\"recall\": r} "
                          "with a share above 0 and up to 1.");
    return goal;
}

JsonbValue *bpn_fold_options(Jsonb *options)
{
    JsonbValue *object = bpn_json_root(options);

    if (!bpn_json_is_object(object))
        BPN_ERROR(ERRCODE_INVALID_PARAMETER_VALUE, "Write them as '{\"epochs\": 10}'.",
                  "options must be a JSON object");
    return fold_keys(object);
}

BpnGivenOptions bpn_parse_options(Jsonb *options)
{
    JsonbValue *object = bpn_fold_options(options);
    BpnGivenOptions given = {.candidate_count = 1, .candidates = palloc(sizeof(BpnOptions))};
    ListCell *cell;

    *given.candidates = bpn_preset_options(parse_preset(bpn_json_member(object, "preset")));

    List *keys = bpn_json_keys(object);

    foreach (cell, keys) {
        BpnOption option = find_option(lfirst(cell));
        JsonbValue *value = bpn_json_member(object, lfirst(cell));

        if (value->type == jbvNull)
            continue;
        set_option(option, value, given.candidates);
        given.json[option] = means_unset(option, value) ? NULL : value;
    }
    if (given.json[BPN_OPT_INITIAL_WEIGHTS])
        take_initial_weights(&given);
    if (given.json[BPN_OPT_SEARCH])
        expand_search(&given);
    if (given.json[BPN_OPT_THRESHOLD])
        given.goal = parse_goal(given.json[BPN_OPT_THRESHOLD]);
    refuse_idle_options(&given);
    settle_effort(&given);
    for (int c = 0; c < given.candidate_count; c++)
        check_size(&given.candidates[c]);
    if (!given.json[BPN_OPT_WARM_START])
        check_loss(given.candidates);
    return given;
}

char *bpn_text_option(const BpnGivenOptions *given, BpnOption option)
{
    return given->json[option] ? bpn_json_text(given->json[option]) : NULL;
}

static BpnEncoding encoding_of(const BpnEncoder *encoder)
{
    for (int s = 0; s < encoder->slot_count; s++)
        if (encoder->slots[s].transform == BPN_SQUASHED)
            return BPN_ENCODING_AUTO;
    return encoder->rejects_missing ? BPN_ENCODING_NONE : BPN_ENCODING_STANDARD;
}

void bpn_adopt_shape(BpnGivenOptions *given, const BpnPredictor *predictor)
{
    const BpnNetwork *network = &predictor->network;

    for (BpnOptions *options = given->candidates;
         options < given->candidates + given->candidate_count; options++) {
        bpn_set_option(options, BPN_OPT_HIDDEN, network->layer_count - 1);
        bpn_set_option(options, BPN_OPT_ACTIVATION,
                       network->layer_count > 1 ? network->layers[0].activation : BPN_LINEAR);
        for (int l = 0; l < network->layer_count - 1; l++) {
            BpnLayer layer = network->layers[l];

            options->layers[l] = (BpnHiddenLayer){layer.window ? 0 : layer.units, layer.window,
                                                  layer.activation == network->layers[0].activation
                                                      ? BPN_SAME_ACTIVATION
                                                      : (int32)layer.activation};
        }
        bpn_set_option(options, BPN_OPT_OUTPUT_ACTIVATION, bpn_output_layer(network)->activation);
        bpn_set_option(options, BPN_OPT_QUANTILES, network->levels > 0);
        bpn_set_option(options, BPN_OPT_ENSEMBLE, predictor->member_count);
        bpn_set_option(options, BPN_OPT_ENCODING, encoding_of(&predictor->encoder));
        if (!given->json[BPN_OPT_LOSS])
            bpn_set_option(options, BPN_OPT_LOSS, network->loss);
        if (!given->json[BPN_OPT_TWEEDIE_POWER] && network->loss == BPN_TWEEDIE)
            bpn_set_option(options, BPN_OPT_TWEEDIE_POWER, network->power);
        if (bpn_loss_traits[options->loss].has_log_link !=
            bpn_loss_traits[network->loss].has_log_link)
            bpn_refuse_option(BPN_OPT_LOSS,
                              psprintf("cannot be \"%s\" in a \"warm_start\" from \"%s\"",
                                       bpn_option_choice(options, BPN_OPT_LOSS),
                                       bpn_loss_traits[network->loss].name),
                              "Only one of the two has a log link, so train from the beginning.");
        if (predictor->fp64)
            bpn_option_default(options, BPN_OPT_PRECISION, BPN_FP64);
    }
    refuse_idle_options(given);
    check_loss(given->candidates);
}

void bpn_settle_output(BpnGivenOptions *given, BpnHeadKind head)
{
    const BpnOptions *first = given->candidates;
    bool entropy = bpn_loss_traits[first->loss].needs_probabilities;
    BpnActivation activation = BPN_LINEAR;

    switch (head) {
    case BPN_HEAD_AMOUNTS:
        break;
    case BPN_HEAD_VALUES:
        activation = entropy ? BPN_SIGMOID : BPN_LINEAR;
        break;
    case BPN_HEAD_CLASSES:
        activation = entropy || !bpn_option_is_set(first, BPN_OPT_LOSS) ? BPN_SOFTMAX : BPN_SIGMOID;
        break;
    }
    for (int c = 0; c < given->candidate_count; c++)
        bpn_option_default(&given->candidates[c], BPN_OPT_OUTPUT_ACTIVATION, activation);
    check_loss(first);
}
