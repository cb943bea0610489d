/*
 * A look-up is a query, so rights, row security and snapshots apply as they do to any table. To
 * spare one for each row, a call site repeats its results while nothing that they depend on has
 * changed.
 */
#include "pg/store/catalog.h"

#include <ctype.h>

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#define MAX_NAME_BYTES 200
#define MOST_SUGGESTIONS 1000 /* names that one which was not found is compared with */

/* A prepared look-up in one schema. The plan cache keeps it right as rights and policies change. */
typedef struct Statement {
    struct Statement *next;
    char *sql;
    SPIPlanPtr plan;
} Statement;

static Statement *statements;

/* What a name gave a call site that has since gone on to others. */
typedef struct EarlierName {
    char name[MAX_NAME_BYTES + 2 * NAMEDATALEN]; /* with a schema and a version */
    uint8 header[BPN_HEADER_SIZE];
} EarlierName;

/* Moves on with each transaction, and whenever a table, a schema or a role may have changed. */
static uint64 generation;

static void transaction_ended(XactEvent event, void *argument)
{
    generation++;
}

static void relation_changed(Datum argument, Oid relation)
{
    generation++;
}

static void catalog_changed(Datum argument, int cache, uint32 hash)
{
    generation++;
}

void bpn_init_catalog(void)
{
    RegisterXactCallback(transaction_ended, NULL);
    CacheRegisterRelcacheCallback(relation_changed, 0);
    CacheRegisterSyscacheCallback(NAMESPACEOID, catalog_changed, 0);
    CacheRegisterSyscacheCallback(AUTHOID, catalog_changed, 0);
    CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, catalog_changed, 0);
}

BpnModelName bpn_parse_model_name(const char *written)
{
    const char *dot = strrchr(written, '.');
    BpnModelName name = {written, dot ? pnstrdup(written, dot - written) : NULL,
                         pstrdup(dot ? dot + 1 : written), 0};
    char *at = strchr(name.name, '@');
    bool valid = true;

    if (at) {
        char *end;
        int64 version = strtoll(at + 1, &end, 10);

        valid = isdigit((unsigned char)at[1]) && !*end && version >= 1 && version <= PG_INT32_MAX;
        name.version = (int32)version;
        *at = '\0';
    }
    if (!valid || !name.name[0] || (dot && !name.schema[0]))
        BPN_ERROR(ERRCODE_INVALID_NAME,
                  "Write [schema.]name[@version], with no \".\" or \"@\" in the name.",
                  "\"%s\" is not a valid model name", written);
    if (strlen(name.name) > MAX_NAME_BYTES)
        BPN_ERROR(ERRCODE_NAME_TOO_LONG, "Choose a shorter name.",
                  "a model's name may have at most %d bytes", MAX_NAME_BYTES);
    return name;
}

Oid bpn_named_schema(const BpnModelName *name, bool missing_ok)
{
    const char *schema = name->schema;
    List *identifiers;

    /* As written, or else as SQL reads it. */
    if ((strlen(schema) >= NAMEDATALEN || !OidIsValid(get_namespace_oid(schema, true))) &&
        SplitIdentifierString(pstrdup(schema), '.', &identifiers) && list_length(identifiers) == 1)
        schema = linitial(identifiers);

    bool temporary = strcmp(schema, "pg_temp") == 0;
    Oid oid = temporary || strlen(schema) >= NAMEDATALEN ? InvalidOid
                                                         : LookupExplicitNamespace(schema, true);

    if (temporary || (OidIsValid(oid) && isAnyTempNamespace(oid)))
        BPN_ERROR(ERRCODE_INVALID_SCHEMA_NAME, "Name an ordinary schema.",
                  "models cannot be kept in a temporary schema");
    if (!OidIsValid(oid) && !missing_ok)
        BPN_ERROR(ERRCODE_UNDEFINED_SCHEMA,
                  "What precedes a \".\" in a model's name is its schema.",
                  "schema \"%s\" does not exist", schema);
    return oid;
}

List *bpn_schemas_to_search(const BpnModelName *name)
{
    if (name->schema) {
        Oid schema = bpn_named_schema(name, true);

        return OidIsValid(schema) ? list_make1_oid(schema) : NIL;
    }
    /* Unlike fetch_search_path, this leaves out pg_temp and never creates it. */
    int count = fetch_search_path_array(NULL, 0);
    Oid *path = palloc(count * sizeof(Oid));
    List *schemas = NIL;

    fetch_search_path_array(path, count);
    for (int s = 0; s < count; s++)
        if (!isAnyTempNamespace(path[s]))
            schemas = lappend_oid(schemas, path[s]);
    return schemas;
}

char *bpn_models_table(Oid schema)
{
    return quote_qualified_identifier(get_namespace_name(schema), BPN_MODELS_TABLE);
}

__attribute__((noreturn)) static void refuse_table(Oid schema)
{
    BPN_ERROR(ERRCODE_WRONG_OBJECT_TYPE, "Rename that table, or use another schema.",
              "%s does not hold bpn's models", bpn_models_table(schema));
}

Oid bpn_find_models_table(Oid schema)
{
    static const char *const columns[] = {"name", "version", "active", "model"};
    Oid table = get_relname_relid(BPN_MODELS_TABLE, schema);

    for (size_t c = 0; OidIsValid(table) && c < lengthof(columns); c++)
        if (get_attnum(table, columns[c]) == InvalidAttrNumber)
            refuse_table(schema);
    return table;
}

/* Among the models that the caller can see along the path. NULL if none is near. */
static const char *nearest_model(const BpnModelName *name)
{
    List *schemas = bpn_schemas_to_search(name);
    const char **names = palloc(MOST_SUGGESTIONS * sizeof(char *));
    int count = 0;
    ListCell *cell;

    foreach (cell, schemas) {
        Oid table = bpn_find_models_table(lfirst_oid(cell));

        if (!OidIsValid(table) || pg_class_aclcheck(table, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
            continue;
        SPI_execute(
            psprintf("SELECT DISTINCT name FROM %s WHERE name IS NOT NULL ORDER BY name LIMIT %d",
                     bpn_models_table(lfirst_oid(cell)), MOST_SUGGESTIONS - count),
            true, 0);
        for (uint64 r = 0; r < SPI_processed; r++)
            names[count++] = SPI_getvalue(SPI_tuptable->vals[r], SPI_tuptable->tupdesc, 1);
    }
    for (int n = 0; n < count; n++)
        if (strcmp(names[n], name->name) == 0)
            return NULL; /* only its version is wrong */
    return bpn_nearest(name->name, names, count);
}

void bpn_model_not_found(const BpnModelName *name)
{
    const char *nearest = nearest_model(name);

    BPN_ERROR(ERRCODE_UNDEFINED_OBJECT,
              nearest
                  ? psprintf("Did you mean the model \"%s\"?", nearest)
                  : "Models are listed in their schema's table bpn_models. On a shard, pass the "
                    "model itself: "
                    "bpn_predict((SELECT model FROM bpn_models WHERE name = 'm' AND active), ...).",
              "model \"%s\" does not exist", name->written);
}

static SPIPlanPtr prepare(const char *sql)
{
    Oid types[] = {TEXTOID, INT4OID};

    for (Statement *statement = statements; statement; statement = statement->next)
        if (strcmp(statement->sql, sql) == 0)
            return statement->plan;

    SPIPlanPtr plan = SPI_prepare_cursor(sql, lengthof(types), types, CURSOR_OPT_GENERIC_PLAN);
    Statement *statement = MemoryContextAlloc(CacheMemoryContext, sizeof(Statement));

    *statement = (Statement){statements, MemoryContextStrdup(CacheMemoryContext, sql), plan};
    SPI_keepplan(plan);
    statements = statement;
    return plan;
}

/*
 * Returns whether it found a row. Operators are qualified, since the search_path is the caller's.
 */
static bool select_model(Oid schema, const BpnModelName *name, const char *condition)
{
    Datum arguments[] = {CStringGetTextDatum(name->name), Int32GetDatum(name->version)};
    char *sql = psprintf("SELECT model FROM %s WHERE name OPERATOR(pg_catalog.=) $1 AND %s",
                         bpn_models_table(schema), condition);

    SPI_execute_plan(prepare(sql), arguments, NULL, true, 1);
    return SPI_processed > 0;
}

/* Sets `repeatable` to false if another look-up from the same visibility might differ. */
static BpnLoadedModel *find_model(BpnPin *pin, const BpnModelName *name, bool *repeatable)
{
    List *schemas = bpn_schemas_to_search(name);
    ListCell *cell;

    foreach (cell, schemas) {
        Oid schema = lfirst_oid(cell);
        Oid table = bpn_find_models_table(schema);
        bool null = true;

        if (!OidIsValid(table))
            continue;
        /* A policy or a view can depend on anything, a setting for one. */
        if (get_rel_relkind(table) != RELKIND_RELATION ||
            check_enable_rls(table, InvalidOid, true) != RLS_NONE)
            *repeatable = false;
        if (select_model(schema, name,
                         name->version ? "version OPERATOR(pg_catalog.=) $2" : "active")) {
            Datum bytes = SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &null);

            if (null || SPI_gettypeid(SPI_tuptable->tupdesc, 1) != BYTEAOID)
                refuse_table(schema);
            return bpn_pin_model(pin, bytes);
        }
        /* A model hides any of its name further along the path, whichever versions it has. */
        if (!select_model(schema, name, "true"))
            continue;
        if (name->version)
            break;
        BPN_ERROR(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                  "Call bpn_activate, or name a version as name@1.",
                  "model \"%s\" has no active version", name->written);
    }
    bpn_model_not_found(name);
}

/*
 * While xmax stands, transactions can only leave a snapshot, so their number identifies it. New
 * subtransactions can join one, so they count only on a standby, which lists all as such.
 */
static BpnVisibility current_visibility(void)
{
    Snapshot snapshot = GetActiveSnapshot();
    int64 running = snapshot->takenDuringRecovery ? (int64)snapshot->subxcnt : snapshot->xcnt;

    return (BpnVisibility){generation, snapshot->xmin,   snapshot->xmax,
                           running,    snapshot->curcid, GetCurrentSubTransactionId(),
                           GetUserId()};
}

static bool can_repeat(const BpnLookup *lookup, BpnVisibility now)
{
    const BpnVisibility *then = &lookup->visibility;

    return lookup->name && then->generation == now.generation && then->xmin == now.xmin &&
           then->xmax == now.xmax && then->running == now.running && then->command == now.command &&
           then->subtransaction == now.subtransaction && then->role == now.role &&
           strcmp(lookup->search_path, namespace_search_path) == 0;
}

static bool is_last_name(const BpnLookup *lookup, text *name)
{
    return VARSIZE_ANY_EXHDR(lookup->name) == VARSIZE_ANY_EXHDR(name) &&
           memcmp(VARDATA_ANY(lookup->name), VARDATA_ANY(name), VARSIZE_ANY_EXHDR(name)) == 0;
}

static EarlierName *search_names(BpnLookup *lookup, text *name, HASHACTION action)
{
    EarlierName key;

    if (VARSIZE_ANY_EXHDR(name) >= sizeof key.name)
        return NULL;
    if (!lookup->earlier)
        lookup->earlier = hash_create("bpn model names", 64,
                                      &(HASHCTL){.keysize = sizeof key.name,
                                                 .entrysize = sizeof key,
                                                 .hcxt = lookup->context},
                                      HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);
    text_to_cstring_buffer(name, key.name, sizeof key.name);
    return hash_search(lookup->earlier, key.name, action, NULL);
}

/* Files the last name away, and pins what `name` gave before, if it can. */
static BpnLoadedModel *switch_name(BpnLookup *lookup, text *name)
{
    EarlierName *earlier = search_names(lookup, lookup->name, HASH_ENTER);

    if (earlier)
        memcpy(earlier->header, lookup->pin->loaded->header, BPN_HEADER_SIZE);
    earlier = search_names(lookup, name, HASH_FIND);
    return earlier ? bpn_pin_again(lookup->pin, earlier->header) : NULL;
}

BpnLookup bpn_start_lookup(MemoryContext context)
{
    return (BpnLookup){.pin = bpn_create_pin(context), .context = context};
}

BpnLoadedModel *bpn_look_up_model(BpnLookup *lookup, text *name)
{
    BpnVisibility visibility = current_visibility();
    BpnLoadedModel *loaded = NULL;
    bool repeatable = true;

    if (!can_repeat(lookup, visibility)) {
        hash_destroy(lookup->earlier);
        lookup->earlier = NULL;
    } else if (is_last_name(lookup, name)) {
        return lookup->pin->loaded;
    } else {
        loaded = switch_name(lookup, name);
    }
    if (lookup->name) {
        pfree(lookup->name);
        pfree(lookup->search_path);
        lookup->name = NULL;
    }
    if (!loaded) {
        SPI_connect();
        BpnModelName parsed = bpn_parse_model_name(text_to_cstring(name));

        loaded = find_model(lookup->pin, &parsed, &repeatable);
        SPI_finish();
    }
    if (repeatable) {
        lookup->visibility = visibility;
        lookup->search_path = MemoryContextStrdup(lookup->context, namespace_search_path);
        lookup->name =
            memcpy(MemoryContextAlloc(lookup->context, VARSIZE_ANY(name)), name, VARSIZE_ANY(name));
    }
    return loaded;
}

BpnLoadedModel *bpn_open_model(const char *name)
{
    BpnLookup lookup = bpn_start_lookup(CurrentMemoryContext);

    return bpn_look_up_model(&lookup, cstring_to_text(name));
}

BpnLoadedModel *bpn_open_latest_model(const char *name)
{
    if (IsInParallelMode())
        return bpn_open_model(name);
    CommandCounterIncrement();
    PushCopiedSnapshot(GetActiveSnapshot());
    UpdateActiveSnapshotCommandId();

    BpnLoadedModel *loaded = bpn_open_model(name);

    PopActiveSnapshot();
    return loaded;
}
