/* Predicts a sample of the scanned rows, and traces ROC, calibration and scatter charts from it. */
#include "pg/report/curves.h"

#include "miscadmin.h"

#include "model/random.h"
#include "pg/metrics_json.h"

#define CURVE_ROWS 10000
#define COVERAGE_ROWS 5000
#define SCATTER_ROWS 1000
#define SCATTER_CHARTS 6
#define CALIBRATION_BINS 10
#define ROC_RESOLUTION 0.005

/* Goes through some of a scan's rows, in a fixed random order. */
typedef struct Sample {
    BpnLoadedModel *loaded;
    const BpnScan *scan;
    int count;
    char *bytes;
    double *raw;
    double *targets;
    double *scores;
    int predicted;
} Sample;

static Sample start_sample(BpnLoadedModel *loaded, const BpnScan *scan, int most)
{
    const BpnEncoder *encoder = &loaded->model.predictor.encoder;
    int outputs = bpn_output_count(&loaded->model.predictor);

    return (Sample){.loaded = loaded,
                    .scan = scan,
                    .count = (int)Min(scan->file.rows, most),
                    .bytes = palloc(scan->file.row_bytes),
                    .raw = palloc0(bpn_raw_bytes(encoder)),
                    .targets = palloc(outputs * sizeof(double)),
                    .scores = palloc(outputs * sizeof(double))};
}

static double cell_value(const BpnField *field, const char *row, int index)
{
    const void *cells = row + field->offset;

    if (field->cell == BPN_CELL_CODE)
        return *(const uint32 *)cells == BPN_NULL_CODE ? NAN : (double)*(const uint32 *)cells;
    if (field->cell == BPN_CELL_NONE)
        return NAN;
    return bpn_get_real(cells, field->cell == BPN_CELL_DOUBLE, index);
}

static void read_texts(Sample *sample)
{
    const BpnScan *scan = sample->scan;
    BpnText *texts = bpn_raw_texts(&sample->loaded->model.predictor.encoder, sample->raw);

    for (const BpnScanColumn *column = scan->columns; column < bpn_scan_targets(scan); column++) {
        if (column->field.bag == BPN_NO_BAG)
            continue;

        BpnTextCell cell = *(BpnTextCell *)(sample->bytes + column->field.text_offset);
        BpnText *text = &texts[column->column.bag_number];
        char *room = palloc(cell.length);

        bpn_read_temp_file(scan->kept.file, cell.offset, room, cell.length);
        if (text->bytes)
            pfree(unconstify(char *, text->bytes));
        *text = (BpnText){room, cell.length};
    }
}

static void predict_row(Sample *sample, int number)
{
    const BpnScan *scan = sample->scan;
    const BpnPredictor *predictor = &sample->loaded->model.predictor;
    off_t row = bpn_permute(bpn_random(0, 0), (uint32)scan->file.rows, (uint32)number);
    int size = scan->file.row_bytes;
    double *value = sample->raw;

    CHECK_FOR_INTERRUPTS();
    bpn_read_temp_file(scan->file.file, row * size, sample->bytes, size);
    for (int c = 0; c < scan->feature_count + scan->target_count; c++) {
        value = c == scan->feature_count ? sample->targets : value;
        for (int i = 0; i < scan->columns[c].field.length; i++)
            *value++ = cell_value(&scan->columns[c].field, sample->bytes, i);
    }
    read_texts(sample);
    memcpy(sample->scores, bpn_run_model(sample->loaded, sample->raw),
           bpn_output_count(predictor) * sizeof(double));
    sample->predicted = bpn_score_outputs(&predictor->head, sample->scores);
}

static void add_chart(StringInfo page, const Sample *sample, const char *title, const char *note,
                      const BpnChart *chart)
{
    if (sample->count < sample->scan->file.rows)
        note = psprintf("%s A sample of %s rows.", note, bpn_show_number(sample->count));
    bpn_begin_card(page, title, note, false);
    bpn_draw_chart(page, chart);
    bpn_end_card(page);
}

static void add_scatter_charts(StringInfo page, BpnLoadedModel *loaded, const BpnScan *scan)
{
    Sample sample = start_sample(loaded, scan, SCATTER_ROWS);
    int count = Min(loaded->model.predictor.head.outputs, SCATTER_CHARTS);
    char **names = bpn_output_names(&loaded->model);
    BpnChart charts[SCATTER_CHARTS];

    for (int t = 0; t < count; t++) {
        charts[t] = (BpnChart){.x_label = "actual", .y_label = "predicted", .diagonal = true};
        bpn_add_series(&charts[t], (BpnSeries){.dots = true}, sample.count);
    }
    for (int r = 0; r < sample.count; r++) {
        predict_row(&sample, r);
        for (int t = 0; t < count; t++)
            bpn_add_point(linitial(charts[t].series), sample.targets[t], sample.scores[t]);
    }
    for (int t = 0; t < count; t++)
        add_chart(page, &sample, "Predicted against actual",
                  psprintf("Each row&#39;s %s.", bpn_escape(names[t])), &charts[t]);
}

static void add_coverage_chart(StringInfo page, BpnLoadedModel *loaded, const BpnScan *scan)
{
    Sample sample = start_sample(loaded, scan, COVERAGE_ROWS);
    BpnChart chart = {.x_label = "level", .y_label = "share at or below", .diagonal = true};
    BpnSeries *curve = bpn_add_series(&chart, (BpnSeries){0}, BPN_LEVELS);
    const double *quantiles = sample.scores + 1;
    double below[BPN_LEVELS] = {0};
    double covered = 0;

    for (int r = 0; r < sample.count; r++) {
        predict_row(&sample, r);
        for (int l = 0; l < BPN_LEVELS; l++)
            below[l] += sample.targets[0] <= quantiles[l];
        covered += sample.targets[0] >= bpn_quantile_at(quantiles, 0.05) &&
                   sample.targets[0] <= bpn_quantile_at(quantiles, 0.95);
    }
    for (int l = 0; l < BPN_LEVELS; l++)
        bpn_add_point(curve, bpn_level(l), below[l] / sample.count);
    add_chart(page, &sample, "Coverage",
              psprintf("The range from level 0.05 to 0.95 covers %.1f%% of the rows.",
                       100 * covered / sample.count),
              &chart);
}

/* A threshold falls through the scores. Rows of one score pass it together. */
static void trace_roc(BpnSeries *curve, const double *scores, const int *actual, int count,
                      int class)
{
    int *order = bpn_rank_downwards(scores, count);
    double positives = 0;
    double hits = 0;

    for (int r = 0; r < count; r++)
        positives += actual[r] == class;
    if (positives == 0 || positives == count)
        return;
    bpn_add_point(curve, 0, 0);
    for (int r = 0; r < count; r++) {
        hits += actual[order[r]] == class;

        BpnPoint point = {(r + 1 - hits) / (count - positives), hits / positives};
        BpnPoint last = curve->points[curve->count - 1];

        if (r == count - 1 || (scores[order[r]] != scores[order[r + 1]] &&
                               point.x + point.y - last.x - last.y >= ROC_RESOLUTION))
            bpn_add_point(curve, point.x, point.y);
    }
}

/* The bins have equal numbers of rows, so that no point rests on a few. */
static void trace_calibration(BpnSeries *curve, const double *probabilities, const bool *happened,
                              int count)
{
    int *order = bpn_rank_downwards(probabilities, count);
    int bins = Min(CALIBRATION_BINS, Max(count / 10, 1));

    for (int bin = 0, r = 0; bin < bins; bin++) {
        BpnPoint sum = {0};
        int first = r;

        for (; r < count * (bin + 1) / bins; r++) {
            sum.x += probabilities[order[r]];
            sum.y += happened[order[r]];
        }
        bpn_add_point(curve, sum.x / (r - first), sum.y / (r - first));
    }
}

/* Shows where a model of two classes begins to predict the positive one. */
static void mark_threshold(const BpnHead *head, const bool *positive, const bool *flagged,
                           int count, BpnChart *roc, BpnChart *calibration)
{
    double threshold = head->threshold.set ? head->threshold.probability : 0.5;
    char *label = psprintf("threshold %s", bpn_show_number(threshold));
    BpnSeries *line = bpn_add_series(calibration, (BpnSeries){label, 1, .line = true}, 2);
    double rows[2] = {0};
    double hits[2] = {0};

    for (int r = 0; r < count; r++) {
        rows[positive[r]]++;
        hits[positive[r]] += flagged[r];
    }
    bpn_add_point(bpn_add_series(roc, (BpnSeries){label, 1, .marks = true}, 1), hits[0] / rows[0],
                  hits[1] / rows[1]);
    bpn_add_point(line, threshold, 0);
    bpn_add_point(line, threshold, 1);
}

static void add_class_charts(StringInfo page, BpnLoadedModel *loaded, const BpnScan *scan,
                             const double *class_rows)
{
    const BpnColumn *target = loaded->model.targets;
    int positive = loaded->model.positive_class;
    bool binary = positive >= 0;
    int *classes = binary ? &positive : bpn_rank_downwards(class_rows, target->label_count);
    int curves = binary ? 1 : Min(target->label_count, BPN_CHART_COLOURS);
    Sample sample = start_sample(loaded, scan, CURVE_ROWS);
    double *scores = palloc((Size)curves * sample.count * sizeof(double));
    int *actual = palloc(sample.count * sizeof(int));
    double *claimed = palloc(sample.count * sizeof(double));
    bool *happened = palloc(sample.count * sizeof(bool));
    bool *flagged = palloc(sample.count * sizeof(bool));
    const BpnHead *head = &loaded->model.predictor.head;
    BpnChart roc = {"false positive rate", "true positive rate", .diagonal = true, .shares = true};
    BpnChart calibration = {"predicted probability", "share of rows", .diagonal = true,
                            .shares = true};

    for (int r = 0; r < sample.count; r++) {
        predict_row(&sample, r);

        int claim = binary ? positive : sample.predicted;

        actual[r] = (int)sample.targets[0];
        claimed[r] = sample.scores[claim];
        happened[r] = actual[r] == claim;
        flagged[r] = sample.predicted == claim;
        for (int c = 0; c < curves; c++)
            scores[c * sample.count + r] = sample.scores[classes[c]];
    }
    for (int c = 0; c < curves; c++) {
        BpnSeries style = {bpn_escape(bpn_from_utf8(target->labels[classes[c]])), c, .line = true};

        trace_roc(bpn_add_series(&roc, style, sample.count + 1), scores + c * sample.count, actual,
                  sample.count, classes[c]);
    }

    BpnSeries style = {binary ? ((BpnSeries *)linitial(roc.series))->label : "the predicted class",
                       .line = true, .dots = true};

    trace_calibration(bpn_add_series(&calibration, style, CALIBRATION_BINS), claimed, happened,
                      sample.count);
    if (binary && bpn_has_probabilities(head))
        mark_threshold(head, happened, flagged, sample.count, &roc, &calibration);
    add_chart(page, &sample, "ROC",
              binary                         ? "At every threshold. The dashed line is chance."
              : curves < target->label_count ? "The commonest classes, each against the rest."
                                             : "Each class against the rest.",
              &roc);
    if (bpn_has_probabilities(head))
        add_chart(page, &sample, "Calibration", "On the dashed line, 0.7 means 7 rows in 10.",
                  &calibration);
}

void bpn_report_curves(StringInfo page, BpnLoadedModel *loaded, const BpnScan *scan,
                       const double *class_rows)
{
    switch (loaded->model.predictor.head.kind) {
    case BPN_HEAD_VALUES:
    case BPN_HEAD_AMOUNTS:
        add_scatter_charts(page, loaded, scan);
        if (loaded->model.predictor.head.levels > 0)
            add_coverage_chart(page, loaded, scan);
        break;
    case BPN_HEAD_CLASSES:
        add_class_charts(page, loaded, scan, class_rows);
        break;
    }
}
