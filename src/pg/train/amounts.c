/* An exposure is a feature like any other to the scan and to callers. Only the head sees it. */
#include "pg/train/amounts.h"

BpnTask bpn_task_for_loss(const BpnGivenOptions *options, BpnTask task)
{
    if (!bpn_loss_traits[options->candidates->loss].has_log_link)
        return task;
    if (task == BPN_TASK_CLASSIFICATION)
        bpn_refuse_option(BPN_OPT_LOSS,
                          psprintf("cannot be \"%s\" for a classification",
                                   bpn_option_choice(options->candidates, BPN_OPT_LOSS)),
                          "Leave out the loss or the task.");
    return BPN_TASK_REGRESSION;
}

void bpn_mark_exposure(BpnScan *scan, const BpnGivenOptions *options)
{
    char *name = bpn_text_option(options, BPN_OPT_EXPOSURE_COLUMN);

    if (!name)
        return;

    int attribute = bpn_require_column(&scan->query, name, "option \"exposure_column\"");

    for (BpnScanColumn *column = scan->columns; column < bpn_scan_targets(scan); column++) {
        if (column->attribute != attribute)
            continue;
        if (column->column.categorical || !bpn_type_is(column->column.type, BPN_FAMILY_NUMBER))
            BPN_ERROR(ERRCODE_DATATYPE_MISMATCH,
                      "Cast it to a number, and do not list it in \"categorical\".",
                      "column \"%s\" of option \"exposure_column\" is not a number", column->name);
        column->column.is_exposure = true;
        return;
    }
    bpn_refuse_option(BPN_OPT_EXPOSURE_COLUMN,
                      psprintf("names \"%s\", which has another role or is ignored", name),
                      "Give each column one role.");
}

void bpn_check_quantiles(const BpnScan *scan, const BpnGivenOptions *options)
{
    const BpnScanColumn *target = bpn_scan_targets(scan);

    if (!options->candidates->quantiles)
        return;
    if (target->column.categorical)
        bpn_refuse_option(BPN_OPT_QUANTILES,
                          psprintf("needs a regression, but \"%s\" has classes", target->name),
                          "Leave it out, or pass task => 'regression'.");
    if (scan->target_count * target->column.length > 1)
        bpn_refuse_option(BPN_OPT_QUANTILES, "needs a single target",
                          "Train a model for each target.");
    if (options->candidates->output_activation != BPN_LINEAR)
        bpn_refuse_option(BPN_OPT_QUANTILES, "needs a linear output",
                          "Set \"output_activation\" to \"linear\".");
    if (options->json[BPN_OPT_EXPOSURE_COLUMN])
        bpn_refuse_option(
            BPN_OPT_QUANTILES,
            "cannot go with \"exposure_column\", since only a mean is proportional to that",
            "Leave out \"exposure_column\", so that its column is an ordinary feature.");
}
