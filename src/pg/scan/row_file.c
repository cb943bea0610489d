/* Buffers rows into a temporary file, and lends its descriptor to the worker. */
#include "pg/scan/row_file.h"

#include <fcntl.h>
#include <unistd.h>

#include "commands/tablespace.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

/* Small enough to stay in the processor's cache until the kernel has copied it. */
#define BUFFER_BYTES (256 * 1024)

BpnRowFile bpn_create_row_file(void)
{
    PrepareTempTablespaces();
    return (BpnRowFile){.file = OpenTemporaryFile(false),
                        .buffer = palloc0(BUFFER_BYTES),
                        .capacity = BUFFER_BYTES};
}

static void name_rows(void *argument)
{
    errcontext("copying the query's rows for bpn_worker");
    if (geterrcode() == ERRCODE_CONFIGURATION_LIMIT_EXCEEDED || geterrcode() == ERRCODE_DISK_FULL)
        errhint("Rows take 4 or 8 bytes a value, and text its length. Select fewer, or allow more "
                "temporary space (temp_file_limit).");
}

void bpn_write_row_file(File file, off_t offset, char *bytes, Size size)
{
    ErrorContextCallback context = {error_context_stack, name_rows, NULL};

    error_context_stack = &context;
    if (size > 0 &&
        FileWrite(file, bytes, (int)size, offset, WAIT_EVENT_BUFFILE_WRITE) != (int)size)
        ereport(ERROR, errcode_for_file_access(),
                errmsg("could not write to a temporary file: %m"));
    error_context_stack = context.previous;
}

static void check_row_count(const BpnRowFile *file)
{
    if (file->rows > BPN_MAX_ROWS)
        BPN_ERROR(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "Select a sample, with TABLESAMPLE for example.",
                  "the query returns more than " INT64_FORMAT " rows", BPN_MAX_ROWS);
}

void bpn_flush_rows(BpnRowFile *file)
{
    check_row_count(file);
    bpn_write_row_file(file->file, file->written, file->buffer, file->used);
    file->written += (off_t)file->used;
    file->used = 0;
}

off_t bpn_reserve_rows(BpnRowFile *file)
{
    off_t start = file->written;

    check_row_count(file);
    file->written = file->rows * file->row_bytes;
    /* PostgreSQL counts a file against the limit by the last byte that its owner wrote. */
    if (temp_file_limit >= 0 && file->written > start)
        bpn_write_row_file(file->file, file->written - 1, &(char){0}, 1);
    return start;
}

File bpn_join_row_file(const char *path)
{
    File file = PathNameOpenFile(path, O_WRONLY | PG_BINARY);

    if (file < 0)
        ereport(ERROR, errcode_for_file_access(), errmsg("could not open a temporary file: %m"));
    return file;
}

void bpn_append_bytes(BpnRowFile *file, const char *bytes, Size size)
{
    if (file->used + size > file->capacity)
        bpn_flush_rows(file);
    memcpy(file->buffer + file->used, bytes, size);
    file->used += size;
}

void bpn_read_row_file(const BpnRowFile *file, off_t offset, char *bytes, int size)
{
    if (size > 0 && FileRead(file->file, bytes, size, offset, WAIT_EVENT_BUFFILE_READ) != size)
        ereport(ERROR, errcode_for_file_access(),
                errmsg("could not read from a temporary file: %m"));
}

void bpn_append_file(BpnRowFile *file, BpnRowFile *other)
{
    bpn_flush_rows(file);
    bpn_flush_rows(other);
    for (off_t done = 0; done < other->written; done += BUFFER_BYTES) {
        CHECK_FOR_INTERRUPTS();
        file->used = (Size)Min(other->written - done, BUFFER_BYTES);
        bpn_read_row_file(other, done, file->buffer, (int)file->used);
        bpn_flush_rows(file);
    }
}

void bpn_clear_field(const BpnField *field, char *row)
{
    if (field->cell == BPN_CELL_CODE)
        *(uint32 *)(row + field->offset) = BPN_NULL_CODE;
    else if (field->cell != BPN_CELL_NONE)
        for (int i = 0; i < field->length; i++)
            bpn_set_real(row + field->offset, field->cell == BPN_CELL_DOUBLE, i, NAN);
}

static void place_field(BpnRowFile *file, BpnField *field)
{
    bool doubles = field->cell == BPN_CELL_DOUBLE;

    file->has_doubles |= doubles;
    field->offset = doubles ? (int32)TYPEALIGN(sizeof(double), file->cell_bytes) : file->cell_bytes;
    file->cell_bytes = field->offset + field->length * bpn_cell_bytes(field->cell);
    file->row_bytes =
        file->has_doubles ? (int32)TYPEALIGN(sizeof(double), file->cell_bytes) : file->cell_bytes;
    if ((Size)file->row_bytes > file->capacity) {
        file->capacity = 2 * (Size)file->row_bytes;
        file->buffer = repalloc(file->buffer, file->capacity);
    }
}

static void copy_rows(BpnRowFile *file, int32 old_bytes, List *fields, BpnRowEditor *edit,
                      void *context)
{
    int64 rows = file->rows;
    int64 most = Max(BUFFER_BYTES / old_bytes, 1);
    char *old_rows = palloc(most * old_bytes);
    File old = file->file;
    ListCell *cell;

    file->file = OpenTemporaryFile(false);
    file->rows = file->written = 0;
    for (int64 number = 0; number < rows;) {
        int size = (int)(Min(most, rows - number) * old_bytes);

        if (FileRead(old, old_rows, size, number * old_bytes, WAIT_EVENT_BUFFILE_READ) != size)
            ereport(ERROR, errcode_for_file_access(),
                    errmsg("could not read from a temporary file: %m"));
        for (int at = 0; at < size; at += old_bytes, number++) {
            char *row = memcpy(bpn_next_row(file), old_rows + at, old_bytes);

            CHECK_FOR_INTERRUPTS();
            foreach (cell, fields)
                bpn_clear_field(lfirst(cell), row);
            if (!edit || edit(context, number, row))
                bpn_keep_row(file);
        }
    }
    bpn_flush_rows(file);
    pfree(old_rows);
    FileClose(old);
}

void bpn_add_fields(BpnRowFile *file, List *fields, BpnRowEditor *edit, void *context)
{
    int32 old_bytes = file->row_bytes;
    ListCell *cell;

    bpn_flush_rows(file);
    foreach (cell, fields)
        place_field(file, lfirst(cell));
    if (file->rows > 0)
        copy_rows(file, old_bytes, fields, edit, context);
}

void bpn_add_field(BpnRowFile *file, BpnField *field)
{
    bpn_add_fields(file, list_make1(field), NULL, NULL);
}

/* A file whose descriptor the worker may hold. No two temporary files have the same path. */
typedef struct Loan {
    struct Loan *next;
    ResourceOwner owner;
    char path[FLEXIBLE_ARRAY_MEMBER];
} Loan;

static Loan *loans;

/* Removing a file frees nothing while a stopped or stuck worker has it open. Emptying it does. */
static void recall_loans(ResourceReleasePhase phase, bool commit, bool top_level, void *argument)
{
    for (Loan **link = &loans; phase == RESOURCE_RELEASE_BEFORE_LOCKS && *link;) {
        Loan *loan = *link;

        if (loan->owner != CurrentResourceOwner) {
            link = &loan->next;
            continue;
        }
        if (!commit && truncate(loan->path, 0) != 0 && errno != ENOENT)
            ereport(LOG, errcode_for_file_access(),
                    errmsg("could not truncate file \"%s\": %m", loan->path));
        *link = loan->next;
        pfree(loan);
    }
}

static void note_loan(const char *path)
{
    static bool registered;
    Size size = strlen(path) + 1;

    if (!registered)
        RegisterResourceReleaseCallback(recall_loans, NULL);
    registered = true;

    Loan *loan = MemoryContextAlloc(TopMemoryContext, offsetof(Loan, path) + size);

    loan->next = loans;
    loan->owner = CurrentResourceOwner;
    memcpy(loan->path, path, size);
    loans = loan;
}

int bpn_row_file_descriptor(const BpnRowFile *file)
{
    /* PostgreSQL closes descriptors when it is short of them. This opens it again. */
    if (FileSize(file->file) < 0)
        ereport(ERROR, errcode_for_file_access(), errmsg("could not open a temporary file: %m"));
    note_loan(FilePathName(file->file));
    return FileGetRawDesc(file->file);
}
