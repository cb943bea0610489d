/* Finds models by name in the tables bpn_models, through SPI, as the caller. */
#ifndef BPN_CATALOG_H
#define BPN_CATALOG_H

#include "pg/store/cache.h"

#define BPN_MODELS_TABLE "bpn_models"

/* [schema.]name[@version] */
typedef struct BpnModelName {
    const char *written;
    char *schema; /* or NULL */
    char *name;
    int32 version; /* or 0 */
} BpnModelName;

/* All that the result of a look-up depends on. */
typedef struct BpnVisibility {
    uint64 generation;
    TransactionId xmin;
    TransactionId xmax;
    int64 running;
    CommandId command;
    SubTransactionId subtransaction;
    Oid role;
} BpnVisibility;

/* A call site's model, with what is needed to tell that it still is. */
typedef struct BpnLookup {
    BpnPin *pin;
    MemoryContext context;
    text *name;    /* NULL if the last look-up may not be used again */
    HTAB *earlier; /* the headers of the models that other names gave, if there were any */
    char *search_path;
    BpnVisibility visibility;
} BpnLookup;

void bpn_init_catalog(void);

BpnModelName bpn_parse_model_name(const char *written);
/* The named schema, which the caller may use; InvalidOid if it is missing and that is allowed. */
Oid bpn_named_schema(const BpnModelName *name, bool missing_ok);
/* The schemas to look in for a name, in order. */
List *bpn_schemas_to_search(const BpnModelName *name);
/* A schema's table, or InvalidOid. One of that name with other columns is an error. */
Oid bpn_find_models_table(Oid schema);
/* The quoted name of a schema's table. */
char *bpn_models_table(Oid schema);
/* Needs SPI, to look for a name that is near. */
__attribute__((noreturn)) void bpn_model_not_found(const BpnModelName *name);

BpnLookup bpn_start_lookup(MemoryContext context);
/* The model that the statement's snapshot sees. */
BpnLoadedModel *bpn_look_up_model(BpnLookup *lookup, text *name);
/* The same for one use. The model stays until the current memory context is reset. */
BpnLoadedModel *bpn_open_model(const char *name);
/* For a volatile function, which also sees what its own statement has stored so far. */
BpnLoadedModel *bpn_open_latest_model(const char *name);

#endif
