/*
 * Features come as values in order, as a row, or as a JSON object.
 *
 * Matching names and checking types is slow, so it is done once for a model and a layout of row.
 * The result is a Source for each feature: where its value is, and how to read it. Each row then
 * only follows the sources. They are made again if the model's header or the row's type changes, as
 * either can within a statement. object.c reads a JSON object.
 */
#include "pg/predict/features.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "pg/predict/object.h"
#include "pg/types/bag_text.h"
#include "pg/types/documents.h"
#include "pg/types/literals.h"

typedef enum Form {
    FORM_VALUES,
    FORM_ROW,
    FORM_COLUMNS, /* a row, taken apart into an argument for each column */
    FORM_JSONB,
    FORM_JSON
} Form;

/* Where a feature's value comes from. */
typedef struct Source {
    int position; /* of its argument or attribute; -1 if it needs none */
    bool literal;
    bool in_array;  /* that argument stands for all the numeric columns */
    Oid plain_type; /* set if the value is one number, which goes to `first_value` as it is */
    int first_value;
    BpnReader reader;
} Source;

struct BpnFeatures {
    Form form;
    int count;
    Oid *types;
    TupleDesc columns; /* for FORM_COLUMNS */

    /* Made for one model and one layout of row. */
    MemoryContext context;
    uint8 header[BPN_HEADER_SIZE];
    bool mapped;
    Oid row_type;
    int32 row_typmod;
    uint64 row_version;
    TupleDesc row_columns;
    Datum *row_values;
    bool *row_nulls;
    Source *sources;
    int array_length;
    double *array;
    BpnRawRow row;
    int text_count;
    BpnLastDocument document;
};

static BpnFeatures *create_features(int count, MemoryContext context)
{
    BpnFeatures *features = MemoryContextAllocZero(context, sizeof(BpnFeatures));

    features->count = count;
    features->context = AllocSetContextCreate(context, "bpn features", ALLOCSET_START_SMALL_SIZES);
    return features;
}

BpnFeatures *bpn_plan_columns(TupleDesc columns, MemoryContext context)
{
    BpnFeatures *features = create_features(columns->natts, context);

    features->form = FORM_COLUMNS;
    features->columns = columns;
    return features;
}

BpnFeatures *bpn_plan_features(FmgrInfo *flinfo, int first, int count, MemoryContext context)
{
    BpnFeatures *features = create_features(count, context);

    features->types = MemoryContextAlloc(context, count * sizeof(Oid));
    for (int a = 0; a < count; a++)
        features->types[a] = get_fn_expr_argtype(flinfo, first + a);
    if (count == 1) {
        Oid type = getBaseType(features->types[0]);

        features->form = type == JSONBOID        ? FORM_JSONB
                         : type == JSONOID       ? FORM_JSON
                         : type_is_rowtype(type) ? FORM_ROW
                                                 : FORM_VALUES;
    }
    return features;
}

static void start_mapping(BpnFeatures *features, const BpnLoadedModel *loaded)
{
    const BpnEncoder *encoder = &loaded->model.predictor.encoder;

    features->mapped = false;
    features->text_count = 0;
    MemoryContextReset(features->context);
    memcpy(features->header, loaded->header, BPN_HEADER_SIZE);
    features->sources =
        MemoryContextAllocZero(features->context, loaded->model.feature_count * sizeof(Source));
    features->row.values = MemoryContextAllocZero(features->context, bpn_raw_bytes(encoder));
    features->row.texts = bpn_raw_texts(encoder, features->row.values);
    features->text_count = encoder->bags.count;
    for (int v = 0; v < encoder->value_count; v++)
        features->row.values[v] = NAN;
}

static bool is_mapped(const BpnFeatures *features, const BpnLoadedModel *loaded)
{
    return features->mapped && memcmp(features->header, loaded->header, BPN_HEADER_SIZE) == 0;
}

static void map_source(BpnFeatures *features, const BpnLoadedModel *loaded, int feature,
                       int position, Oid type)
{
    const BpnLoadedColumn *column = &loaded->features[feature];
    Source *source = &features->sources[feature];

    source->position = column->column->used ? position : -1;
    source->literal = type == UNKNOWNOID;
    source->reader.base = type;
    if (source->position < 0 || source->literal)
        return;
    /* The name is copied, since the model may be evicted and loaded again. */
    source->reader = bpn_model_reader(type, MemoryContextStrdup(features->context, column->name),
                                      loaded->model.extra_money_decimals);
    if (!bpn_check_reader(&source->reader, column->column))
        source->position = -1;
    source->plain_type = column->column->categorical ? InvalidOid : source->reader.base;
    source->first_value = column->column->first_value;
}

static List *column_names(TupleDesc columns)
{
    List *names = NIL;

    for (int a = 0; a < columns->natts; a++)
        if (!TupleDescAttr(columns, a)->attisdropped)
            names = lappend(names, NameStr(TupleDescAttr(columns, a)->attname));
    return names;
}

static void map_columns(BpnFeatures *features, const BpnLoadedModel *loaded, TupleDesc columns)
{
    bool any = false;

    for (int f = 0; f < loaded->model.feature_count; f++) {
        const char *name = loaded->features[f].name;
        int position =
            loaded->model.features[f].used ? bpn_find_attribute(columns, name, "the row") : -1;

        if (position < 0 && bpn_is_required(&loaded->model.features[f]))
            BPN_ERROR(ERRCODE_UNDEFINED_COLUMN,
                      bpn_hint_at_spelling(
                          loaded, name, column_names(columns),
                          "A row is matched by its columns' names, and ROW(...) has none. "
                          "Pass a row of a table or subquery, or the values in order."),
                      "the row has no column \"%s\", which the model needs", name);
        if (position < 0 && loaded->model.features[f].used)
            bpn_advise_on_capitals(&features->row, &loaded->features[f], column_names(columns));
        map_source(features, loaded, f, position,
                   position < 0 ? InvalidOid : TupleDescAttr(columns, position)->atttypid);
        any |= position >= 0;
    }
    if (!any)
        bpn_advise_on_no_features(&features->row, loaded);
    features->mapped = true;
}

static void map_row(BpnFeatures *features, const BpnLoadedModel *loaded, Oid type, int32 typmod)
{
    start_mapping(features, loaded);

    MemoryContext before = MemoryContextSwitchTo(features->context);
    TupleDesc columns = lookup_rowtype_tupdesc_copy(type, typmod);

    features->row_columns = columns;
    features->row_values = palloc(columns->natts * sizeof(Datum));
    features->row_nulls = palloc(columns->natts * sizeof(bool));
    MemoryContextSwitchTo(before);
    map_columns(features, loaded, columns);
}

static bool is_column_of_tags(const BpnColumn *column)
{
    return column->bag == BPN_BAG_OF_TAGS && !column->in_json;
}

/* Tags may be arrays of numbers too, so beside them it can only be where the first number would. */
static int place_of_numbers(const BpnModel *model)
{
    bool has_tags = false;
    int place = -1;

    for (int f = model->feature_count - 1; f >= 0; f--) {
        has_tags |= is_column_of_tags(&model->features[f]);
        place = bpn_is_given_as_numbers(&model->features[f]) ? model->features[f].source : place;
    }
    return has_tags ? place : -1;
}

/* The argument that stands for all the numeric columns, or -1 if each has its own. */
static int find_standing_array(const BpnFeatures *features, const BpnModel *model)
{
    int others = 0;
    int array = -1;

    for (int f = 0; f < model->feature_count; f++)
        others += bpn_starts_source(model, f) && !bpn_is_given_as_numbers(&model->features[f]);
    for (int a = 0; a < features->count && features->count == others + 1; a++)
        if (bpn_reader(features->types[a], "").type == BPN_TYPE_ARRAY ||
            (features->count == 1 && features->types[a] == UNKNOWNOID && model->source_count > 1))
            array = a;

    int place = array < 0 ? -1 : place_of_numbers(model);

    if (place >= 0 && features->count < model->source_count)
        array = bpn_reader(features->types[place], "").type == BPN_TYPE_ARRAY ? place : -1;
    for (int f = 0; features->count == model->source_count && f < model->feature_count; f++)
        if (model->features[f].source == array && model->features[f].type == BPN_TYPE_ARRAY)
            return -1;
    return array;
}

__attribute__((noreturn)) static void refuse_count(const BpnLoadedModel *loaded, int count)
{
    BPN_ERROR(
        ERRCODE_INVALID_PARAMETER_VALUE,
        psprintf("Pass a row, a jsonb object, or these in order: %s.", bpn_feature_list(loaded)),
        "the model takes %d features, but was given %d", loaded->model.source_count, count);
}

static void map_values(BpnFeatures *features, const BpnLoadedModel *loaded)
{
    const BpnModel *model = &loaded->model;
    int array = find_standing_array(features, model);
    int argument = -1;

    start_mapping(features, loaded);
    if (array < 0 && features->count != model->source_count)
        refuse_count(loaded, features->count);
    features->array_length = 0;
    for (int f = 0; f < model->feature_count; f++) {
        if (array >= 0 && bpn_is_given_as_numbers(&model->features[f])) {
            features->sources[f] =
                (Source){.position = array,
                         .literal = features->types[array] == UNKNOWNOID,
                         .in_array = true,
                         .reader = bpn_model_reader(features->types[array], "features",
                                                    model->extra_money_decimals)};
            features->array_length += model->features[f].length;
            continue;
        }
        if (bpn_starts_source(model, f))
            argument += argument + 1 == array ? 2 : 1;
        map_source(features, loaded, f, argument, features->types[argument]);
    }
    features->array =
        MemoryContextAlloc(features->context, features->array_length * sizeof(double));
    features->mapped = true;
}

static void read_any_source(BpnFeatures *features, const Source *source,
                            const BpnLoadedColumn *loaded, Datum value, bool null)
{
    const BpnColumn *column = loaded->column;
    double *values = features->row.values + column->first_value;

    if (null)
        bpn_fill_missing(values, column->length);
    else if (column->in_json)
        bpn_read_path(&features->row, loaded,
                      bpn_document_root(&features->document, source->reader.base, value));
    else if (column->bag == BPN_BAG_OF_TAGS)
        *values = bpn_tags_value(&features->row, column,
                                 source->literal
                                     ? bpn_parse_tags(column, DatumGetCString(value), loaded->name)
                                     : bpn_read_tags(&source->reader, value));
    else if (source->literal && bpn_holds_array(column))
        bpn_parse_array(DatumGetCString(value), loaded->name, column->length, values);
    else if (source->literal)
        *values = bpn_scalar_value(
            &features->row, loaded,
            bpn_parse_scalar(bpn_written_type(column), DatumGetCString(value), loaded->name));
    else if (column->categorical || column->reading == BPN_READ_PARSED)
        *values = bpn_scalar_value(&features->row, loaded, bpn_read_scalar(&source->reader, value));
    else if (column->type == BPN_TYPE_ARRAY)
        bpn_read_array(&source->reader, value, column->length, true, values);
    else
        *values = bpn_read_number(&source->reader, value);
}

/* Most features are finite numbers of three types. Reading those in line keeps up with a scan. */
static pg_attribute_always_inline void read_source(BpnFeatures *features, const Source *source,
                                                   const BpnLoadedColumn *loaded, Datum value,
                                                   bool null, double *raw)
{
    double number = null                              ? NAN
                    : source->plain_type == FLOAT4OID ? DatumGetFloat4(value)
                    : source->plain_type == FLOAT8OID ? DatumGetFloat8(value)
                    : source->plain_type == INT4OID   ? (double)DatumGetInt32(value)
                                                      : NAN;

    if (likely(isfinite(number)))
        raw[source->first_value] = number;
    else
        read_any_source(features, source, loaded, value, null);
}

static void read_row(BpnFeatures *features, const BpnLoadedModel *loaded, Datum row)
{
    HeapTupleHeader header = DatumGetHeapTupleHeader(row);
    HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
    Oid type = HeapTupleHeaderGetTypeId(header);
    int32 typmod = HeapTupleHeaderGetTypMod(header);
    /* ALTER TABLE changes a row's layout and keeps its type. */
    uint64 version = assign_record_type_identifier(type, typmod);

    if (!is_mapped(features, loaded) || type != features->row_type ||
        typmod != features->row_typmod || version != features->row_version) {
        map_row(features, loaded, type, typmod);
        features->row_type = type;
        features->row_typmod = typmod;
        features->row_version = version;
    }
    heap_deform_tuple(&tuple, features->row_columns, features->row_values, features->row_nulls);
    for (int f = 0; f < loaded->model.feature_count; f++) {
        const Source *source = &features->sources[f];

        if (source->position >= 0)
            read_source(features, source, &loaded->features[f],
                        features->row_values[source->position],
                        features->row_nulls[source->position], features->row.values);
    }
}

static void read_standing_array(BpnFeatures *features, const Source *source, NullableDatum argument)
{
    if (argument.isnull)
        bpn_fill_missing(features->array, features->array_length);
    else if (source->literal)
        bpn_parse_array(DatumGetCString(argument.value), "features", features->array_length,
                        features->array);
    else
        bpn_read_array(&source->reader, argument.value, features->array_length, true,
                       features->array);
}

static void read_values(BpnFeatures *features, const BpnLoadedModel *loaded,
                        const NullableDatum *arguments)
{
    const double *element = features->array;
    const Source *sources = features->sources;
    const BpnLoadedColumn *columns = loaded->features;
    int count = loaded->model.feature_count;
    double *raw = features->row.values;

    for (int f = 0; f < count; f++) {
        const Source *source = &sources[f];
        const BpnLoadedColumn *column = &columns[f];

        if (unlikely(source->position < 0))
            continue;
        if (likely(!source->in_array)) {
            read_source(features, source, column, arguments[source->position].value,
                        arguments[source->position].isnull, raw);
            continue;
        }
        if (element == features->array)
            read_standing_array(features, source, arguments[source->position]);
        for (int v = 0; v < column->column->length; v++, element++)
            raw[column->column->first_value + v] =
                bpn_scalar_value(&features->row, column,
                                 (BpnScalar){.missing = isnan(*element), .number = {*element}});
    }
}

/* An array's literal starts with a brace too, but a number follows. */
static bool is_object_literal(const char *literal)
{
    static const char spaces[] = " \t\r\n";

    literal += strspn(literal, spaces);
    if (*literal++ != '{')
        return false;
    literal += strspn(literal, spaces);
    return *literal == '}' || (*literal == '"' && strchr(literal, ':'));
}

static Jsonb *object_argument(const BpnFeatures *features, Datum value)
{
    if (features->form == FORM_JSONB || features->form == FORM_JSON)
        return bpn_unpack_document(features->form == FORM_JSON ? JSONOID : JSONBOID, value);
    if (features->count > 1 || features->types[0] != UNKNOWNOID ||
        !is_object_literal(DatumGetCString(value)))
        return NULL;
    return bpn_unpack_document(UNKNOWNOID, value);
}

/* For a model of one column of tags, '{}' is an empty set of them. */
static bool is_empty_tags(const BpnFeatures *features, const BpnModel *model, Datum value)
{
    return model->feature_count == 1 && is_column_of_tags(model->features) &&
           features->types[0] == UNKNOWNOID && strcmp(DatumGetCString(value), "{}") == 0;
}

static void refuse_missing_values(const BpnLoadedModel *loaded, const double *raw)
{
    for (int f = 0; f < loaded->model.feature_count; f++) {
        const BpnColumn *column = &loaded->model.features[f];

        if (column->used &&
            !bpn_all_finite(raw + column->first_value, column->length, sizeof(double)))
            bpn_refuse_missing(bpn_feature_title(column));
    }
}

/* Returns false for a NULL row or object. */
static bool read_arguments(BpnFeatures *features, const BpnLoadedModel *loaded,
                           const NullableDatum *arguments)
{
    /* A bare NULL could be any form. It is a missing value only for a model of one feature. */
    bool whole = features->form != FORM_VALUES ||
                 (features->count == 1 && features->types[0] == UNKNOWNOID &&
                  loaded->model.source_count > 1);

    if (whole && arguments[0].isnull)
        return false;

    Jsonb *object =
        arguments[0].isnull || is_empty_tags(features, &loaded->model, arguments[0].value)
            ? NULL
            : object_argument(features, arguments[0].value);

    if (object) {
        if (!is_mapped(features, loaded))
            start_mapping(features, loaded);
        features->mapped = features->form != FORM_VALUES;
        bpn_read_object(&features->row, loaded, object);
    } else if (features->form == FORM_ROW) {
        read_row(features, loaded, arguments[0].value);
    } else {
        if (!is_mapped(features, loaded))
            map_values(features, loaded);
        read_values(features, loaded, arguments);
    }
    return true;
}

const double *bpn_read_features(BpnFeatures *features, const BpnLoadedModel *loaded,
                                const NullableDatum *arguments)
{
    features->document = (BpnLastDocument){0};
    for (int t = 0; t < features->text_count; t++)
        features->row.texts[t] = (BpnText){0};
    if (features->form == FORM_COLUMNS) {
        if (!is_mapped(features, loaded)) {
            start_mapping(features, loaded);
            map_columns(features, loaded, features->columns);
        }
        read_values(features, loaded, arguments);
    } else if (!read_arguments(features, loaded, arguments)) {
        return NULL;
    }
    const BpnSlot *exposure = loaded->model.predictor.encoder.exposure;

    if (exposure && !(features->row.values[exposure->value] >= 0))
        bpn_check_exposure(bpn_feature_title(bpn_feature_at(&loaded->model, exposure->value)),
                           features->row.values[exposure->value]);
    if (loaded->model.predictor.encoder.rejects_missing)
        refuse_missing_values(loaded, features->row.values);
    return features->row.values;
}
