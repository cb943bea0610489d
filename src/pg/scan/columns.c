/* Plans a scan's columns, and matches a query's columns to a model's by name. */
#include "pg/scan/columns.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "pg/types/documents.h"

BpnScan *bpn_create_scan(BpnQuery query, int most_columns)
{
    BpnScan *scan = palloc0(sizeof(BpnScan));

    scan->query = query;
    scan->columns = palloc0(most_columns * sizeof(BpnScanColumn));
    return scan;
}

BpnScanColumn bpn_query_column(const BpnQuery *query, int attribute, bool categorical)
{
    const char *name = bpn_column_name(query, attribute);
    BpnScanColumn column = {.name = name,
                            .attribute = attribute,
                            .reader =
                                bpn_model_reader(TupleDescAttr(query->columns, attribute)->atttypid,
                                                 name, query->extra_money_decimals),
                            .if_unseen = BPN_UNSEEN_IS_ADDED};
    BpnType type = column.reader.type;

    categorical |= bpn_type_is(type, BPN_FAMILY_TEXT);
    column.column = (BpnColumn){.name = bpn_string_to_utf8(name),
                                .type = type,
                                .length = type == BPN_TYPE_ARRAY && !categorical ? -1 : 1,
                                .categorical = categorical};
    return column;
}

static BpnKeeper *keeper_of(BpnScan *scan, BpnScanColumn *column)
{
    if (!column->keeper) {
        column->keeper = bpn_create_keeper(list_length(scan->keepers));
        scan->keepers = lappend(scan->keepers, column->keeper);
    }
    return column->keeper;
}

void bpn_start_text_census(BpnScan *scan, BpnScanColumn *column)
{
    column->census = palloc0(sizeof(BpnTextCensus));
    keeper_of(scan, column);
}

void bpn_replace_features(BpnScan *scan, List *features)
{
    int count = list_length(features);
    int others = scan->target_count + scan->weighted;
    BpnScanColumn *columns = palloc((count + others) * sizeof(BpnScanColumn));

    for (int f = 0; f < count; f++)
        columns[f] = *(BpnScanColumn *)list_nth(features, f);
    memcpy(columns + count, bpn_scan_targets(scan), others * sizeof(BpnScanColumn));
    scan->columns = columns;
    scan->feature_count = count;
}

void bpn_read_as_language(BpnScan *scan, BpnScanColumn *column)
{
    if (!bpn_type_is(column->column.type, BPN_FAMILY_TEXT))
        BPN_ERROR(ERRCODE_DATATYPE_MISMATCH, "Cast it to text, or take it out of the option.",
                  "column \"%s\" of option \"text\" is of type %s", column->name,
                  format_type_be(column->reader.base));
    column->column.bag = BPN_BAG_OF_WORDS;
    keeper_of(scan, column)->keeps_texts = true;
}

void bpn_read_as_tags(BpnScan *scan, BpnScanColumn *column)
{
    if (!column->column.in_json && !bpn_can_be_tags(&column->reader))
        BPN_ERROR(
            ERRCODE_DATATYPE_MISMATCH,
            "Make it an array, with string_to_array for example, or take it out of the option.",
            "column \"%s\" of option \"tags\" is of type %s", column->name,
            format_type_be(column->reader.base));
    column->column.type = column->reader.base == TSVECTOROID ? BPN_TYPE_OTHER : BPN_TYPE_ARRAY;
    column->column.categorical = true;
    column->column.length = 1;
    column->column.bag = BPN_BAG_OF_TAGS;
    keeper_of(scan, column)->keeps_texts = true;
}

void bpn_watch_for_language(BpnScan *scan, BpnScanColumn *column)
{
    if (scan->reads_freely)
        keeper_of(scan, column)->keeps_texts = true;
}

void bpn_add_weight_column(BpnScan *scan, const char *name)
{
    BpnScanColumn weight = bpn_query_column(
        &scan->query, bpn_require_column(&scan->query, name, "option \"weight_column\""), false);

    if (!bpn_type_is(weight.column.type, BPN_FAMILY_NUMBER))
        BPN_ERROR(ERRCODE_DATATYPE_MISMATCH, "Weights must be numbers.",
                  "column \"%s\" of option \"weight_column\" is of type %s", weight.name,
                  format_type_be(weight.reader.base));
    scan->weighted = true;
    scan->columns[scan->feature_count + scan->target_count] = weight;
}

static BpnScanColumn model_column(const BpnQuery *query, const BpnColumn *known,
                                  const char *purpose)
{
    BpnScanColumn column = {.column = *known, .name = bpn_feature_title(known), .attribute = -1};
    const char *source = bpn_from_utf8(known->name);

    if (!known->used)
        return column;

    int attribute = bpn_find_attribute(query->columns, source, query->role);

    if (attribute < 0 && known->optional)
        return column;
    if (attribute < 0)
        attribute = bpn_require_column(query, quote_identifier(source), purpose);
    column.reader = bpn_model_reader(TupleDescAttr(query->columns, attribute)->atttypid, source,
                                     query->extra_money_decimals);
    if (!bpn_check_reader(&column.reader, known))
        return column;
    column.attribute = attribute;
    if (known->categorical)
        column.dictionary = bpn_dictionary_of(known, column.name);
    return column;
}

BpnScan *bpn_plan_feature_scan(BpnQuery query, const BpnModel *model)
{
    query.extra_money_decimals = model->extra_money_decimals;

    BpnScan *scan = bpn_create_scan(query, model->feature_count + model->target_count + 1);

    for (; scan->feature_count < model->feature_count; scan->feature_count++)
        scan->columns[scan->feature_count] =
            model_column(&query, &model->features[scan->feature_count], "a feature of the model");
    for (BpnScanColumn *column = scan->columns; column < bpn_scan_targets(scan); column++)
        if (column->column.bag != BPN_NO_BAG && column->attribute >= 0)
            keeper_of(scan, column)->keeps_texts = true;
    scan->knows_bags = true;
    scan->rejects_missing = model->predictor.encoder.rejects_missing;
    return scan;
}

BpnScan *bpn_plan_matching_scan(BpnQuery query, const BpnModel *model, const char *weight_column,
                                BpnUnseenPolicy if_unseen_class)
{
    BpnScan *scan = bpn_plan_feature_scan(query, model);

    for (; scan->target_count < model->target_count; scan->target_count++)
        bpn_scan_targets(scan)[scan->target_count] =
            model_column(&scan->query, &model->targets[scan->target_count], "the model's target");
    if (model->targets->categorical)
        bpn_scan_targets(scan)->if_unseen = if_unseen_class;
    if (weight_column)
        bpn_add_weight_column(scan, weight_column);
    return scan;
}
