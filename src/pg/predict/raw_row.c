/* A category becomes its label's number. Text and tags are only noted, and tokenized later. */
#include "pg/predict/raw_row.h"

#include "utils/builtins.h"

#include "pg/types/bag_text.h"
#include "pg/types/documents.h"

double bpn_scalar_value(const BpnRawRow *row, const BpnLoadedColumn *column, BpnScalar given)
{
    BpnScalar scalar = bpn_apply_reading(column->column, given);

    if (scalar.missing)
        return NAN;
    if (!column->dictionary)
        return scalar.number[0];
    if (column->column->bag != BPN_NO_BAG)
        row->texts[column->column->bag_number] = bpn_language_text(&scalar);

    BpnCategory *category = bpn_match_category(column->dictionary, &scalar, column->column->type);

    return category ? (double)category->code : column->column->label_count;
}

double bpn_tags_value(const BpnRawRow *row, const BpnColumn *column, BpnText tags)
{
    row->texts[column->bag_number] = tags;
    return 0;
}

void bpn_fill_missing(double *values, int count)
{
    for (int v = 0; v < count; v++)
        values[v] = NAN;
}

BpnType bpn_written_type(const BpnColumn *column)
{
    return column->reading == BPN_READ_PARSED || (column->optional && column->type == BPN_TYPE_UUID)
               ? BPN_TYPE_TEXT
               : column->type;
}

void bpn_read_path(const BpnRawRow *row, const BpnLoadedColumn *loaded, JsonbValue *root)
{
    const BpnColumn *column = loaded->column;
    JsonbValue *value = bpn_value_at_path(column, root);
    double *values = row->values + column->first_value;
    BpnText tags;

    if (column->bag == BPN_BAG_OF_TAGS)
        *values =
            bpn_path_tags(value, loaded->name, &tags) ? bpn_tags_value(row, column, tags) : NAN;
    else if (bpn_holds_array(loaded->column))
        bpn_path_array(loaded->column, value, values);
    else
        *values = bpn_scalar_value(row, loaded, bpn_path_scalar(value));
}

bool bpn_is_required(const BpnColumn *column)
{
    return column->used && !column->optional;
}

void bpn_advise_on_no_features(BpnRawRow *row, const BpnLoadedModel *loaded)
{
    const BpnLoadedColumn *feature = loaded->features;

    while (!feature->column->used)
        feature++;
    if (!row->advised)
        ereport(NOTICE,
                errmsg("none of the model's features was given, so \"%s\" counts as missing",
                       feature->name),
                errhint("Names must match exactly, capitals included."));
    row->advised = true;
}

void bpn_advise_on_capitals(BpnRawRow *row, const BpnLoadedColumn *feature, List *given)
{
    ListCell *cell;

    foreach (cell, given)
        if (!row->advised && pg_strcasecmp(lfirst(cell), feature->name) == 0) {
            ereport(NOTICE,
                    errmsg("\"%s\" counts as missing, since it was given as \"%s\"", feature->name,
                           (char *)lfirst(cell)),
                    errhint("Names must match exactly, capitals included."));
            row->advised = true;
        }
}

const char *bpn_hint_at_spelling(const BpnLoadedModel *loaded, const char *feature, List *given,
                                 const char *otherwise)
{
    const char **spare = palloc(list_length(given) * sizeof(char *));
    int count = 0;
    ListCell *cell;

    foreach (cell, given) {
        bool taken = false;

        for (int f = 0; f < loaded->model.feature_count; f++)
            taken |= strcmp(loaded->features[f].name, lfirst(cell)) == 0;
        if (!taken)
            spare[count++] = lfirst(cell);
    }

    const char *nearest = bpn_nearest(feature, spare, count);

    return nearest ? psprintf("The nearest name there is \"%s\". Names must match exactly, "
                              "capitals included.",
                              nearest)
                   : otherwise;
}

char *bpn_feature_list(const BpnLoadedModel *loaded)
{
    StringInfoData list;

    initStringInfo(&list);
    for (int f = 0; f < loaded->model.feature_count; f++)
        if (bpn_starts_source(&loaded->model, f))
            appendStringInfo(&list, "%s%s", f ? ", " : "",
                             quote_identifier(loaded->features[f].name));
    return list.data;
}
