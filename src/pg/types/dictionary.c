/*
 * A hash table of categories. One with a budget forgets its rarer half when it is full, so a column
 * of unique values cannot use up the memory while its common values keep their counts.
 */
#include "pg/types/dictionary.h"

#include "utils/memutils.h"

#include "model/encoder.h"
#include "pg/types/literals.h"
#include "pg/types/loose_keys.h"

#define AMBIGUOUS PG_UINT32_MAX

#define SH_PREFIX categories
#define SH_ELEMENT_TYPE BpnCategory
#define SH_KEY_TYPE BpnKey
#define SH_KEY key
#define SH_HASH_KEY(table, key) bpn_hash_key(key)
#define SH_EQUAL(table, a, b)                                                                      \
    ((a).length == (b).length && memcmp((a).bytes, (b).bytes, (a).length) == 0)
#define SH_STORE_HASH
#define SH_GET_HASH(table, category) ((category)->hash)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

static void start_table(BpnDictionary *dictionary, MemoryContext parent, int room)
{
    dictionary->context =
        AllocSetContextCreate(parent, "bpn categories", ALLOCSET_START_SMALL_SIZES);
    dictionary->table = categories_create(dictionary->context, Max(room, 16), NULL);
    dictionary->bytes = 0;
}

BpnDictionary *bpn_create_dictionary(Size budget)
{
    BpnDictionary *dictionary = palloc0(sizeof(BpnDictionary));

    dictionary->budget = budget;
    start_table(dictionary, CurrentMemoryContext, 0);
    return dictionary;
}

/* The entry's label is that of the category, by which it is then found. */
static void add_loose_key(BpnDictionary *loose, BpnKey key, const char *label)
{
    BpnCategory *taken = key.bytes ? bpn_find_category(loose, key) : NULL;

    if (taken)
        taken->code = AMBIGUOUS;
    else if (key.bytes)
        bpn_add_category(loose, key, label);
}

static BpnDictionary *loose_dictionary_of(const BpnColumn *column)
{
    BpnDictionary *loose = bpn_create_dictionary(0);
    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "bpn loose keys", ALLOCSET_SMALL_SIZES);
    MemoryContext before = MemoryContextSwitchTo(scratch);

    for (int l = 0; l < column->label_count; l++) {
        const char *label = column->labels[l];

        add_loose_key(loose, bpn_folded_key(label, (int)strlen(label)), label);
        add_loose_key(loose, bpn_number_key(label, (int)strlen(label)), label);
        add_loose_key(loose, bpn_boolean_key(label, (int)strlen(label)), label);
        MemoryContextReset(scratch);
    }
    MemoryContextSwitchTo(before);
    MemoryContextDelete(scratch);
    return loose;
}

BpnDictionary *bpn_dictionary_of(const BpnColumn *column, const char *name)
{
    BpnDictionary *dictionary = bpn_create_dictionary(0);

    for (int l = 0; l < column->label_count; l++) {
        BpnScalar scalar = bpn_label_scalar(column->type, column->labels[l], name);
        BpnKey key = bpn_scalar_key(&scalar, column->type);

        if (!bpn_find_category(dictionary, key))
            bpn_add_category(dictionary, key, column->labels[l]);
        dictionary->next_code = (uint32)l + 1;
    }
    if (column->reading != BPN_READ_EXACTLY)
        dictionary->loose = loose_dictionary_of(column);
    return dictionary;
}

int bpn_dictionary_size(const BpnDictionary *dictionary)
{
    return (int)dictionary->table->members;
}

BpnCategory *bpn_find_category(const BpnDictionary *dictionary, BpnKey key)
{
    return categories_lookup(dictionary->table, key);
}

BpnCategory *bpn_find_hashed_category(const BpnDictionary *dictionary, BpnKey key, uint32 hash)
{
    return categories_lookup_hash(dictionary->table, key, hash);
}

BpnCategory *bpn_match_category(const BpnDictionary *dictionary, BpnScalar *scalar, BpnType type)
{
    BpnCategory *category = bpn_find_category(dictionary, bpn_scalar_key(scalar, type));

    if (category || !dictionary->loose)
        return category;

    BpnKey key = scalar->json_number ? bpn_number_key(scalar->text, scalar->length) : (BpnKey){0};

    if (!key.bytes)
        key = bpn_folded_key(scalar->text, scalar->length);
    category = key.bytes ? bpn_find_category(dictionary->loose, key) : NULL;
    if (!category && scalar->json_boolean)
        category =
            bpn_find_category(dictionary->loose, bpn_boolean_key(scalar->text, scalar->length));
    if (!category || category->code == AMBIGUOUS)
        return NULL;

    BpnScalar label = bpn_label_scalar(type, category->label, NULL);

    return bpn_find_category(dictionary, bpn_scalar_key(&label, type));
}

static BpnCategory *store(BpnDictionary *dictionary, const BpnCategory *contents)
{
    Size label_size = strlen(contents->label) + 1;
    char *bytes = MemoryContextAlloc(dictionary->context, contents->key.length + label_size);
    bool found;

    memcpy(bytes, contents->key.bytes, contents->key.length);
    BpnCategory *category = categories_insert_hash(
        dictionary->table, (BpnKey){bytes, contents->key.length}, contents->hash, &found);

    category->label = memcpy(bytes + contents->key.length, contents->label, label_size);
    category->code = contents->code;
    category->count = contents->count;
    category->spelling = contents->spelling;
    memcpy(category->order, contents->order, sizeof category->order);
    dictionary->bytes += bpn_category_bytes(contents->key.length, label_size - 1);
    return category;
}

/* A forgotten category that comes back gets a new code, so its earlier rows count as rare. */
static void forget_rare_categories(BpnDictionary *dictionary)
{
    MemoryContext old = dictionary->context;
    int count = bpn_dictionary_size(dictionary);
    BpnCategory **categories = bpn_list_categories(dictionary, BPN_BY_FREQUENCY);

    start_table(dictionary, MemoryContextGetParent(old), count);
    for (int c = 0; c < count && dictionary->bytes < dictionary->budget / 2; c++)
        store(dictionary, categories[c]);
    pfree(categories);
    MemoryContextDelete(old);
}

void bpn_forget_spellings(BpnDictionary *dictionary, int spellings)
{
    MemoryContext old = dictionary->context;
    int count = bpn_dictionary_size(dictionary);
    BpnCategory **categories = bpn_list_categories(dictionary, BPN_BY_CODE);

    start_table(dictionary, MemoryContextGetParent(old), 0);
    for (int c = 0; c < count; c++)
        if (!bpn_spelt_as(categories[c]->spelling, spellings))
            store(dictionary, categories[c]);
    pfree(categories);
    MemoryContextDelete(old);
}

/*
 * Among n values that are drawn from N, about n * n / 2N come twice. So the repeats so far tell
 * ids, which are worth keeping, from values that are nearly all different. Numbers need no labels.
 */
static bool holds_ids(const BpnDictionary *dictionary)
{
    double count = bpn_dictionary_size(dictionary);
    double repeats = 0;
    categories_iterator iterator;

    categories_start_iterate(dictionary->table, &iterator);
    for (const BpnCategory *category;
         (category = categories_iterate(dictionary->table, &iterator));)
        repeats += category->count > 1 && category->key.length <= BPN_LONGEST_ID &&
                   (category->spelling == BPN_SPELT_WORD || category->spelling == BPN_SPELT_CODE);
    return 2 * repeats * BPN_MAX_IDS >= count * count;
}

static void make_room(BpnDictionary *dictionary)
{
    Size more = dictionary->reserve ? Min(*dictionary->reserve, dictionary->budget) : 0;

    if (more == 0 || !holds_ids(dictionary)) {
        forget_rare_categories(dictionary);
        return;
    }
    *dictionary->reserve -= more;
    dictionary->budget += more;
}

BpnCategory *bpn_add_category(BpnDictionary *dictionary, BpnKey key, const char *label)
{
    return bpn_add_hashed_category(dictionary, key, bpn_hash_key(key), label);
}

BpnCategory *bpn_add_hashed_category(BpnDictionary *dictionary, BpnKey key, uint32 hash,
                                     const char *label)
{
    if (dictionary->budget && dictionary->bytes > dictionary->budget)
        make_room(dictionary);
    return store(dictionary, &(BpnCategory){.key = key,
                                            .hash = hash,
                                            .code = dictionary->next_code++,
                                            .label = (char *)label});
}

static int compare_values(const void *left, const void *right)
{
    const BpnCategory *a = *(BpnCategory *const *)left;
    const BpnCategory *b = *(BpnCategory *const *)right;

    for (int part = 0; part < 2; part++)
        if (a->order[part] != b->order[part])
            return a->order[part] < b->order[part] ? -1 : 1;
    return strcmp(a->label, b->label);
}

/* A column of unique values is sorted again and again, so the comparisons follow no pointers. */
typedef struct Ranked {
    uint64 rank;
    BpnCategory *category;
} Ranked;

#define ST_SORT sort_ranked
#define ST_ELEMENT_TYPE Ranked
#define ST_COMPARE(a, b) (((a)->rank > (b)->rank) - ((a)->rank < (b)->rank))
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

void bpn_sort_categories(BpnCategory **categories, int count, BpnCategoryOrder order)
{
    if (order == BPN_BY_VALUE) {
        qsort(categories, count, sizeof(BpnCategory *), compare_values);
        return;
    }

    Ranked *ranked = palloc(count * sizeof(Ranked));

    for (int c = 0; c < count; c++) {
        uint32 rows = order == BPN_BY_FREQUENCY ? Min(categories[c]->count, PG_UINT32_MAX) : 0;

        ranked[c] = (Ranked){(uint64)~rows << 32 | categories[c]->code, categories[c]};
    }
    sort_ranked(ranked, count);
    for (int c = 0; c < count; c++)
        categories[c] = ranked[c].category;
    pfree(ranked);
}

BpnCategory **bpn_list_categories(const BpnDictionary *dictionary, BpnCategoryOrder order)
{
    int count = bpn_dictionary_size(dictionary);
    BpnCategory **categories = palloc(count * sizeof(BpnCategory *));
    categories_iterator iterator;

    categories_start_iterate(dictionary->table, &iterator);
    for (int c = 0; c < count; c++)
        categories[c] = categories_iterate(dictionary->table, &iterator);
    bpn_sort_categories(categories, count, order);
    return categories;
}

int bpn_find_class(const BpnLoadedColumn *target, const char *spelling)
{
    const BpnColumn *column = target->column;
    BpnScalar scalar = bpn_parse_scalar(column->type, spelling, target->name);
    BpnCategory *category =
        bpn_find_category(target->dictionary, bpn_scalar_key(&scalar, column->type));
    StringInfoData hint;

    if (category)
        return (int)category->code;
    initStringInfo(&hint);
    for (int c = 0; c < Min(column->label_count, 10); c++)
        appendStringInfo(&hint, "%s\"%s\"", c ? ", " : "The classes are ",
                         bpn_from_utf8(column->labels[c]));
    appendStringInfoString(&hint, column->label_count > 10 ? " and more." : ".");
    BPN_ERROR(ERRCODE_INVALID_PARAMETER_VALUE, hint.data, "\"%s\" is not a class of \"%s\"",
              spelling, target->name);
}
