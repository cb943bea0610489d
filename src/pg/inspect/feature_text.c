/* Spells a feature's value for bpn_explain, from the raw row or else from the call's arguments. */
#include "pg/inspect/feature_text.h"

#include <float.h>

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "executor/executor.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "pg/predict/object.h"
#include "pg/types/documents.h"

static char *number_text(double number, bool may_be_real)
{
    return may_be_real && fabs(number) <= FLT_MAX && (float)number == number
               ? float_to_shortest_decimal((float)number)
               : double_to_shortest_decimal(number);
}

static char *instant_text(BpnType type, double seconds)
{
    const int utc = 0;
    double since_2000 = seconds - (double)(POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY;
    double days = floor(since_2000 / SECS_PER_DAY);
    double microseconds = rint(since_2000 * USECS_PER_SEC);

    /* A date may stand for a timestamp, and its range is the wider. */
    if ((type == BPN_TYPE_DATE && days * SECS_PER_DAY == since_2000) ||
        microseconds >= (double)END_TIMESTAMP)
        return JsonEncodeDateTime(NULL, DateADTGetDatum((DateADT)days), DATEOID, NULL);
    return JsonEncodeDateTime(NULL, TimestampGetDatum((Timestamp)microseconds),
                              type == BPN_TYPE_TIMESTAMPTZ ? TIMESTAMPTZOID : TIMESTAMPOID, &utc);
}

static char *array_text(const double *values, int length)
{
    StringInfoData text;
    bool any = false;

    initStringInfo(&text);
    for (int v = 0; v < length; v++) {
        any |= !isnan(values[v]);
        appendStringInfo(&text, "%c%s", v ? ',' : '{',
                         isnan(values[v]) ? "NULL" : number_text(values[v], true));
    }
    appendStringInfoChar(&text, '}');
    return any ? text.data : NULL;
}

static char *scalar_text(BpnType type, double value)
{
    if (isnan(value))
        return NULL;
    if (type == BPN_TYPE_BOOLEAN && (value == 0 || value == 1))
        return pstrdup(value != 0 ? "true" : "false");
    if (type == BPN_TYPE_INTERVAL)
        return psprintf("%s seconds", number_text(value, false));
    if (type == BPN_TYPE_TIME)
        return JsonEncodeDateTime(NULL, TimeADTGetDatum((TimeADT)rint(value * USECS_PER_SEC)),
                                  TIMEOID, NULL);
    return bpn_type_is(type, BPN_FAMILY_INSTANT) ? instant_text(type, value)
                                                 : number_text(value, type == BPN_TYPE_REAL);
}

static char *path_text(const BpnColumn *column, JsonbValue *root)
{
    JsonbValue *value = bpn_value_at_path(column, root);

    return value ? bpn_json_text(value) : NULL;
}

static char *datum_text(const BpnModel *model, Oid type, Datum value,
                        const BpnLoadedColumn *feature)
{
    if (type == UNKNOWNOID && !feature->column->in_json)
        return DatumGetCString(value);

    BpnReader reader = bpn_model_reader(type, feature->name, model->extra_money_decimals);

    if (feature->column->in_json && (type == UNKNOWNOID || bpn_reads_json(&reader)))
        return path_text(feature->column, bpn_json_root(bpn_unpack_document(reader.base, value)));

    BpnScalar scalar = bpn_read_scalar(&reader, value);

    return scalar.missing ? NULL : bpn_from_utf8(bpn_spell_label(&reader, value, &scalar));
}

static char *attribute_text(const BpnModel *model, HeapTupleHeader row,
                            const BpnLoadedColumn *feature)
{
    TupleDesc columns =
        lookup_rowtype_tupdesc_copy(HeapTupleHeaderGetTypeId(row), HeapTupleHeaderGetTypMod(row));

    for (int a = 0; a < columns->natts; a++) {
        Form_pg_attribute attribute = TupleDescAttr(columns, a);
        bool null;

        if (attribute->attisdropped || strcmp(NameStr(attribute->attname), feature->name) != 0)
            continue;

        Datum value = GetAttributeByNum(row, attribute->attnum, &null);

        return null ? NULL : datum_text(model, attribute->atttypid, value, feature);
    }
    return NULL;
}

static char *member_text(const BpnModel *model, Jsonb *jsonb, const BpnLoadedColumn *feature)
{
    JsonbValue *root = bpn_json_root(jsonb);

    return path_text(feature->column, bpn_is_lone_document(model, root)
                                          ? root
                                          : bpn_json_member(root, feature->name));
}

/* Where one array stands for the numeric columns, the others take the other arguments in turn. */
static int argument_of(FunctionCallInfo fcinfo, const BpnModel *model, int feature)
{
    int others_before = -1;

    if (PG_NARGS() - 1 == model->source_count)
        return 1 + model->features[feature].source;
    if (bpn_is_given_as_numbers(&model->features[feature]))
        return -1;
    for (int f = 0; f <= feature; f++)
        others_before +=
            bpn_starts_source(model, f) && !bpn_is_given_as_numbers(&model->features[f]);
    for (int a = 1; a < PG_NARGS(); a++)
        if (bpn_reader(get_fn_expr_argtype(fcinfo->flinfo, a), "").type != BPN_TYPE_ARRAY &&
            others_before-- == 0)
            return a;
    return -1;
}

static bool starts_as_object(const char *literal)
{
    char colon;

    return sscanf(literal, " { \"%*[^:]%c", &colon) == 1;
}

/* What the caller wrote. */
static char *given_text(FunctionCallInfo fcinfo, const BpnLoadedModel *loaded, int feature)
{
    const BpnLoadedColumn *column = &loaded->features[feature];
    Oid type = getBaseType(get_fn_expr_argtype(fcinfo->flinfo, 1));
    Datum first = PG_GETARG_DATUM(1);

    if (PG_NARGS() == 2 && !PG_ARGISNULL(1)) {
        if (type_is_rowtype(type))
            return attribute_text(&loaded->model, DatumGetHeapTupleHeader(first), column);
        if (type == JSONBOID || type == JSONOID ||
            (type == UNKNOWNOID && starts_as_object(DatumGetCString(first))))
            return member_text(&loaded->model, bpn_unpack_document(type, first), column);
    }

    int argument = argument_of(fcinfo, &loaded->model, feature);

    if (argument < 0 || PG_ARGISNULL(argument))
        return NULL;
    return datum_text(&loaded->model, get_fn_expr_argtype(fcinfo->flinfo, argument),
                      PG_GETARG_DATUM(argument), column);
}

char *bpn_feature_text(FunctionCallInfo fcinfo, const BpnLoadedModel *loaded, int feature,
                       const double *raw)
{
    const BpnColumn *column = &loaded->model.features[feature];
    const double *values = raw + column->first_value;

    /* The raw row may lack a column that was left out, and has no name for a rare category. */
    if (column->categorical ? !column->used || *values == column->label_count
                            : !column->used && (column->length == 0 || isnan(*values)))
        return given_text(fcinfo, loaded, feature);
    if (column->reading == BPN_READ_PARSED && isnan(*values))
        return given_text(fcinfo, loaded, feature);
    if (column->categorical)
        return isnan(*values) ? NULL : bpn_from_utf8(column->labels[(int)*values]);
    return column->type == BPN_TYPE_ARRAY ? array_text(values, column->length)
                                          : scalar_text(column->type, *values);
}
