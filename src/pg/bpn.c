/* The small helpers of bpn.h. */
#include "pg/bpn.h"

#include <dlfcn.h>

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/tuplestore.h"
#include "utils/varlena.h"

#define MOST_EDITS 3
#define LEAST_CONTAINED_BYTES 5

void bpn_raise(const BpnError *error)
{
    static const int sqlstates[BPN_ERROR_CODES] = {
        [BPN_OK] = ERRCODE_INTERNAL_ERROR,
        [BPN_ERR_OPTION] = ERRCODE_INVALID_PARAMETER_VALUE,
        [BPN_ERR_DATA] = ERRCODE_DATA_EXCEPTION,
        [BPN_ERR_DIVERGED] = ERRCODE_FLOATING_POINT_EXCEPTION,
        [BPN_ERR_MEMORY] = ERRCODE_OUT_OF_MEMORY,
        [BPN_ERR_LIMIT] = ERRCODE_PROGRAM_LIMIT_EXCEEDED,
        [BPN_ERR_DAMAGED] = ERRCODE_INVALID_BINARY_REPRESENTATION,
        [BPN_ERR_NEWER] = ERRCODE_FEATURE_NOT_SUPPORTED,
        [BPN_ERR_NO_DEVICE] = ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        [BPN_ERR_DEVICE_FAULT] = ERRCODE_SYSTEM_ERROR,
        [BPN_ERR_SYSTEM] = ERRCODE_IO_ERROR,
        [BPN_ERR_PROTOCOL] = ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        [BPN_ERR_CANCELLED] = ERRCODE_SYSTEM_ERROR,
        [BPN_ERR_UNSUPPORTED] = ERRCODE_FEATURE_NOT_SUPPORTED,
    };

    ereport(ERROR, errcode(sqlstates[error->code]), errmsg("%s", error->message),
            error->hint[0] ? errhint("%s", error->hint) : 0);
}

void bpn_raise_out_of_memory(void)
{
    BpnError error;

    bpn_out_of_memory(&error);
    bpn_raise(&error);
}

static void *allocate_in_context(void *context, size_t bytes)
{
    return MemoryContextAllocExtended(context, bytes,
                                      MCXT_ALLOC_HUGE | MCXT_ALLOC_NO_OOM | MCXT_ALLOC_ZERO);
}

const char *bpn_library_path(void)
{
    Dl_info library;

    if (!dladdr((const void *)bpn_library_path, &library))
        elog(ERROR, "could not find the file of bpn's library");
    return library.dli_fname;
}

BpnArena bpn_context_arena(MemoryContext context)
{
    return (BpnArena){.allocate = allocate_in_context, .owner = context};
}

/* The bytes of an SQL_ASCII database mean nothing in particular, so they pass as they are. */
static bool needs_conversion(const char *string, int length)
{
    if (GetDatabaseEncoding() == PG_UTF8 || GetDatabaseEncoding() == PG_SQL_ASCII)
        return false;
    for (int i = 0; i < length; i++)
        if (IS_HIGHBIT_SET(string[i]))
            return true;
    return false;
}

const char *bpn_to_utf8(const char *string, int *length)
{
    if (!needs_conversion(string, *length))
        return string;
    string = pg_server_to_any(string, *length, PG_UTF8);
    *length = (int)strlen(string);
    return string;
}

char *bpn_string_to_utf8(const char *string)
{
    int length = (int)strlen(string);

    return pstrdup(bpn_to_utf8(string, &length));
}

/* This also validates, which matters because a model's bytes are untrusted. */
char *bpn_from_utf8(const char *string)
{
    return pg_any_to_server(string, (int)strlen(string),
                            GetDatabaseEncoding() == PG_SQL_ASCII ? PG_SQL_ASCII : PG_UTF8);
}

Datum bpn_argument(FunctionCallInfo fcinfo, int number, const char *name)
{
    if (PG_ARGISNULL(number))
        BPN_ERROR(ERRCODE_NULL_VALUE_NOT_ALLOWED,
                  "Pass a value; a subquery that finds no row gives NULL.",
                  "argument \"%s\" must not be NULL", name);
    return PG_GETARG_DATUM(number);
}

char *bpn_text_argument(FunctionCallInfo fcinfo, int number, const char *name)
{
    return TextDatumGetCString(bpn_argument(fcinfo, number, name));
}

void bpn_begin_rows(FunctionCallInfo fcinfo)
{
    ReturnSetInfo *set = (ReturnSetInfo *)fcinfo->resultinfo;
    TupleDesc columns;

    if (!set || !IsA(set, ReturnSetInfo) || !(set->allowedModes & SFRM_Materialize) ||
        get_call_result_type(fcinfo, NULL, &columns) != TYPEFUNC_COMPOSITE)
        BPN_ERROR(ERRCODE_FEATURE_NOT_SUPPORTED, "Call the function in FROM.",
                  "set-valued function called in context that cannot accept a set");

    MemoryContext before = MemoryContextSwitchTo(set->econtext->ecxt_per_query_memory);

    set->returnMode = SFRM_Materialize;
    set->setDesc = CreateTupleDescCopy(columns);
    set->setResult =
        tuplestore_begin_heap(set->allowedModes & SFRM_Materialize_Random, false, work_mem);
    MemoryContextSwitchTo(before);
}

void bpn_return_row(FunctionCallInfo fcinfo, Datum *values, bool *nulls)
{
    ReturnSetInfo *set = (ReturnSetInfo *)fcinfo->resultinfo;
    bool no_nulls[16] = {0};

    tuplestore_putvalues(set->setResult, set->setDesc, values, nulls ? nulls : no_nulls);
}

Datum bpn_real_array(const void *reals, bool fp64, Oid element, int dimensions, int *lengths)
{
    int64 count = ArrayGetNItems(dimensions, lengths);
    bool doubles = element == FLOAT8OID;
    Size size = ARR_OVERHEAD_NONULLS(dimensions) + count * bpn_real_size(doubles);
    ArrayType *array = palloc0(size);

    SET_VARSIZE(array, size);
    array->ndim = dimensions;
    array->elemtype = element;
    for (int d = 0; d < dimensions; d++) {
        ARR_DIMS(array)[d] = lengths[d];
        ARR_LBOUND(array)[d] = 1;
    }
    for (int64 i = 0; i < count; i++)
        bpn_set_real(ARR_DATA_PTR(array), doubles, i, bpn_get_real(reals, fp64, i));
    return PointerGetDatum(array);
}

char *bpn_fold_case(const char *string)
{
    return str_tolower(string, strlen(string), DEFAULT_COLLATION_OID);
}

/* In edits. A name within a longer word, as in "max_epochs", is near but comes last. */
static int distance_between(const char *word, const char *name, int most)
{
    int length = (int)strlen(name);
    int edits =
        varstr_levenshtein_less_equal(word, (int)strlen(word), name, length, 1, 1, 1, most, true);

    if (edits <= most)
        return edits;
    return length >= LEAST_CONTAINED_BYTES && strstr(word, name) ? most + 1 : INT_MAX;
}

const char *bpn_nearest(const char *word, const char *const *candidates, int count)
{
    char *folded = bpn_fold_case(word);
    int most = (int)bpn_clamp((pg_mbstrlen(folded) - 1) / 2, 0, MOST_EDITS);
    const char *nearest = NULL;
    int least = INT_MAX;

    for (int c = 0; c < count; c++) {
        int distance = distance_between(folded, bpn_fold_case(candidates[c]), most);

        if (distance < least) {
            least = distance;
            nearest = candidates[c];
        }
    }
    return nearest;
}

int bpn_find_attribute(TupleDesc columns, const char *name, const char *source)
{
    int found = -1;

    for (int a = 0; a < columns->natts; a++) {
        Form_pg_attribute attribute = TupleDescAttr(columns, a);

        if (attribute->attisdropped || strcmp(NameStr(attribute->attname), name) != 0)
            continue;
        if (found >= 0)
            BPN_ERROR(ERRCODE_AMBIGUOUS_COLUMN, "Rename one of them with AS.",
                      "%s has more than one column named \"%s\"", source, name);
        found = a;
    }
    return found;
}

static int compare_downwards(const void *left, const void *right, void *values)
{
    double a = ((double *)values)[*(const int *)left];
    double b = ((double *)values)[*(const int *)right];

    return a != b ? (a < b) - (a > b) : *(const int *)left - *(const int *)right;
}

int *bpn_rank_downwards(const double *values, int count)
{
    int *order = palloc(count * sizeof(int));

    for (int i = 0; i < count; i++)
        order[i] = i;
    qsort_arg(order, count, sizeof(int), compare_downwards, (void *)values);
    return order;
}

void bpn_refuse_option(BpnOption option, const char *problem, const char *hint)
{
    BPN_ERROR(ERRCODE_INVALID_PARAMETER_VALUE, hint, "option \"%s\" %s",
              bpn_option_table[option].key, problem);
}
