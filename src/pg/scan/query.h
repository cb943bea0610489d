/* The caller's query: one read-only SELECT, run once with the caller's rights. Needs SPI. */
#ifndef BPN_QUERY_H
#define BPN_QUERY_H

#include "pg/scan/pass.h"

#include "executor/spi.h"

typedef struct BpnQuery {
    const char *role; /* what errors call it */
    const char *sql;
    SPIPlanPtr plan;
    TupleDesc columns;
    List *target_list;
    int32 extra_money_decimals; /* those of the session, or of the model that reads the rows */
} BpnQuery;

BpnQuery bpn_prepare_query(const char *sql, const char *role);
void bpn_run_query(const BpnQuery *query, BpnPass *pass);
/* For a receiver: the query is planned again if the catalog changes, and its columns could too. */
void bpn_check_query_columns(const BpnQuery *query, TupleDesc columns);

/* A column by the name that a user wrote: exactly, else as SQL would read it. -1 if none. */
int bpn_try_column(const BpnQuery *query, const char *written);
/* The same, but none is an error, which says what `purpose` named it. */
int bpn_require_column(const BpnQuery *query, const char *written, const char *purpose);

static inline char *bpn_column_name(const BpnQuery *query, int attribute)
{
    return NameStr(TupleDescAttr(query->columns, attribute)->attname);
}

#endif
