/*
 * The dictionaries must come out the same wherever the parcels end. Mostly they do if each value is
 * added with its count. But what a dictionary does when it is full depends on its counts at that
 * moment. So in a parcel that may fill it, its values are counted one at a time, as they came.
 */
#include "pg/scan/codes.h"

#include "pg/scan/path_census.h"

#define ROWS_TO_REPEAT 65536

void bpn_refuse_many_classes(const char *column)
{
    BPN_ERROR(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "Group the classes, or use task => 'regression'.",
              "column \"%s\" has more than %d classes", column, BPN_MAX_CLASSES);
}

/* A target that may yet prove to be a number forgets its rarer values from here on. */
static void outgrow_classes(BpnScanColumn *column)
{
    if (!column->census ||
        column->census->rows[BPN_SPELT_WORD] > column->present - BPN_MAX_CLASSES / 2)
        bpn_refuse_many_classes(column->name);
    column->dictionary->budget = column->dictionary->bytes;
}

static BpnCategory *add_category(BpnScanColumn *column, const BpnTalliedValue *value)
{
    if (!column->dictionary->budget && bpn_dictionary_size(column->dictionary) == BPN_MAX_CLASSES)
        outgrow_classes(column);

    BpnCategory *category = bpn_add_hashed_category(column->dictionary, bpn_key_of(value),
                                                    value->key_hash, bpn_label_of(value));

    memcpy(category->order, value->order, sizeof category->order);
    category->spelling = value->spelling;
    if (column->keeper && category->code == column->keeper->early_codes)
        bpn_keep_early(column->keeper, bpn_value_to_keep(column, value));
    return category;
}

static BpnCategory *find_category(const BpnScanColumn *column, const BpnTalliedValue *value)
{
    BpnCategory *category =
        bpn_find_hashed_category(column->dictionary, bpn_key_of(value), value->key_hash);

    if (category || !column->dictionary->loose)
        return category;
    return bpn_match_category(column->dictionary,
                              &(BpnScalar){.json_number = value->json_number,
                                           .json_boolean = value->json_boolean,
                                           .text = bpn_label_of(value),
                                           .length = value->label_length},
                              column->column.type);
}

/* A uuid that nobody listed is most often a primary key. */
static bool may_be_a_key(const BpnScanColumn *column)
{
    return column->column.type == BPN_TYPE_UUID && column->column.optional &&
           column->if_unseen == BPN_UNSEEN_IS_ADDED &&
           column->dictionary->next_code == column->present;
}

/* Such a key gets no labels, and an integer target that has many values is no class. */
static bool has_had_enough(const BpnScanColumn *column)
{
    if (column->field.cell != BPN_CELL_CODE)
        return bpn_dictionary_size(column->dictionary) > BPN_FEW_VALUES;
    return may_be_a_key(column) && column->present >= ROWS_TO_REPEAT;
}

/* Returns the value's code. */
static uint32 count_value(BpnScanColumn *column, const BpnTalliedValue *value, uint32 rows)
{
    bool enough = has_had_enough(column);

    column->present += rows;
    if (enough)
        return (column->dictionary->next_code += rows) - 1;

    BpnCategory *category = find_category(column, value);

    if (!category && column->if_unseen == BPN_UNSEEN_IS_ERROR)
        BPN_ERROR(ERRCODE_DATA_EXCEPTION, "Leave its rows out, or train without \"warm_start\".",
                  "column \"%s\" has the class \"%s\", which the model does not", column->name,
                  bpn_from_utf8(bpn_label_of(value)));
    if (!category && column->if_unseen != BPN_UNSEEN_IS_ADDED)
        return (uint32)column->field.label_count;
    category = category ? category : add_category(column, value);
    category->count += rows;
    if (column->census)
        column->census->rows[value->spelling] += rows;
    return category->code;
}

/* With `looks` it leaves out the values that the dictionary has already. */
static bool has_room(const BpnScanColumn *column, BpnPackedTally *tally, bool looks)
{
    const BpnDictionary *dictionary = column->dictionary;
    Size most = dictionary->budget ? dictionary->budget : BPN_MAX_CLASSES;
    Size used = dictionary->budget ? dictionary->bytes : (Size)bpn_dictionary_size(dictionary);

    for (BpnTalliedValue *value = NULL; used <= most && (value = bpn_next_tallied(tally, value));)
        if (!looks || !find_category(column, value))
            used +=
                dictionary->budget ? bpn_category_bytes(value->key_length, value->label_length) : 1;
    return used <= most;
}

/* If few values repeat, looking them up beforehand would cost more than counting by row does. */
static bool order_may_matter(const BpnScanColumn *column, BpnPackedTally *tally)
{
    if (column->if_unseen != BPN_UNSEEN_IS_ADDED || column->field.cell != BPN_CELL_CODE ||
        has_had_enough(column))
        return false;
    return may_be_a_key(column) ||
           !(has_room(column, tally, false) ||
             (2 * tally->count < tally->order_length && has_room(column, tally, true)));
}

/* Across the columns too, since ids raise their budgets from one reserve. */
static void count_by_row(List *columns, List *tallies, int32 rows)
{
    ListCell *column;
    ListCell *tally;

    for (int32 r = 0; columns && r < rows; r++)
        forboth(column, columns, tally, tallies)
        {
            uint32 *place = &bpn_packed_order(lfirst(tally))[r];

            if (*place != BPN_NULL_CODE)
                *place = count_value(lfirst(column), bpn_tallied_at(lfirst(tally), *place), 1);
        }
}

static bool is_counted(const BpnScanColumn *column)
{
    return !column->paths && column->column.bag != BPN_BAG_OF_TAGS;
}

void bpn_give_codes(List *columns, BpnParcel *parcel)
{
    BpnPackedTally *tally = parcel->tallies;
    List *ordered = NIL;
    List *tallies = NIL;
    ListCell *cell;

    foreach (cell, columns) {
        BpnScanColumn *column = lfirst(cell);

        tally->codes_by_row = is_counted(column) && order_may_matter(column, tally);
        if (tally->codes_by_row) {
            ordered = lappend(ordered, column);
            tallies = lappend(tallies, tally);
        } else if (is_counted(column)) {
            for (BpnTalliedValue *value = NULL; (value = bpn_next_tallied(tally, value));)
                value->tallied.code = count_value(column, value, value->tallied.count);
        } else if (column->paths) {
            bpn_count_paths(column->paths, tally);
        }
        tally = bpn_next_tally(tally);
    }
    count_by_row(ordered, tallies, parcel->rows);
    tally = parcel->tallies;
    foreach (cell, columns) {
        const BpnScanColumn *column = lfirst(cell);

        tally->early_codes = column->keeper ? column->keeper->early_codes : 0;
        tally->has_had_enough = is_counted(column) && has_had_enough(column);
        tally = bpn_next_tally(tally);
    }
}
