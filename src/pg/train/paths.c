/* A path's type follows from what the census found there. The spooled documents then fill it in. */
#include "pg/train/paths.h"

#include "pg/names.h"
#include "pg/scan/cells.h"
#include "pg/scan/columns.h"
#include "pg/scan/path_census.h"
#include "pg/scan/rewrite.h"
#include "pg/train/listed_paths.h"
#include "pg/train/roles.h"

#define MOST_PATHS 1000        /* of one column */
#define ROWS_PER_SIGHTING 1000 /* a rarer path is more likely an id than a name */
#define LEAST_LISTS 0.2        /* of strings, for each single value, at a path of tags */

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
    if (path->leaf_rows[BPN_LEAF_OTHER_ARRAY] || path->leaf_rows[BPN_LEAF_STRINGS])
        return "an array of more than numbers or strings";
    return path->length < 0 ? "an array whose length varies; it can be listed in \"tags\"" : NULL;
}

/* Some programs write a list of one without its brackets, and any array can be a set of tags. */
static bool holds_tags(const BpnPath *path)
{
    const int64 *rows = path->leaf_rows;

    return rows[BPN_LEAF_STRINGS] > rows[BPN_LEAF_OTHER_ARRAY] + rows[BPN_LEAF_TOO_DEEP] &&
           (double)rows[BPN_LEAF_STRINGS] >=
               LEAST_LISTS * (double)(rows[BPN_LEAF_STRING] + rows[BPN_LEAF_NUMBER]);
}

static BpnColumn column_at(const BpnScanColumn *document, const BpnPath *path)
{
    return (BpnColumn){.name = document->column.name,
                       .length = 1,
                       .in_json = true,
                       .depth = path->depth,
                       .keys = path->keys};
}

/* Adds the titles of all the column's paths to `titles`. */
static List *wanted_paths(const BpnScan *scan, const BpnGivenOptions *options,
                          const BpnScanColumn *document, List **titles)
{
    List *paths = bpn_list_paths(document->paths);
    ListCell *cell;

    foreach (cell, paths) {
        BpnColumn column = column_at(document, lfirst(cell));

        *titles = lappend(*titles, bpn_feature_title(&column));
        if (bpn_list_of_path(&scan->query, options, llast(*titles)) == BPN_OPT_IGNORE)
            paths = foreach_delete_current(paths, cell);
    }
    return paths;
}

static void read_as_text(BpnScan *scan, BpnScanColumn *feature, BpnOption list)
{
    feature->column.type = BPN_TYPE_TEXT;
    feature->column.categorical = true;
    feature->column.reading = BPN_READ_LOOSELY;
    if (list == BPN_OPT_TEXT)
        bpn_read_as_language(scan, feature);
    if (list == BPN_OPTIONS && !feature->left_out && !scan->rejects_missing) {
        bpn_start_text_census(scan, feature);
        bpn_watch_for_language(scan, feature);
    }
}

static BpnScanColumn *feature_at(BpnScan *scan, const BpnGivenOptions *options,
                                 const BpnScanColumn *document, const BpnPath *path)
{
    BpnScanColumn *feature = memcpy(palloc(sizeof *feature), document, sizeof *feature);
    BpnColumn *column = &feature->column;
    const int64 *rows = path->leaf_rows;
    int64 singles = rows[BPN_LEAF_NUMBER] + rows[BPN_LEAF_BOOLEAN] + rows[BPN_LEAF_STRING];
    bool containers = 2 * singles < path->rows;

    *column = column_at(document, path);
    feature->name = bpn_feature_title(column);
    feature->paths = NULL;

    BpnOption list = bpn_list_of_path(&scan->query, options, feature->name);

    if (list == BPN_OPT_TAGS || (list == BPN_OPTIONS && holds_tags(path))) {
        bpn_read_as_tags(scan, feature);
    } else if (list != BPN_OPTIONS) {
        read_as_text(scan, feature, list);
    } else if (containers && !unreadable_because(path)) {
        column->type = BPN_TYPE_ARRAY;
        column->length = path->length;
    } else if (!containers &&
               (singles == rows[BPN_LEAF_NUMBER] || singles == rows[BPN_LEAF_BOOLEAN])) {
        column->type = rows[BPN_LEAF_NUMBER] ? BPN_TYPE_DOUBLE : BPN_TYPE_BOOLEAN;
        column->reading = BPN_READ_PARSED;
    } else {
        feature->left_out = containers ? unreadable_because(path) : NULL;
        read_as_text(scan, feature, list);
    }
    if (feature->left_out)
        feature->attribute = -1;
    feature->field = bpn_field_of(feature);
    return feature;
}

/* Returns the features as they now are. */
static List *choose_paths(BpnScan *scan, const BpnGivenOptions *options)
{
    int documents = 0;
    List *features = NIL;
    List *titles = NIL;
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
        int known = list_length(titles);
        List *all = wanted_paths(scan, options, column, &titles);
        List *paths = commonest_paths(all, scan->file.rows, Min(MOST_PATHS, share));

        documents--;
        room -= Max(list_length(paths), 1);
        foreach (cell, paths)
            features = lappend(features, feature_at(scan, options, column, lfirst(cell)));
        if (!paths) {
            column->left_out = all                           ? "no path repeats often enough"
                               : list_length(titles) > known ? "its paths are in \"ignore\""
                                                             : "all NULL";
            features = lappend(features, column);
        } else if (list_length(paths) < list_length(all)) {
            bpn_add_name(&thinned, column->name, psprintf("%d are kept", list_length(paths)));
        }
    }
    bpn_require_listed_paths(&scan->query, options, titles);
    bpn_notify(&thinned, "the rarest paths are left out", NULL);
    return features;
}

void bpn_expand_documents(BpnScan *scan, const BpnGivenOptions *options)
{
    bpn_replace_features(scan, choose_paths(scan, options));
    bpn_create_feature_dictionaries(scan);
    bpn_check_width(scan, scan->feature_count);
    bpn_add_path_cells(scan);
}
