/* bpn_drift. The worker measures each sketched value, and a column shows the one that moved most.
 */
#include "pg/inspect/drift.h"

#include "utils/builtins.h"

#include "pg/scan/columns.h"
#include "pg/scan/run_scan.h"
#include "pg/settings.h"
#include "pg/store/catalog.h"
#include "pg/store/stored_summary.h"
#include "pg/types/documents.h"

/* Of the sketches from `first` to `end`, those whose position is one of `length` from `start`. */
static BpnColumnDrift *worst_drift(const BpnProfile *profile, const BpnDrift *drifts, int first,
                                   int end, int start, int length)
{
    BpnColumnDrift *worst = palloc(sizeof(BpnColumnDrift));

    *worst = (BpnColumnDrift){NULL, {NAN, NAN, NAN, NAN, false}};
    for (int s = first; s < end; s++) {
        int position = profile->sketches[s].position;

        if (position >= start && position < start + length &&
            bpn_drifted_further(drifts[s], worst->drift))
            worst->drift = drifts[s];
    }
    return worst;
}

static void add_words(BpnDrift *drift, BpnDrift words)
{
    drift->psi = fmax(drift->psi, words.psi);
    drift->unseen = words.unseen;
    drift->drifted |= words.drifted;
}

List *bpn_ask_for_drift(BpnEvaluator *evaluator)
{
    const BpnModel *model = evaluator->model;
    BpnProfile profile = bpn_read_profile(model);
    const BpnDrift *drifts = bpn_ask_evaluator(evaluator, BPN_WANT_DRIFT).drifts;
    List *columns = NIL;
    BpnColumnDrift *last = NULL;

    for (const BpnColumn *column = model->features; column < model->features + model->feature_count;
         column++) {
        if (!column->used)
            continue;

        BpnColumnDrift *worst = worst_drift(&profile, drifts, 0, profile.feature_count,
                                            column->first_value, column->length);

        worst->feature = bpn_feature_title(column);
        if (bpn_holds_words(column) && last && column[-1].used)
            add_words(&last->drift, worst->drift);
        else
            columns = lappend(columns, last = worst);
    }
    return lappend(columns, worst_drift(&profile, drifts, profile.feature_count, profile.count, 0,
                                        model->predictor.head.outputs));
}

static void return_drift(FunctionCallInfo fcinfo, const BpnColumnDrift *column)
{
    BpnDrift drift = column->drift;
    Datum values[] = {column->feature ? CStringGetTextDatum(column->feature) : 0,
                      Float8GetDatum(drift.psi),
                      Float8GetDatum(drift.missing),
                      Float8GetDatum(drift.unseen),
                      Float8GetDatum(drift.out_of_range),
                      BoolGetDatum(drift.drifted)};
    /* With neither bins nor a range, even a change of unit would not show. */
    bool unknown = !drift.drifted && isnan(drift.psi) && isnan(drift.out_of_range);
    bool nulls[] = {!column->feature,    isnan(drift.psi),          isnan(drift.missing),
                    isnan(drift.unseen), isnan(drift.out_of_range), unknown};

    bpn_return_row(fcinfo, values, nulls);
}

PG_FUNCTION_INFO_V1(bpn_drift);
Datum bpn_drift(PG_FUNCTION_ARGS)
{
    char *name = bpn_text_argument(fcinfo, 0, "model");
    BpnEvaluator evaluator = {.name = name, .model = &bpn_open_latest_model(name)->model};
    ListCell *cell;

    bpn_begin_rows(fcinfo);
    SPI_connect();
    evaluator.scan = bpn_plan_feature_scan(
        bpn_prepare_query(bpn_text_argument(fcinfo, 1, "query"), "the query"), evaluator.model);
    evaluator.connection = bpn_connect(BPN_JOB_EVALUATE, name, bpn_current_settings());
    bpn_run_scan(evaluator.scan);

    List *columns = bpn_ask_for_drift(&evaluator);

    bpn_end_evaluator(&evaluator);
    foreach (cell, columns)
        return_drift(fcinfo, lfirst(cell));
    SPI_finish();
    return 0;
}
