/* A JSON object has no fixed layout, so it is searched for each feature's key. */
#include "pg/predict/object.h"

#include "pg/types/bag_text.h"
#include "pg/types/documents.h"
#include "pg/types/literals.h"

/*
 * JSON spells an array or a row otherwise than SQL does, so it would pass for an unseen category.
 */
static void check_json_category(const BpnLoadedColumn *feature, const JsonbValue *value)
{
    const BpnColumn *column = feature->column;
    char opening = bpn_json_is_array(value) ? '[' : '{';

    for (int c = 0; column->type == BPN_TYPE_OTHER && c < column->label_count; c++)
        if (column->labels[c][0] == opening)
            return;
    if (column->label_count > 0)
        BPN_ERROR(ERRCODE_DATATYPE_MISMATCH,
                  psprintf("Give it as a string, as in \"%s\", or pass a row.",
                           bpn_from_utf8(column->labels[0])),
                  "column \"%s\" is a category, and cannot read a JSON %s", feature->name,
                  opening == '[' ? "array" : "object");
}

static int paths_found(const BpnModel *model, JsonbValue *root)
{
    int found = 0;

    for (int f = 0; f < model->feature_count; f++) {
        JsonbValue *value = bpn_value_at_path(&model->features[f], root);

        found += value && !bpn_json_is_object(value);
    }
    return found;
}

/* A key whose value is null shows that the caller knows the names. */
static bool has_a_known_key(const BpnModel *model, JsonbValue *object)
{
    for (const BpnColumn *path = model->features; path < model->features + model->feature_count;
         path++)
        if (path->depth == 0 || bpn_json_member(object, bpn_from_utf8(path->keys[0])))
            return true;
    return false;
}

bool bpn_is_lone_document(const BpnModel *model, JsonbValue *given)
{
    if (model->source_count > 1 || !model->features->in_json)
        return false;

    JsonbValue *inner = bpn_json_is_object(given)
                            ? bpn_json_member(given, bpn_from_utf8(model->features->name))
                            : NULL;

    /* Only documents that have a key of their column's name leave a doubt. */
    for (int f = 0; inner && f < model->feature_count; f++)
        if (model->features[f].depth > 0 &&
            strcmp(model->features[f].keys[0], model->features->name) == 0)
            return paths_found(model, given) > paths_found(model, inner);
    return !inner;
}

void bpn_read_object(BpnRawRow *row, const BpnLoadedModel *loaded, Jsonb *jsonb)
{
    double *raw = row->values;
    JsonbValue *object = bpn_json_root(jsonb);
    bool any = false;

    if (bpn_is_lone_document(&loaded->model, object)) {
        for (int f = 0; f < loaded->model.feature_count; f++)
            if (loaded->model.features[f].used)
                bpn_read_path(row, &loaded->features[f], object);
        if (!row->advised && bpn_json_is_object(object) && bpn_json_length(object) > 0 &&
            !has_a_known_key(&loaded->model, object))
            bpn_advise_on_no_features(row, loaded);
        return;
    }
    if (!bpn_json_is_object(object))
        BPN_ERROR(ERRCODE_INVALID_PARAMETER_VALUE,
                  psprintf("Its keys are %s.", bpn_feature_list(loaded)),
                  "features in JSON must be an object");
    for (int f = 0; f < loaded->model.feature_count; f++) {
        const BpnLoadedColumn *feature = &loaded->features[f];
        const BpnColumn *column = feature->column;
        JsonbValue *value = column->used ? bpn_json_member(object, feature->name) : NULL;

        any |= value != NULL;
        if (!value && bpn_is_required(column))
            BPN_ERROR(ERRCODE_UNDEFINED_COLUMN,
                      bpn_hint_at_spelling(loaded, feature->name, bpn_json_keys(object),
                                           "If the value is missing, give it as null."),
                      "the object has no key \"%s\", which the model needs", feature->name);
        if (!value && column->used && !row->advised)
            bpn_advise_on_capitals(row, feature, bpn_json_keys(object));
        if (value && value->type == jbvBinary && column->categorical &&
            bpn_type_traits[column->type].has_parts)
            check_json_category(feature, value);
        if (!value || value->type == jbvNull || (value->type == jbvBinary && column->optional))
            bpn_fill_missing(raw + column->first_value, column->length);
        else if (column->in_json)
            bpn_read_path(row, feature, value);
        else if (column->bag == BPN_BAG_OF_TAGS)
            raw[column->first_value] =
                bpn_tags_value(row, column, bpn_json_tags(column, value, feature->name));
        else if (bpn_holds_array(column))
            bpn_json_array(value, feature->name, column->length, raw + column->first_value);
        else
            raw[column->first_value] = bpn_scalar_value(
                row, feature, bpn_json_scalar(bpn_written_type(column), value, feature->name));
    }
    if (!any && bpn_json_length(object) > 0)
        bpn_advise_on_no_features(row, loaded);
}
