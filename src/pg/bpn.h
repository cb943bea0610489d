/* What every file of the extension needs: errors, memory and text encodings. */
#ifndef BPN_H
#define BPN_H

#include "postgres.h"

#include "fmgr.h"
#include "nodes/execnodes.h"
#include "nodes/value.h"
#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

#include "protocol/messages.h"

__attribute__((noreturn)) void bpn_raise(const BpnError *error);
__attribute__((noreturn)) void bpn_raise_out_of_memory(void);
__attribute__((noreturn)) void bpn_refuse_option(BpnOption option, const char *problem,
                                                 const char *hint);

/* Every error of ours has a SQLSTATE, and a hint that says what to do. */
#define BPN_ERROR(sqlstate, hint, ...)                                                             \
    ereport(ERROR, errcode(sqlstate), errmsg(__VA_ARGS__), errhint("%s", hint))

/* The file that this library was loaded from, which need not be in pkglibdir. */
const char *bpn_library_path(void);

/* An arena whose memory belongs to `context`. */
BpnArena bpn_context_arena(MemoryContext context);

/* A model's text is UTF-8, whatever the database's encoding. Each may return its argument. */
const char *bpn_to_utf8(const char *string, int *length);
char *bpn_string_to_utf8(const char *string);
char *bpn_from_utf8(const char *string);

/* Refuses NULL, by the argument's name. */
Datum bpn_argument(FunctionCallInfo fcinfo, int number, const char *name);
char *bpn_text_argument(FunctionCallInfo fcinfo, int number, const char *name);

/* Sets a function up to return its rows at once, through bpn_return_row. */
void bpn_begin_rows(FunctionCallInfo fcinfo);
/* `nulls` may be NULL. */
void bpn_return_row(FunctionCallInfo fcinfo, Datum *values, bool *nulls);

/* Of `dimensions` dimensions, from real[]. */
Datum bpn_real_array(const void *reals, bool fp64, Oid element, int dimensions, int *lengths);

/* In lower case, by the database's collation. */
char *bpn_fold_case(const char *string);

/* The candidate that `word` is most likely a misspelling of, whatever the case; NULL if none is
 * near. */
const char *bpn_nearest(const char *word, const char *const *candidates, int count);

/* The one attribute of that name, or -1. `source` says in errors what `columns` describes. */
int bpn_find_attribute(TupleDesc columns, const char *name, const char *source);

/* The positions of the values, from the largest to the smallest. */
int *bpn_rank_downwards(const double *values, int count);

#endif
