/* A tag is known by its spelling, which is the same in an array, a literal and JSON. */
#include "pg/types/bag_text.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "tsearch/ts_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"

/* Only an SQL_ASCII database can hold such bytes. */
static void replace_stray_bytes(char *bytes, int length)
{
    for (int at = 0; (at += pg_encoding_verifymbstr(PG_UTF8, bytes + at, length - at)) < length;)
        bytes[at] = '?';
}

BpnText bpn_language_text(const BpnScalar *scalar)
{
    BpnText text = {scalar->text, scalar->length};

    if (text.length > BPN_MAX_TEXT_BYTES)
        text.length = pg_encoding_mbcliplen(PG_UTF8, text.bytes, text.length, BPN_MAX_TEXT_BYTES);
    if (GetDatabaseEncoding() == PG_SQL_ASCII) {
        char *copy = pnstrdup(text.bytes, text.length);

        replace_stray_bytes(copy, text.length);
        text.bytes = copy;
    }
    return text;
}

bool bpn_is_tags_by_type(const BpnReader *reader)
{
    Oid element = get_element_type(reader->base);
    BpnType type = OidIsValid(element) ? bpn_reader(element, "").type : BPN_TYPE_OTHER;

    return reader->base == TSVECTOROID || bpn_type_is(type, BPN_FAMILY_TEXT) ||
           type == BPN_TYPE_UUID;
}

typedef struct Tags {
    const char *column;
    StringInfoData text;
    int count;
} Tags;

static Tags start_tags(const char *column)
{
    Tags tags = {.column = column};

    initStringInfo(&tags.text);
    return tags;
}

/* The tag is UTF-8. */
static void add_tag(Tags *tags, const char *tag, int length)
{
    if (++tags->count > BPN_MAX_BAG_TOKENS || length >= BPN_MAX_TEXT_BYTES - tags->text.len)
        BPN_ERROR(ERRCODE_PROGRAM_LIMIT_EXCEEDED,
                  "Keep only the tags that matter, or give them as one text, which is cut instead.",
                  "column \"%s\" has a value with more than %d tags, or %d bytes of them",
                  tags->column, BPN_MAX_BAG_TOKENS, BPN_MAX_TEXT_BYTES);
    appendBinaryStringInfo(&tags->text, tag, length);
    if (GetDatabaseEncoding() == PG_SQL_ASCII)
        replace_stray_bytes(tags->text.data + tags->text.len - length, length);
    appendStringInfoChar(&tags->text, '\0');
}

static void add_local_tag(Tags *tags, const char *tag, int length)
{
    tag = bpn_to_utf8(tag, &length);
    add_tag(tags, tag, length);
}

static void add_string(Tags *tags, const char *tag)
{
    add_local_tag(tags, tag, (int)strlen(tag));
}

static void add_lexemes(Tags *tags, TSVector vector)
{
    for (const WordEntry *entry = ARRPTR(vector); entry < ARRPTR(vector) + vector->size; entry++)
        add_local_tag(tags, STRPTR(vector) + entry->pos, entry->len);
}

static void add_elements(Tags *tags, ArrayType *array)
{
    BpnReader reader = bpn_reader(ARR_ELEMTYPE(array), tags->column);
    ArrayIterator iterator = array_create_iterator(array, 0, NULL);
    Datum element;
    bool null;

    while (array_iterate(iterator, &element, &null)) {
        BpnScalar scalar = null ? (BpnScalar){.missing = true} : bpn_read_scalar(&reader, element);

        if (scalar.missing)
            continue;
        if (scalar.text)
            add_tag(tags, scalar.text, scalar.length);
        else if (reader.base == NUMERICOID)
            add_string(tags, numeric_normalize(DatumGetNumeric(element)));
        else
            add_string(tags, bpn_spell_label(&reader, element, &scalar));
    }
}

BpnText bpn_read_tags(const BpnReader *reader, Datum value)
{
    Tags tags = start_tags(reader->column);

    if (reader->base == TSVECTOROID)
        add_lexemes(&tags, DatumGetTSVector(value));
    else
        add_elements(&tags, DatumGetArrayTypeP(value));
    return (BpnText){tags.text.data, tags.text.len};
}

static void name_column(void *name)
{
    errcontext("reading the tags of column \"%s\"", (const char *)name);
}

BpnText bpn_parse_tags(const BpnColumn *column, const char *literal, const char *name)
{
    ErrorContextCallback context = {error_context_stack, name_column, (void *)name};
    bool array = column->type == BPN_TYPE_ARRAY;

    error_context_stack = &context;
    Datum value = OidInputFunctionCall(array ? F_ARRAY_IN : F_TSVECTORIN, (char *)literal,
                                       array ? TEXTOID : TSVECTOROID, -1);

    error_context_stack = context.previous;
    return bpn_read_tags(&(BpnReader){.base = array ? TEXTARRAYOID : TSVECTOROID, .column = name},
                         value);
}

/* An object counts as a tag by its text. */
static void add_json(Tags *tags, JsonbValue *value)
{
    check_stack_depth();
    if (bpn_json_is_array(value))
        for (int i = 0; i < bpn_json_length(value); i++)
            add_json(tags, bpn_json_element(value, i));
    else if (value->type == jbvNumeric)
        add_string(tags, numeric_normalize(value->val.numeric));
    else if (value->type != jbvNull)
        add_string(tags, bpn_json_text(value));
}

bool bpn_path_tags(JsonbValue *value, const char *name, BpnText *text)
{
    if (!value || bpn_json_is_object(value))
        return false;

    Tags tags = start_tags(name);

    add_json(&tags, value);
    *text = (BpnText){tags.text.data, tags.text.len};
    return true;
}

BpnText bpn_json_tags(const BpnColumn *column, JsonbValue *value, const char *name)
{
    Tags tags = start_tags(name);

    if (value->type == jbvString)
        return bpn_parse_tags(column, bpn_json_text(value), name);
    if (!bpn_json_is_array(value))
        BPN_ERROR(ERRCODE_DATATYPE_MISMATCH, "Give them as an array, as in [\"red\", \"new\"].",
                  "column \"%s\" holds tags, and cannot read the JSON %s", name,
                  bpn_json_is_object(value) ? "object" : bpn_json_text(value));
    add_json(&tags, value);
    return (BpnText){tags.text.data, tags.text.len};
}
