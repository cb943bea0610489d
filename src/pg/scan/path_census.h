/* Finds the paths of a JSON column during a scan. */
#ifndef BPN_PATH_CENSUS_H
#define BPN_PATH_CENSUS_H

#include "pg/json.h"
#include "pg/scan/tally.h"
#include "pg/types/dictionary.h"

/* What can be at the end of a path. */
typedef enum BpnLeaf {
    BPN_LEAF_NUMBER,
    BPN_LEAF_BOOLEAN,
    BPN_LEAF_STRING,
    BPN_LEAF_NUMBERS, /* an array of them */
    BPN_LEAF_STRINGS,
    BPN_LEAF_OTHER_ARRAY,
    BPN_LEAF_TOO_DEEP /* an object at the greatest depth */
} BpnLeaf;
#define BPN_LEAVES (BPN_LEAF_TOO_DEEP + 1)

typedef struct BpnPath {
    int depth;
    char **keys; /* UTF-8 */
    int64 rows;
    int64 leaf_rows[BPN_LEAVES];
    int length; /* of its arrays of numbers; -1 if they differ */
} BpnPath;

void bpn_tally_paths(BpnTally *tally, Jsonb *document);
/* Past the census's budget, the rarer paths are forgotten. */
void bpn_count_paths(BpnDictionary *census, BpnPackedTally *tally);

/* Of BpnPath, in the order of their keys' bytes. */
List *bpn_list_paths(const BpnDictionary *census);

#endif
