/*
 * Fixed-size rows in a PostgreSQL temporary file, which obeys temp_file_limit, goes away on abort
 * and keeps the backend's memory flat.
 */
#ifndef BPN_ROW_FILE_H
#define BPN_ROW_FILE_H

#include "pg/bpn.h"

#include "storage/fd.h"

typedef struct BpnRowFile {
    File file;
    int64 rows;
    int32 row_bytes;
    int32 cell_bytes; /* of a row, before padding */
    bool has_doubles; /* then rows are padded to keep them aligned */
    off_t written;
    char *buffer;
    Size capacity;
    Size used;
} BpnRowFile;

BpnRowFile bpn_create_row_file(void);

/* Gives a field its place at the end of the row. In rows already written it is missing. */
void bpn_add_field(BpnRowFile *file, BpnField *field);

/* Returns whether the row is to be kept. `number` is the one that it had before. */
typedef bool BpnRowEditor(void *context, int64 number, char *row);

/* The same for a list of fields, in one pass, in which `edit` may fill them in. */
void bpn_add_fields(BpnRowFile *file, List *fields, BpnRowEditor *edit, void *context);

/* Makes the field missing in a row. */
void bpn_clear_field(const BpnField *field, char *row);

void bpn_flush_rows(BpnRowFile *file);

/* Leaves room for the rows that were counted but not buffered, and returns where it starts. */
off_t bpn_reserve_rows(BpnRowFile *file);
/* For the parallel workers that fill that room. */
File bpn_join_row_file(const char *path);
void bpn_write_row_file(File file, off_t offset, char *bytes, Size size);

/* For texts, which follow the rows. `size` is at most BPN_MAX_TEXT_BYTES. */
void bpn_append_bytes(BpnRowFile *file, const char *bytes, Size size);
void bpn_append_file(BpnRowFile *file, BpnRowFile *other);
void bpn_read_row_file(const BpnRowFile *file, off_t offset, char *bytes, int size);

/* Room for the next row, which counts once bpn_keep_row is called. */
static inline char *bpn_next_row(BpnRowFile *file)
{
    if (file->used + file->row_bytes > file->capacity)
        bpn_flush_rows(file);
    return file->buffer + file->used;
}

static inline void bpn_keep_row(BpnRowFile *file)
{
    file->used += file->row_bytes;
    file->rows++;
}

/* Valid only until PostgreSQL next opens a file. */
int bpn_row_file_descriptor(const BpnRowFile *file);

#endif
