/* Each chunk starts with its size and its first row, so a reader can list and sort them. */
#include "pg/scan/spool.h"

#include "miscadmin.h"
#include "utils/guc.h"

typedef struct Header {
    int64 first_row;
    int32 stream;
    int32 size;
} Header;

typedef struct Chunk {
    Header header;
    int64 offset; /* of its entries */
} Chunk;

struct BpnSpoolReader {
    File file;
    List *chunks;
    int next_chunk;
    const Chunk *chunk; /* whose entries are in `bytes` */
    StringInfoData bytes;
};

static int32 room_for(BpnEntry entry)
{
    return (int32)INTALIGN(sizeof entry + entry.size);
}

char *bpn_add_entry(StringInfo chunk, BpnEntry entry)
{
    enlargeStringInfo(chunk, room_for(entry));

    BpnEntry *added = (BpnEntry *)(chunk->data + chunk->len);

    chunk->len += room_for(entry);
    ((int32 *)(chunk->data + chunk->len))[-1] = 0; /* the padding */
    *added = entry;
    return (char *)(added + 1);
}

void bpn_repeat_entry(StringInfo chunk, int32 place, int32 row)
{
    BpnEntry earlier = ((const BpnEntry *)(chunk->data + place))[-1];
    char *copy = bpn_add_entry(chunk, (BpnEntry){row, earlier.tag, earlier.size});

    memcpy(copy, chunk->data + place, earlier.size);
}

static File file_of(BpnSpool *spool)
{
    return spool->file ? spool->file : (spool->file = bpn_create_temp_file());
}

int64 bpn_write_chunk(BpnSpool *spool, int stream, int64 first_row, StringInfo chunk)
{
    Header header = {first_row, stream, chunk->len};
    int64 size = (int64)sizeof header + chunk->len;
    int64 start =
        spool->shared ? (int64)pg_atomic_fetch_add_u64(&spool->shared->size, size) : spool->size;
    int64 offset = start + (int64)sizeof header;

    spool->size = start + size;
    bpn_write_temp_file(file_of(spool), start, &header, sizeof header);
    bpn_write_temp_file(spool->file, offset, chunk->data, chunk->len);
    chunk->len = 0;
    return offset;
}

void bpn_close_spool(BpnSpool *spool)
{
    if (spool->file)
        FileClose(spool->file);
    *spool = (BpnSpool){0};
}

void bpn_share_spool(BpnSpool *spool, BpnSharedSpool *shared)
{
    strlcpy(shared->path, FilePathName(file_of(spool)), sizeof shared->path);
    pg_atomic_init_u64(&shared->size, spool->size);
    spool->shared = shared;
}

void bpn_join_spool(BpnSpool *spool, BpnSharedSpool *shared)
{
    spool->file = bpn_join_temp_file(shared->path);
    spool->shared = shared;
}

/* PostgreSQL counts a file by the last byte that its owner wrote, so this adds an empty chunk. */
void bpn_charge_for_spool(BpnSpool *spool)
{
    int64 size = (int64)pg_atomic_read_u64(&spool->shared->size);

    if (temp_file_limit >= 0 && size > spool->size)
        bpn_write_chunk(spool, BPN_NO_STREAM, 0, &(StringInfoData){0});
    else
        spool->size = size;
}

static int compare_chunks(const ListCell *left, const ListCell *right)
{
    int64 a = ((const Chunk *)lfirst(left))->header.first_row;
    int64 b = ((const Chunk *)lfirst(right))->header.first_row;

    return (a > b) - (a < b);
}

BpnSpoolReader *bpn_open_spool(const BpnSpool *spool, int stream)
{
    BpnSpoolReader *reader = palloc0(sizeof(BpnSpoolReader));
    Chunk chunk;

    for (int64 at = 0; at < spool->size; at = chunk.offset + chunk.header.size) {
        CHECK_FOR_INTERRUPTS();
        bpn_read_temp_file(spool->file, at, &chunk.header, sizeof(Header));
        chunk.offset = at + (int64)sizeof(Header);
        if (chunk.header.stream == stream)
            reader->chunks =
                lappend(reader->chunks, memcpy(palloc(sizeof chunk), &chunk, sizeof chunk));
    }
    list_sort(reader->chunks, compare_chunks);
    reader->file = spool->file;
    initStringInfo(&reader->bytes);
    return reader;
}

static bool next_chunk_has_begun(const BpnSpoolReader *reader, int64 row)
{
    return reader->next_chunk < list_length(reader->chunks) &&
           ((const Chunk *)list_nth(reader->chunks, reader->next_chunk))->header.first_row <= row;
}

static void load_chunk(BpnSpoolReader *reader, int64 row)
{
    while (next_chunk_has_begun(reader, row))
        reader->chunk = list_nth(reader->chunks, reader->next_chunk++);
    resetStringInfo(&reader->bytes);
    enlargeStringInfo(&reader->bytes, reader->chunk->header.size);
    reader->bytes.len = reader->chunk->header.size;
    bpn_read_temp_file(reader->file, reader->chunk->offset, reader->bytes.data, reader->bytes.len);
}

const BpnEntry *bpn_next_entry(BpnSpoolReader *reader, int64 row)
{
    StringInfo bytes = &reader->bytes;

    if (next_chunk_has_begun(reader, row))
        load_chunk(reader, row);
    while (bytes->cursor < bytes->len) {
        const BpnEntry *entry = (const BpnEntry *)(bytes->data + bytes->cursor);
        int64 own_row = reader->chunk->header.first_row + entry->row;

        if (own_row > row)
            break;
        bytes->cursor += room_for(*entry);
        if (own_row == row)
            return entry;
    }
    return NULL;
}

int64 bpn_entry_offset(const BpnSpoolReader *reader, const BpnEntry *entry)
{
    return reader->chunk->offset + ((const char *)(entry + 1) - reader->bytes.data);
}
