/* PostgreSQL's temporary files obey temp_file_limit, go away on abort and keep memory flat. */
#ifndef BPN_TEMP_FILE_H
#define BPN_TEMP_FILE_H

#include "pg/bpn.h"

#include "storage/fd.h"

File bpn_create_temp_file(void);
/* For a parallel worker, of a file that its leader made. */
File bpn_join_temp_file(const char *path);

void bpn_write_temp_file(File file, off_t offset, const void *bytes, Size size);
void bpn_read_temp_file(File file, off_t offset, void *bytes, Size size);

/* A descriptor for bpn_worker. It is valid only until PostgreSQL next opens a file. */
int bpn_lend_temp_file(File file);
/* Frees its room even if bpn_worker still has it open. */
void bpn_discard_temp_file(File file);

#endif
