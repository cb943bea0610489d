/*
 * Reads a batch node's input. Rows that are read ahead go into blocks: their features into each
 * group's ring, and the other columns that the node needs into the block itself.
 *
 * Some things may be done only for a row that has been asked for: to fail, and to look up a model.
 * A row that needs either is held: it stays in the input's slot, and nothing more is read until the
 * rows before it are gone. If it failed, it is then passed on singly, and fails again in its turn.
 *
 * If the rows may not all be wanted, the reader stays no further ahead than it has come. Its rings
 * then last for one stretch, several times as long as all before it, so that each job, and the
 * device that the worker chooses for it, suits the rows that it gets.
 */
#include "pg/batch/reader.h"

#include "access/relscan.h"
#include "access/sysattr.h"
#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "pg/batch/batch.h"

#define KEPT_BYTES (2 << 20) /* a block is cut short once it keeps this much of its input */
#define RING_BYTES (2 << 20) /* for a block of one model's features and outputs */
#define ALL_RING_BYTES (4 << 20)
#define SINGLE_ROWS 32 /* before a reader that may be stopped starts to read ahead */
#define STRETCH_GROWTH 8

/* Where a row came from: for going backwards, and for WHERE CURRENT OF. */
typedef struct Place {
    int64 number; /* among the input's rows, from 1 */
    ItemPointerData tid;
} Place;

typedef struct Block {
    int rows;
    Place *places;
    NullableDatum *kept;
    MemoryContext context; /* for those not passed by value */
} Block;

typedef enum Outcome {
    ROW_READ,
    ROW_FILTERED,
    ROW_NEEDS_MODEL,
    ROW_FAILED
} Outcome;

typedef struct Stretch {
    int block_rows; /* 0 if there is no stretch */
    int64 end;      /* the value of `passed` at which it ends; 0 if it goes on to the last row */
    Block blocks[BPN_RING_BLOCKS];
    uint64 filled;
    uint64 returned; /* blocks that are done with */
    int next_row;    /* of the block after those; 0 if it has not been awaited */
} Stretch;

struct BpnReadAhead {
    CustomScanState *node;
    BpnCurrentRow *current;
    List *groups;
    ExprState *early;
    bool catches;
    int kept_count;
    int *kept_columns; /* rising */
    ScanState *table;  /* the scan whose row the input's is, if any */
    MemoryContext context;

    Stretch stretch;
    int64 passed;         /* rows that got past the early conditions */
    int64 input_position; /* as Place counts, and one more after the last row */
    int64 position;       /* the same for the current row */
    bool exhausted;
    TupleTableSlot *held;
    bool held_failed;
};

/* As WHERE CURRENT OF looks for it. */
static ScanState *find_table_scan(PlanState *node)
{
    switch ((int)nodeTag(node)) {
    case T_SubqueryScanState:
        return find_table_scan(((SubqueryScanState *)node)->subplan);
    case T_ResultState:
    case T_LimitState:
        return outerPlanState(node) ? find_table_scan(outerPlanState(node)) : NULL;
    case T_SeqScanState:
    case T_SampleScanState:
    case T_IndexScanState:
    case T_IndexOnlyScanState:
    case T_BitmapHeapScanState:
    case T_TidScanState:
    case T_TidRangeScanState:
    case T_ForeignScanState:
    case T_CustomScanState:
        return ((ScanState *)node)->ss_currentRelation ? (ScanState *)node : NULL;
    default:
        return NULL;
    }
}

BpnReadAhead *bpn_create_reader(CustomScanState *node, BpnCurrentRow *current, List *groups,
                                List *early, Node *wanted)
{
    BpnReadAhead *reader = palloc(sizeof(BpnReadAhead));
    CustomScan *plan = (CustomScan *)node->ss.ps.plan;
    TupleTableSlot *slot = node->ss.ss_ScanTupleSlot;
    int columns = slot->tts_tupleDescriptor->natts;
    Bitmapset *read = NULL;

    *reader = (BpnReadAhead){.node = node,
                             .current = current,
                             .groups = groups,
                             .early = ExecInitQual(early, &node->ss.ps),
                             .catches = bpn_private(plan, BPN_PRIVATE_CATCHES),
                             .kept_columns = palloc(columns * sizeof(int)),
                             .table = find_table_scan(outerPlanState(node)),
                             .context = AllocSetContextCreate(CurrentMemoryContext, "bpn batch",
                                                              ALLOCSET_DEFAULT_SIZES)};
    pull_varattnos(wanted, INDEX_VAR, &read);
    for (int c = 0; c < columns; c++) {
        slot->tts_isnull[c] = true;
        if (bms_is_member(c + 1 - FirstLowInvalidHeapAttributeNumber, read))
            reader->kept_columns[reader->kept_count++] = c;
    }
    if (reader->table) {
        node->ss.ss_currentRelation = reader->table->ss_currentRelation;
        slot->tts_tableOid = RelationGetRelid(node->ss.ss_currentRelation);
    }
    return reader;
}

static Place place_of_input(const BpnReadAhead *reader)
{
    Place place = {.number = reader->input_position};

    if (reader->table)
        place.tid = IsA(reader->table, IndexOnlyScanState)
                        ? ((IndexOnlyScanState *)reader->table)->ioss_ScanDesc->xs_heaptid
                        : reader->table->ss_ScanTupleSlot->tts_tid;
    return place;
}

/* `columns` is the input's slot, or the node's own. `block` is -1 for the former. */
static void make_current(BpnReadAhead *reader, TupleTableSlot *columns, Place place, int block,
                         int row)
{
    BpnCurrentRow *current = reader->current;

    ExecStoreVirtualTuple(reader->node->ss.ss_ScanTupleSlot)->tts_tid = place.tid;
    reader->position = place.number;
    current->context->ecxt_scantuple = columns;
    current->block = block;
    current->row = row;
    current->serial++;
}

/* The held row or the input's next, in the direction of the scan; NULL if there is none. */
static TupleTableSlot *take_input(BpnReadAhead *reader)
{
    TupleTableSlot *input = reader->held;

    if (!input) {
        bool forward = ScanDirectionIsForward(reader->node->ss.ps.state->es_direction);

        if (forward && reader->exhausted)
            return NULL;
        input = ExecProcNode(outerPlanState(reader->node));
        reader->input_position = Max(reader->input_position + (forward ? 1 : -1), 0);
        reader->exhausted = forward && TupIsNull(input);
    }
    reader->held = NULL;
    reader->held_failed = false;
    ResetExprContext(reader->current->context);
    reader->current->context->ecxt_scantuple = input;
    return TupIsNull(input) ? NULL : input;
}

static bool next_single_row(BpnReadAhead *reader)
{
    TupleTableSlot *input;

    while ((input = take_input(reader)) && !ExecQual(reader->early, reader->current->context))
        InstrCountFiltered1(reader->node, 1);
    reader->position = reader->input_position;
    if (!input)
        return false;
    reader->passed++;
    make_current(reader, input, place_of_input(reader), -1, 0);
    return true;
}

static void start_stretch(BpnReadAhead *reader, bool to_the_end)
{
    Stretch *stretch = &reader->stretch;
    int64 rows =
        Min(BPN_MAX_BLOCK_ROWS, KEPT_BYTES / sizeof(NullableDatum) / (reader->kept_count + 1));

    stretch->end = to_the_end ? 0 : reader->passed * STRETCH_GROWTH;
    stretch->block_rows = (int)(to_the_end ? rows : Min(rows, stretch->end / BPN_RING_BLOCKS));
    for (Block *block = stretch->blocks; block < stretch->blocks + BPN_RING_BLOCKS; block++) {
        block->places = MemoryContextAlloc(reader->context, sizeof(Place) * stretch->block_rows);
        block->kept = MemoryContextAlloc(
            reader->context, sizeof(NullableDatum) * stretch->block_rows * reader->kept_count);
        block->context =
            AllocSetContextCreate(reader->context, "bpn block", ALLOCSET_START_SMALL_SIZES);
    }
}

static void end_stretch(BpnReadAhead *reader)
{
    ListCell *cell;

    if (reader->stretch.block_rows == 0)
        return;
    foreach (cell, reader->groups)
        ((BpnCallGroup *)lfirst(cell))->ring = NULL;
    MemoryContextReset(reader->context);
    reader->stretch = (Stretch){0};
}

static Outcome read_features(const BpnReadAhead *reader)
{
    ListCell *cell;

    if (!ExecQual(reader->early, reader->current->context))
        return ROW_FILTERED;
    foreach (cell, reader->groups) {
        BpnCallGroup *group = lfirst(cell);

        group->wanted = bpn_group_is_wanted(group);
        if (group->wanted && !group->ring)
            return ROW_NEEDS_MODEL;
        group->raw = group->wanted && !group->borrows_ring ? bpn_read_group(group) : NULL;
    }
    return ROW_READ;
}

/*
 * There is no subtransaction to clean up after the error, so this is only for code that holds
 * nothing but memory (bpn_is_catchable), and only for errors that a value causes.
 */
static Outcome try_to_read_features(const BpnReadAhead *reader)
{
    MemoryContext context = CurrentMemoryContext;
    volatile Outcome outcome = ROW_FAILED;

    PG_TRY();
    {
        outcome = read_features(reader);
    }
    PG_CATCH();
    {
        int category = ERRCODE_TO_CATEGORY(geterrcode());

        if (category != ERRCODE_DATA_EXCEPTION &&
            category != ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION)
            PG_RE_THROW();
        MemoryContextSwitchTo(context);
        FlushErrorState();
    }
    PG_END_TRY();
    return outcome;
}

/* For the first group that the row wants and that has none. */
static void start_ring(BpnReadAhead *reader)
{
    Stretch *stretch = &reader->stretch;
    Size bytes = Min(RING_BYTES, ALL_RING_BYTES / list_length(reader->groups));
    ListCell *cell;

    foreach (cell, reader->groups) {
        BpnCallGroup *group = lfirst(cell);

        if (group->wanted && !group->ring) {
            bpn_start_ring(group, reader->groups, bytes, stretch->block_rows, reader->context);
            stretch->block_rows = Min(stretch->block_rows, bpn_ring_block_rows(group->ring));
            return;
        }
    }
}

/* With `asked_for`, no row comes before this one. */
static Outcome read_row(BpnReadAhead *reader, bool asked_for)
{
    MemoryContext before = MemoryContextSwitchTo(reader->current->context->ecxt_per_tuple_memory);
    Outcome outcome;

    while ((outcome = (reader->catches ? try_to_read_features : read_features)(reader)) ==
               ROW_NEEDS_MODEL &&
           asked_for)
        start_ring(reader);
    MemoryContextSwitchTo(before);
    return outcome;
}

/* Returns the bytes that it copied. */
static Size add_row(BpnReadAhead *reader, TupleTableSlot *input, Block *block)
{
    NullableDatum *kept = block->kept + (Size)block->rows * reader->kept_count;
    MemoryContext before = MemoryContextSwitchTo(block->context);
    Size bytes = 0;
    ListCell *cell;

    foreach (cell, reader->groups) {
        const BpnCallGroup *group = lfirst(cell);

        if (group->ring && !group->borrows_ring)
            bpn_put_row(group->ring, (int)(block - reader->stretch.blocks), block->rows,
                        group->raw);
    }
    if (reader->kept_count > 0)
        slot_getsomeattrs(input, reader->kept_columns[reader->kept_count - 1] + 1);
    for (int k = 0; k < reader->kept_count; k++) {
        int c = reader->kept_columns[k];

        kept[k] = (NullableDatum){input->tts_values[c], input->tts_isnull[c]};
#if PG_VERSION_NUM >= 180000
        const CompactAttribute *column = TupleDescCompactAttr(input->tts_tupleDescriptor, c);
#else
        Form_pg_attribute column = TupleDescAttr(input->tts_tupleDescriptor, c);
#endif

        if (!kept[k].isnull && !column->attbyval) {
            kept[k].value = datumCopy(kept[k].value, false, column->attlen);
            bytes += datumGetSize(kept[k].value, false, column->attlen);
        }
    }
    MemoryContextSwitchTo(before);
    block->places[block->rows++] = place_of_input(reader);
    reader->passed++;
    return bytes;
}

static void submit_block(BpnReadAhead *reader, int number)
{
    double passed = (double)reader->passed;
    /* An input that has outrun its estimate is likely to go on for as long again. */
    double left = reader->exhausted ? 0
                  : reader->stretch.end
                      ? (double)reader->stretch.end - passed
                      : Max(outerPlan(reader->node->ss.ps.plan)->plan_rows - passed, passed);
    MemoryContext before = MemoryContextSwitchTo(reader->current->context->ecxt_per_tuple_memory);
    int rows = reader->stretch.blocks[number].rows;
    ListCell *cell;

    foreach (cell, reader->groups) {
        const BpnCallGroup *group = lfirst(cell);

        if (group->ring && !group->borrows_ring)
            bpn_submit_block(group->ring, number, 1 + left / rows);
    }
    MemoryContextSwitchTo(before);
    reader->stretch.filled++;
}

static bool stretch_is_over(const BpnReadAhead *reader)
{
    return reader->exhausted || (reader->stretch.end && reader->passed >= reader->stretch.end);
}

static void fill_block(BpnReadAhead *reader)
{
    Stretch *stretch = &reader->stretch;
    int number = (int)(stretch->filled % BPN_RING_BLOCKS);
    Block *block = &stretch->blocks[number];
    int64 most = stretch->end ? reader->passed / BPN_RING_BLOCKS : BPN_MAX_BLOCK_ROWS;
    TupleTableSlot *input;
    Size bytes = 0;

    block->rows = 0;
    MemoryContextReset(block->context);
    while (block->rows < Min(most, stretch->block_rows) && bytes < KEPT_BYTES &&
           (input = take_input(reader))) {
        Outcome outcome =
            read_row(reader, block->rows == 0 && stretch->filled == stretch->returned);

        if (outcome == ROW_READ) {
            bytes += add_row(reader, input, block);
        } else if (outcome == ROW_FILTERED) {
            InstrCountFiltered1(reader->node, 1);
        } else {
            reader->held = input;
            reader->held_failed = outcome == ROW_FAILED;
            break;
        }
    }
    if (block->rows > 0)
        submit_block(reader, number);
}

static void await_block(const BpnReadAhead *reader, int number)
{
    MemoryContext before = MemoryContextSwitchTo(reader->current->context->ecxt_per_tuple_memory);
    ListCell *cell;

    foreach (cell, reader->groups) {
        const BpnCallGroup *group = lfirst(cell);

        if (group->ring && !group->borrows_ring)
            bpn_await_block(group->ring, number);
    }
    MemoryContextSwitchTo(before);
}

static void next_row_of_block(BpnReadAhead *reader)
{
    Stretch *stretch = &reader->stretch;
    TupleTableSlot *slot = reader->node->ss.ss_ScanTupleSlot;
    int number = (int)(stretch->returned % BPN_RING_BLOCKS);
    const Block *block = &stretch->blocks[number];
    int row = stretch->next_row;
    const NullableDatum *kept = block->kept + (Size)row * reader->kept_count;

    if (row == 0)
        await_block(reader, number);
    ResetExprContext(reader->current->context);
    for (int k = 0; k < reader->kept_count; k++) {
        slot->tts_values[reader->kept_columns[k]] = kept[k].value;
        slot->tts_isnull[reader->kept_columns[k]] = kept[k].isnull;
    }
    make_current(reader, slot, block->places[row], number, row);
    stretch->next_row = row + 1 < block->rows ? row + 1 : 0;
    stretch->returned += stretch->next_row == 0;
}

static bool reaches_end(const BpnReadAhead *reader, int item, bool client_reads_all)
{
    BpnReach reach = bpn_private((CustomScan *)reader->node->ss.ps.plan, item);

    return reach == BPN_REACH_ALL || (reach == BPN_REACH_AS_CLIENT && client_reads_all);
}

/* Fills the blocks that are free, if it may. */
static void read_ahead(BpnReadAhead *reader, bool client_reads_all)
{
    Stretch *stretch = &reader->stretch;
    bool idle = stretch->filled == stretch->returned;
    bool to_the_end = reaches_end(reader, BPN_PRIVATE_LIKELY, client_reads_all);
    bool harmless = reader->catches &&
                    bpn_private((CustomScan *)reader->node->ss.ps.plan, BPN_PRIVATE_INPUT_SAFE);

    if (idle && stretch_is_over(reader))
        end_stretch(reader);
    if (reader->node->ss.ps.state->es_epq_active || reader->exhausted ||
        (reader->held && (reader->held_failed || !idle)) ||
        !(harmless || reaches_end(reader, BPN_PRIVATE_SURE, client_reads_all)))
        return;
    if (stretch->block_rows == 0) {
        if (!to_the_end && reader->passed < SINGLE_ROWS)
            return;
        start_stretch(reader, to_the_end);
    }
    while (stretch->filled - stretch->returned < BPN_RING_BLOCKS && !stretch_is_over(reader)) {
        fill_block(reader);
        if (reader->held)
            break;
    }
}

/* Drops what was read ahead, and takes the input back to the current row. */
static void turn_back(BpnReadAhead *reader)
{
    end_stretch(reader);
    reader->held = NULL;
    reader->passed = 0;
    while (reader->input_position > reader->position)
        take_input(reader);
}

bool bpn_next_input(BpnReadAhead *reader, bool client_reads_all)
{
    const Stretch *stretch = &reader->stretch;

    ExecClearTuple(reader->node->ss.ss_ScanTupleSlot);
    if (ScanDirectionIsBackward(reader->node->ss.ps.state->es_direction))
        turn_back(reader);
    else if (stretch->next_row == 0)
        read_ahead(reader, client_reads_all);
    if (stretch->filled > stretch->returned) {
        next_row_of_block(reader);
        return true;
    }
    if (next_single_row(reader))
        return true;
    end_stretch(reader);
    return false;
}

void bpn_reset_reader(BpnReadAhead *reader)
{
    end_stretch(reader);
    ExecClearTuple(reader->node->ss.ss_ScanTupleSlot);
    reader->passed = reader->input_position = reader->position = 0;
    reader->exhausted = false;
    reader->held = NULL;
}
