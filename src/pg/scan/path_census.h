/* Finds the paths of a JSON column during a scan, and keeps its documents until they are chosen. */
#ifndef BPN_PATH_CENSUS_H
#define BPN_PATH_CENSUS_H

#include "pg/json.h"
#include "pg/scan/spool.h"

typedef struct BpnPathCensus BpnPathCensus;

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

/* Documents go to the spool under `tag`. Past `budget` bytes, the rarer paths are forgotten. */
BpnPathCensus *bpn_create_path_census(BpnSpool *spool, int tag, Size budget);
void bpn_count_paths(BpnPathCensus *census, Jsonb *document, int64 row);

/* Of BpnPath, in the order of their keys' bytes. */
List *bpn_list_paths(const BpnPathCensus *census);
/* The contents of the entry that the spool is at. */
JsonbValue *bpn_read_spooled_document(BpnSpool *spool);

#endif
