/* A path's type follows from what the census found there. The spooled documents then fill it in. */
#include "pg/train/paths.h"

#include "utils/memutils.h"

#include "pg/names.h"
#include "pg/scan/cells.h"
#include "pg/scan/columns.h"
#include "pg/scan/path_census.h"
#include "pg/train/roles.h"

#define MOST_PATHS 1000        /* of one column */
#define ROWS_PER_SIGHTING 1000 /* a rarer path is more likely an id than a name */

typedef struct Expansion {
    BpnScan *scan;
    List **by_attribute; /* the features to fill in from each column */
    MemoryContext row_context;
} Expansion;

static List *commonest_paths(List *paths, int64 rows, int most)
{
    int64 least = Max(rows / ROWS_PER_SIGHTING, 2);
    int count = list_length(paths);
    double *counts = palloc(count * sizeof(double));
    bool *kept = palloc0(count * sizeof(bool));
    List *commonest = NIL;

    for (int p = 0; p < count; p++)
        counts[p] = (double)((BpnPath *)list_nth(paths, p))->rows;

    int *order = bpn_rank_downwards(counts, count);

    for (int p = 0; p < Min(count, most); p++)
        kept[order[p]] = counts[order[p]] >= (double)least;
    for (int p = 0; p < count; p++)
        if (kept[p])
            commonest = lappend(commonest, list_nth(paths, p));
    return commonest;
}

/* For a path that has more containers than single values. NULL if it can be read as an array. */
static const char *unreadable_because(const BpnPath *path)
{
    if (path->leaf_rows[BPN_LEAF_TOO_DEEP])
        return psprintf("nested more than %d deep", BPN_MAX_DEPTH);
    if (path->leaf_rows[BPN_LEAF_OTHER_ARRAY])
        return "an array of more than numbers or strings";
    return path->length < 0 && !path->leaf_rows[BPN_LEAF_STRINGS] ? "an array whose length varies"
                                                                  : NULL;
}

static BpnScanColumn *feature_at(BpnScan *scan, const BpnScanColumn *document, const BpnPath *path)
{
    BpnScanColumn *feature = memcpy(palloc(sizeof *feature), document, sizeof *feature);
    BpnColumn *column = &feature->column;
    const int64 *rows = path->leaf_rows;
    int64 singles = rows[BPN_LEAF_NUMBER] + rows[BPN_LEAF_BOOLEAN] + rows[BPN_LEAF_STRING];
    bool containers = 2 * singles < path->rows;

    *column = (BpnColumn){.name = column->name,
                          .length = 1,
                          .in_json = true,
                          .depth = path->depth,
                          .keys = path->keys};
    feature->name = bpn_feature_title(column);
    feature->paths = NULL;
    feature->left_out = containers ? unreadable_because(path) : NULL;
    if (containers && !feature->left_out && rows[BPN_LEAF_STRINGS]) {
        bpn_read_as_tags(scan, feature);
    } else if (containers && !feature->left_out) {
        column->type = BPN_TYPE_ARRAY;
        column->length = path->length;
    } else if (!containers &&
               (singles == rows[BPN_LEAF_NUMBER] || singles == rows[BPN_LEAF_BOOLEAN])) {
        column->type = rows[BPN_LEAF_NUMBER] ? BPN_TYPE_DOUBLE : BPN_TYPE_BOOLEAN;
        column->reading = BPN_READ_PARSED;
    } else {
        column->type = BPN_TYPE_TEXT;
        column->categorical = true;
        column->reading = BPN_READ_LOOSELY;
    }
    if (feature->left_out)
        feature->attribute = -1;
    feature->field = bpn_field_of(feature);
    return feature;
}

/* Returns the features as they now are. */
static List *choose_paths(BpnScan *scan)
{
    int documents = 0;
    List *features = NIL;
    BpnNames thinned = {0};
    ListCell *cell;

    for (int f = 0; f < scan->feature_count; f++)
        documents += scan->columns[f].paths != NULL;

    int room = BPN_MAX_COLUMNS - bpn_scan_column_count(scan) + documents;

    for (BpnScanColumn *column = scan->columns; column < bpn_scan_targets(scan); column++) {
        if (!column->paths) {
            features = lappend(features, column);
            continue;
        }

        int share = room / Max(documents, 1);
        List *all = bpn_list_paths(column->paths);
        List *paths = commonest_paths(all, scan->file.rows, Min(MOST_PATHS, share));

        documents--;
        room -= Max(list_length(paths), 1);
        foreach (cell, paths)
            features = lappend(features, feature_at(scan, column, lfirst(cell)));
        if (!paths) {
            column->left_out = all ? "no path repeats often enough" : "all NULL";
            features = lappend(features, column);
        } else if (list_length(paths) < list_length(all)) {
            bpn_add_name(&thinned, column->name, psprintf("%d are kept", list_length(paths)));
        }
    }
    bpn_notify(&thinned, "the rarest paths are left out", NULL);
    return features;
}

static bool fill_row(void *context, int64 number, char *bytes)
{
    const Expansion *expansion = context;
    BpnSpool *spool = expansion->scan->documents;
    MemoryContext before = MemoryContextSwitchTo(expansion->row_context);
    BpnRowCells row = {.bytes = bytes, .number = number};
    ListCell *cell;

    for (int attribute; (attribute = bpn_next_entry(spool, number)) >= 0;) {
        JsonbValue *root = bpn_read_spooled_document(spool);

        foreach (cell, expansion->by_attribute[attribute])
            if (!bpn_write_path_cells(lfirst(cell), root, &row) && expansion->scan->rejects_missing)
                bpn_refuse_missing(((BpnScanColumn *)lfirst(cell))->name);
    }
    MemoryContextSwitchTo(before);
    MemoryContextReset(expansion->row_context);
    return true;
}

void bpn_expand_documents(BpnScan *scan)
{
    Expansion expansion = {
        scan, palloc0(scan->query.columns->natts * sizeof(List *)),
        AllocSetContextCreate(CurrentMemoryContext, "bpn row", ALLOCSET_DEFAULT_SIZES)};
    List *fields = NIL;
    int64 values = 0;

    bpn_replace_features(scan, choose_paths(scan));
    bpn_create_feature_dictionaries(scan);
    for (BpnScanColumn *column = scan->columns; column < bpn_scan_targets(scan); column++) {
        bpn_check_width(values += column->field.length, column->name);
        if (!column->column.in_json || column->left_out)
            continue;
        if (column->dictionary && !scan->rejects_missing) {
            bpn_start_text_census(scan, column, scan->path_numbers);
            bpn_watch_for_language(scan, column);
        }
        expansion.by_attribute[column->attribute] =
            lappend(expansion.by_attribute[column->attribute], column);
        fields = lappend(fields, &column->field);
    }
    if (fields) {
        bpn_rewind_spool(scan->documents);
        bpn_add_fields(&scan->file, fields, fill_row, &expansion);
    }
    bpn_close_spool(scan->documents);
}
