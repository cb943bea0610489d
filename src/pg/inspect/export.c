/* bpn_export_onnx. */
#include "pg/store/catalog.h"

#include "utils/memutils.h"

#include "onnx/onnx.h"
#include "pg/types/literals.h"

/* Numbers and times come in as numbers, unless a double cannot tell their labels apart. */
static BpnOnnxLabels input_labels(const BpnLoadedColumn *feature)
{
    const BpnColumn *column = feature->column;
    BpnOnnxLabels labels = {palloc(column->label_count * sizeof(char *)),
                            palloc(column->label_count * sizeof(double))};
    bool exact = bpn_type_traits[column->type].read_as_number;

    for (int c = 0; c < column->label_count; c++) {
        BpnScalar scalar = bpn_label_scalar(column->type, column->labels[c], feature->name);
        BpnKey key = bpn_scalar_key(&scalar, column->type);

        labels.strings[c] = bpn_type_traits[column->type].read_as_number
                                ? column->labels[c]
                                : pnstrdup(key.bytes, key.length);
        labels.numbers[c] = scalar.number[0];
        exact &= scalar.number[1] == 0;
    }
    return exact ? (BpnOnnxLabels){.numbers = labels.numbers}
                 : (BpnOnnxLabels){.strings = labels.strings};
}

static void refuse_what_onnx_lacks(const BpnModel *model)
{
    const BpnColumn *column = bpn_feature_beyond_onnx(model);

    if (column && column->bag != BPN_NO_BAG && !column->in_json)
        BPN_ERROR(ERRCODE_FEATURE_NOT_SUPPORTED,
                  "List it in the option \"ignore\" or \"categorical\", and train again.",
                  "ONNX cannot read column \"%s\", which is read as %s",
                  bpn_from_utf8(column->name), bpn_bag_name(column->bag));
    if (column)
        BPN_ERROR(ERRCODE_FEATURE_NOT_SUPPORTED,
                  column->in_json
                      ? "Select its paths as columns of their own, and train again."
                      : "Cast it, or list it in the option \"categorical\", and train again.",
                  "ONNX cannot read column \"%s\", which is %s", bpn_from_utf8(column->name),
                  column->in_json           ? "JSON"
                  : bpn_holds_words(column) ? "text that has several kinds of value"
                                            : "text that holds dates");
}

PG_FUNCTION_INFO_V1(bpn_export_onnx);
Datum bpn_export_onnx(PG_FUNCTION_ARGS)
{
    BpnLoadedModel *loaded = bpn_open_model(bpn_text_argument(fcinfo, 0, "model"));
    const BpnModel *model = &loaded->model;
    BpnOnnxLabels *labels = palloc0(model->feature_count * sizeof(BpnOnnxLabels));
    BpnArena arena = bpn_context_arena(CurrentMemoryContext);

    refuse_what_onnx_lacks(model);
    for (int f = 0; f < model->feature_count; f++)
        if (model->features[f].categorical)
            labels[f] = input_labels(&loaded->features[f]);

    Size size = bpn_write_onnx(model, labels, &arena, NULL, 0);

    if (size > MaxAllocSize - VARHDRSZ)
        BPN_ERROR(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "Train with a lower \"hidden\" or \"ensemble\".",
                  "the ONNX file would take %zu MB, which is too much for a bytea", size >> 20);

    bytea *file = palloc(VARHDRSZ + size);

    if (size == 0 || bpn_write_onnx(model, labels, &arena, (uint8 *)VARDATA(file), size) != size)
        bpn_raise_out_of_memory();
    SET_VARSIZE(file, VARHDRSZ + size);
    PG_RETURN_BYTEA_P(file);
}
