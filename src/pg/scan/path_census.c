/*
 * Each pair of a path and a kind of value is counted as a category, so documents whose keys never
 * repeat cannot use up the memory. A category's key is the path's keys, each ended by a zero byte,
 * and then an Ending.
 */
#include "pg/scan/path_census.h"

#include "miscadmin.h"

typedef struct Ending {
    int32 leaf;
    int32 length; /* of an array of numbers */
} Ending;

static Ending ending_of_array(const JsonbValue *array)
{
    JsonbIterator *iterator = JsonbIteratorInit(array->val.binary.data);
    bool numbers = true;
    bool strings = true;
    JsonbValue element;

    for (JsonbIteratorToken token;
         (token = JsonbIteratorNext(&iterator, &element, true)) != WJB_DONE;)
        if (token == WJB_ELEM && element.type != jbvNull) {
            numbers &= element.type == jbvNumeric;
            strings &= element.type == jbvString;
        }
    if (numbers)
        return (Ending){BPN_LEAF_NUMBERS, bpn_json_length(array)};
    return (Ending){strings ? BPN_LEAF_STRINGS : BPN_LEAF_OTHER_ARRAY, 0};
}

static void count_leaf(BpnTally *tally, StringInfo path, const JsonbValue *value)
{
    Ending ending = {value->type == jbvNumeric  ? BPN_LEAF_NUMBER
                     : value->type == jbvBool   ? BPN_LEAF_BOOLEAN
                     : value->type == jbvString ? BPN_LEAF_STRING
                                                : BPN_LEAF_TOO_DEEP,
                     0};

    if (bpn_json_is_array(value))
        ending = ending_of_array(value);
    appendBinaryStringInfo(path, (const char *)&ending, sizeof ending);
    bpn_note_order(tally, bpn_tally_key(tally, (BpnKey){path->data, path->len}));
}

static void count_value(BpnTally *tally, StringInfo path, int depth, const JsonbValue *value)
{
    if (value->type == jbvNull || (value->type == jbvBinary && bpn_json_length(value) == 0))
        return;
    if (!bpn_json_is_object(value) || depth == BPN_MAX_DEPTH) {
        count_leaf(tally, path, value);
        return;
    }

    JsonbIterator *iterator = JsonbIteratorInit(value->val.binary.data);
    int start = path->len;
    JsonbValue item;

    for (JsonbIteratorToken token;
         (token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE;) {
        CHECK_FOR_INTERRUPTS();
        if (token == WJB_VALUE)
            count_value(tally, path, depth + 1, &item);
        if (token != WJB_KEY)
            continue;

        int length = item.val.string.len;
        const char *key = bpn_to_utf8(item.val.string.val, &length);

        path->len = start;
        appendBinaryStringInfo(path, key, length);
        appendStringInfoChar(path, '\0');
    }
}

void bpn_tally_paths(BpnTally *tally, Jsonb *document)
{
    StringInfoData path;

    initStringInfo(&path);
    count_value(tally, &path, 0, bpn_json_root(document));
}

static void add_rows(BpnDictionary *census, const BpnTallied *leaf, uint32 rows)
{
    BpnKey key = bpn_tallied_key(leaf);
    BpnCategory *category = bpn_find_hashed_category(census, key, leaf->hash);

    (category ? category : bpn_add_hashed_category(census, key, leaf->hash, ""))->count += rows;
}

/* As in codes.c, the order matters only if the census may get full. */
void bpn_count_paths(BpnDictionary *census, BpnPackedTally *tally)
{
    Size bytes = census->bytes;

    for (BpnTallied *leaf = NULL; (leaf = bpn_next_tallied(tally, leaf));)
        if (!bpn_find_hashed_category(census, bpn_tallied_key(leaf), leaf->hash))
            bytes += bpn_category_bytes(leaf->length, 0);
    if (bytes > census->budget)
        for (int32 i = 0; i < tally->order_length; i++)
            add_rows(census, bpn_tallied_at(tally, bpn_packed_order(tally)[i]), 1);
    else
        for (BpnTallied *leaf = NULL; (leaf = bpn_next_tallied(tally, leaf));)
            add_rows(census, leaf, leaf->count);
}

static int path_bytes(const BpnCategory *category)
{
    return category->key.length - (int)sizeof(Ending);
}

static int compare_paths(const void *left, const void *right)
{
    const BpnCategory *a = *(BpnCategory *const *)left;
    const BpnCategory *b = *(BpnCategory *const *)right;
    int order = memcmp(a->key.bytes, b->key.bytes, Min(path_bytes(a), path_bytes(b)));

    return order ? order : path_bytes(a) - path_bytes(b);
}

static BpnPath *create_path(const BpnCategory *category)
{
    BpnPath *path = palloc0(sizeof(BpnPath));

    path->keys = palloc(BPN_MAX_DEPTH * sizeof(char *));
    for (const char *key = category->key.bytes; key < category->key.bytes + path_bytes(category);
         key += strlen(key) + 1)
        path->keys[path->depth++] = pstrdup(key);
    return path;
}

List *bpn_list_paths(const BpnDictionary *census)
{
    int count = bpn_dictionary_size(census);
    BpnCategory **categories = bpn_list_categories(census, BPN_BY_CODE);
    List *paths = NIL;

    qsort(categories, count, sizeof(BpnCategory *), compare_paths);
    for (int c = 0; c < count; c++) {
        Ending ending;

        if (c == 0 || compare_paths(&categories[c - 1], &categories[c]) != 0)
            paths = lappend(paths, create_path(categories[c]));

        BpnPath *path = llast(paths);

        memcpy(&ending, categories[c]->key.bytes + path_bytes(categories[c]), sizeof ending);
        path->rows += categories[c]->count;
        path->leaf_rows[ending.leaf] += categories[c]->count;
        if (ending.leaf == BPN_LEAF_NUMBERS)
            path->length = path->length ? -1 : ending.length;
    }
    return paths;
}
