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

#define FIRST_ROOM 16
#define FEW_ROWS 256

/* It has the hash too, so that a search seldom fetches a category that it does not want. */
typedef struct BpnBucket {
    uint32 hash;
    uint32 number; /* of the category, from 1 */
} BpnBucket;

static MemoryContext create_key_context(MemoryContext parent)
{
    return AllocSetContextCreate(parent, "bpn categories", ALLOCSET_START_SMALL_SIZES);
}

BpnDictionary *bpn_create_dictionary(Size budget)
{
    BpnDictionary *dictionary = palloc(sizeof(BpnDictionary));

    *dictionary = (BpnDictionary){.keys = create_key_context(CurrentMemoryContext),
                                  .categories = palloc(FIRST_ROOM * sizeof(BpnCategory)),
                                  .room = FIRST_ROOM,
                                  .buckets = palloc0(2 * sizeof(BpnBucket) * FIRST_ROOM),
                                  .budget = budget};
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

static BpnBucket *bucket_at(const BpnDictionary *dictionary, uint32 at)
{
    return &dictionary->buckets[at & (2 * (uint32)dictionary->room - 1)];
}

BpnCategory *bpn_find_hashed_category(const BpnDictionary *dictionary, BpnKey key, uint32 hash)
{
    const BpnBucket *bucket;

    for (uint32 at = hash; (bucket = bucket_at(dictionary, at))->number; at++) {
        BpnCategory *category = &dictionary->categories[bucket->number - 1];

        if (bucket->hash == hash && bpn_same_key(category->key, key))
            return category;
    }
    return NULL;
}

BpnCategory *bpn_find_category(const BpnDictionary *dictionary, BpnKey key)
{
    return bpn_find_hashed_category(dictionary, key, bpn_hash_key(key));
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

static void fill_bucket(BpnDictionary *dictionary, int number)
{
    uint32 hash = dictionary->categories[number].hash;
    uint32 at = hash;

    while (bucket_at(dictionary, at)->number)
        at++;
    *bucket_at(dictionary, at) = (BpnBucket){hash, (uint32)number + 1};
}

static void fill_buckets(BpnDictionary *dictionary)
{
    memset(dictionary->buckets, 0, 2 * sizeof(BpnBucket) * dictionary->room);
    for (int c = 0; c < dictionary->count; c++)
        fill_bucket(dictionary, c);
}

/* Takes copies of its key and its label, which are often the same bytes. */
static BpnCategory *append(BpnDictionary *dictionary, BpnCategory category)
{
    BpnKey label = {category.label, (int)strlen(category.label)};
    Size label_start = bpn_same_key(category.key, label) ? 0 : category.key.length;
    char *bytes = MemoryContextAlloc(dictionary->keys, label_start + label.length + 1);

    category.key.bytes = memcpy(bytes, category.key.bytes, label_start);
    category.label = memcpy(bytes + label_start, label.bytes, label.length + 1);
    dictionary->bytes += bpn_category_bytes(category.key.length, label.length);
    dictionary->categories[dictionary->count] = category;
    return &dictionary->categories[dictionary->count++];
}

static void drop_forgotten(BpnDictionary *dictionary)
{
    MemoryContext old = dictionary->keys;
    int count = dictionary->count;

    dictionary->keys = create_key_context(MemoryContextGetParent(old));
    dictionary->count = 0;
    dictionary->bytes = 0;
    for (int c = 0; c < count; c++)
        if (!dictionary->categories[c].is_forgotten)
            append(dictionary, dictionary->categories[c]);
    fill_buckets(dictionary);
    MemoryContextDelete(old);
}

/* A forgotten category that comes back gets a new code, so its earlier rows count as rare. */
static void forget_rare_categories(BpnDictionary *dictionary)
{
    BpnCategory **categories = bpn_list_categories(dictionary, BPN_BY_FREQUENCY);
    Size bytes = 0;

    for (int c = 0; c < dictionary->count; c++) {
        BpnCategory *category = categories[c];

        category->is_forgotten = bytes >= dictionary->budget / 2;
        if (!category->is_forgotten)
            bytes += bpn_category_bytes(category->key.length, strlen(category->label));
    }
    pfree(categories);
    drop_forgotten(dictionary);
}

void bpn_forget_spellings(BpnDictionary *dictionary, int spellings)
{
    for (int c = 0; c < dictionary->count; c++)
        dictionary->categories[c].is_forgotten =
            bpn_spelt_as(dictionary->categories[c].spelling, spellings);
    drop_forgotten(dictionary);
}

/*
 * Among n values that are drawn from N, about n * n / 2N come twice. So the repeats so far tell
 * ids, which are worth keeping, from values that are nearly all different. Numbers need no labels.
 */
static bool holds_ids(const BpnDictionary *dictionary)
{
    double count = bpn_dictionary_size(dictionary);
    double repeats = 0;

    for (const BpnCategory *category = dictionary->categories;
         category < dictionary->categories + dictionary->count; category++)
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
    if (dictionary->count == dictionary->room) {
        dictionary->room *= 2;
        dictionary->categories =
            repalloc_huge(dictionary->categories, dictionary->room * sizeof(BpnCategory));
        dictionary->buckets =
            repalloc_huge(dictionary->buckets, 2 * sizeof(BpnBucket) * dictionary->room);
        fill_buckets(dictionary);
    }

    BpnCategory *category = append(dictionary, (BpnCategory){.key = key,
                                                             .hash = hash,
                                                             .code = dictionary->next_code++,
                                                             .label = (char *)label});

    fill_bucket(dictionary, dictionary->count - 1);
    return category;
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

void bpn_sort_by_value(BpnCategory **categories, int count)
{
    qsort(categories, count, sizeof(BpnCategory *), compare_values);
}

static int compare_frequencies(const void *left, const void *right)
{
    const BpnCategory *a = *(BpnCategory *const *)left;
    const BpnCategory *b = *(BpnCategory *const *)right;

    return a->count != b->count ? (a->count < b->count) - (a->count > b->count)
                                : (a->code > b->code) - (a->code < b->code);
}

static int rarity_of(const BpnCategory *category)
{
    return FEW_ROWS - (int)Min(category->count, FEW_ROWS);
}

/* Most of a large dictionary has few rows each, and is put in order by counting. */
static void list_by_frequency(const BpnDictionary *dictionary, BpnCategory **categories)
{
    int starts[FEW_ROWS + 2] = {0};

    for (int c = 0; c < dictionary->count; c++)
        starts[rarity_of(&dictionary->categories[c]) + 1]++;
    for (int rarity = 1; rarity <= FEW_ROWS; rarity++)
        starts[rarity] += starts[rarity - 1];
    for (int c = 0; c < dictionary->count; c++)
        categories[starts[rarity_of(&dictionary->categories[c])]++] = &dictionary->categories[c];
    qsort(categories, starts[0], sizeof(BpnCategory *), compare_frequencies);
}

BpnCategory **bpn_list_categories(const BpnDictionary *dictionary, BpnCategoryOrder order)
{
    BpnCategory **categories = palloc(dictionary->count * sizeof(BpnCategory *));

    if (order == BPN_BY_FREQUENCY)
        list_by_frequency(dictionary, categories);
    else
        for (int c = 0; c < dictionary->count; c++)
            categories[c] = &dictionary->categories[c];
    if (order == BPN_BY_VALUE)
        bpn_sort_by_value(categories, dictionary->count);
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
