/* A column's categories, found by key. */
#ifndef BPN_DICTIONARY_H
#define BPN_DICTIONARY_H

#include "pg/types/spelling.h"

#include "common/hashfn.h"

#define BPN_LONGEST_ID 128 /* bytes */

typedef struct BpnCategory {
    BpnKey key;
    uint32 hash;
    bool is_forgotten;
    uint8 spelling; /* a BpnSpelling, where a scan has asked */
    uint32 code;    /* counts the categories as they were met, and is never used again */
    int64 count;
    char *label;
    double order[2]; /* in its type, where that is not the order of the labels' bytes */
} BpnCategory;

typedef struct BpnDictionary {
    MemoryContext keys;
    BpnCategory *categories; /* in the order of their codes */
    int count;
    int room;
    struct BpnBucket *buckets; /* open addressing, with twice the room */
    uint32 next_code;
    Size bytes;
    Size budget;                 /* past it, the rarer half is forgotten; 0 keeps all */
    Size *reserve;               /* if set, a budget that ids outgrow is raised from here */
    struct BpnDictionary *loose; /* the same codes by loose keys, if the column is read so */
} BpnDictionary;

BpnDictionary *bpn_create_dictionary(Size budget);
/* Of a model's labels, whose codes are their positions. */
BpnDictionary *bpn_dictionary_of(const BpnColumn *column, const char *name);

static inline int bpn_dictionary_size(const BpnDictionary *dictionary)
{
    return dictionary->count;
}

static inline bool bpn_same_key(BpnKey a, BpnKey b)
{
    return a.length == b.length && (a.bytes == b.bytes || memcmp(a.bytes, b.bytes, a.length) == 0);
}

static inline uint32 bpn_hash_key(BpnKey key)
{
    return hash_bytes((const unsigned char *)key.bytes, key.length);
}

/* What a category counts against the budget. */
static inline Size bpn_category_bytes(Size key_length, Size label_length)
{
    return 2 * (sizeof(BpnCategory) + key_length + label_length + 1);
}

/* The results of these are valid until the next is added. */
BpnCategory *bpn_find_category(const BpnDictionary *dictionary, BpnKey key);
BpnCategory *bpn_add_category(BpnDictionary *dictionary, BpnKey key, const char *label);
BpnCategory *bpn_find_hashed_category(const BpnDictionary *dictionary, BpnKey key, uint32 hash);
BpnCategory *bpn_add_hashed_category(BpnDictionary *dictionary, BpnKey key, uint32 hash,
                                     const char *label);

/* The value's category, or else the only one that it matches loosely, or else NULL. */
BpnCategory *bpn_match_category(const BpnDictionary *dictionary, BpnScalar *scalar, BpnType type);

/* The others keep their codes. */
void bpn_forget_spellings(BpnDictionary *dictionary, int spellings);

typedef enum BpnCategoryOrder {
    BPN_BY_CODE,
    BPN_BY_VALUE,
    BPN_BY_FREQUENCY
} BpnCategoryOrder;

BpnCategory **bpn_list_categories(const BpnDictionary *dictionary, BpnCategoryOrder order);
void bpn_sort_by_value(BpnCategory **categories, int count);

/* A model's column, ready for this database. */
typedef struct BpnLoadedColumn {
    const BpnColumn *column;
    char *name;
    BpnDictionary *dictionary; /* if it is categorical */
} BpnLoadedColumn;

/* The number of a class, which is read as the target's type. */
int bpn_find_class(const BpnLoadedColumn *target, const char *spelling);

#endif
