/* Stores, activates and drops versions, through SQL that runs as the caller. */
#include "pg/store/versions.h"

#include "access/xlog.h"
#include "catalog/namespace.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_publication.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "pg/store/changes.h"
#include "pg/store/stored_summary.h"

#define WHERE_NAME "WHERE name OPERATOR(pg_catalog.=) $1"
#define IS_VERSION "version OPERATOR(pg_catalog.=) $2"

/* Tells our locks from others on the same object, and from users' advisory locks. */
#define LOCK_SUBID 0xb9

/* One model's rows in one schema's table. */
typedef struct Versions {
    char *table;
    Datum arguments[6]; /* the name and a version, then a new row's other values */
} Versions;

/* `sql` has a %s for the table. Returns the number of rows. */
static uint64 run(Versions *versions, const char *sql)
{
    Oid types[] = {TEXTOID, INT4OID, BOOLOID, TEXTOID, JSONBOID, BYTEAOID};
    const char *place = strstr(sql, "%s");

    SPI_execute_with_args(psprintf("%.*s%s%s", (int)(place - sql), sql, versions->table, place + 2),
                          versions->arguments[5] ? 6 : 2, types, versions->arguments, NULL, false,
                          0);
    return SPI_processed;
}

static Versions versions_of(Oid schema, const char *name, int32 version)
{
    return (Versions){bpn_models_table(schema),
                      {CStringGetTextDatum(name), Int32GetDatum(version)}};
}

/* Sessions that change one model take turns, until their transactions end. */
static void lock_model(Oid schema, const char *name)
{
    LOCKTAG tag;

    SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, schema,
                         hash_bytes((const unsigned char *)name, (int)strlen(name)), LOCK_SUBID);
    LockAcquire(&tag, ExclusiveLock, false, false);
}

static void require_writable(const char *function)
{
    PreventCommandDuringRecovery(function);
    PreventCommandIfReadOnly(function);
}

static void require_table_right(Oid table, AclMode right)
{
    if (pg_class_aclcheck(table, GetUserId(), right) != ACLCHECK_OK &&
        pg_attribute_aclcheck_all(table, GetUserId(), right, ACLMASK_ANY) != ACLCHECK_OK)
        BPN_ERROR(ERRCODE_INSUFFICIENT_PRIVILEGE,
                  "Storing a model takes SELECT, INSERT and UPDATE on it.",
                  "permission denied for table %s", bpn_models_table(get_rel_namespace(table)));
}

/* As CREATE TABLE does, so that the schema is still there when training ends. */
static void keep_schema(Oid schema)
{
    LockDatabaseObject(NamespaceRelationId, schema, 0, AccessShareLock);
    if (!get_namespace_name(schema))
        BPN_ERROR(ERRCODE_UNDEFINED_SCHEMA, "Create it again, or name another.",
                  "the model's schema has just been dropped");
}

/* A subscriber that is sent rows of a table that it lacks stops applying any change at all. */
static void warn_of_publication(Oid schema)
{
    List *publications = GetAllTablesPublications();

#if PG_VERSION_NUM >= 150000
    publications = list_concat(publications, GetSchemaPublications(schema));
#endif
    if (publications != NIL)
        ereport(
            WARNING,
            errmsg("publication \"%s\" will include the new table %s",
                   get_publication_name(linitial_oid(publications), false),
                   bpn_models_table(schema)),
            errdetail("Its subscriptions will stop until they have that table too."),
            errhint("Copy the table's definition to each subscriber with pg_dump "
                    "--schema-only, then run ALTER SUBSCRIPTION ... REFRESH PUBLICATION there."));
}

BpnDestination bpn_plan_destination(const char *function, const char *model, bool activate)
{
    BpnDestination destination = {bpn_parse_model_name(model), InvalidOid, activate};

    require_writable(function);
    if (destination.name.version)
        BPN_ERROR(ERRCODE_INVALID_NAME, "Leave out the \"@\": a new model takes the next version.",
                  "the name of a new model, \"%s\", must not have a version", model);
    destination.schema =
        destination.name.schema
            ? bpn_named_schema(&destination.name, false)
            : RangeVarGetCreationNamespace(makeRangeVar(NULL, BPN_MODELS_TABLE, -1));
    if (isAnyTempNamespace(destination.schema) || destination.schema == PG_CATALOG_NAMESPACE)
        BPN_ERROR(ERRCODE_INVALID_SCHEMA_NAME, "Name an ordinary schema, as in public.model.",
                  "models cannot be kept in a temporary or system schema");
    keep_schema(destination.schema);

    Oid table = bpn_find_models_table(destination.schema);

    if (OidIsValid(table)) {
        require_table_right(table, ACL_SELECT);
        require_table_right(table, ACL_INSERT);
        if (activate)
            require_table_right(table, ACL_UPDATE);
    } else if (!DatumGetBool(DirectFunctionCall2(has_schema_privilege_id,
                                                 ObjectIdGetDatum(destination.schema),
                                                 CStringGetTextDatum("CREATE")))) {
        BPN_ERROR(ERRCODE_INSUFFICIENT_PRIVILEGE,
                  "Its first model creates the table bpn_models, which takes CREATE on it.",
                  "permission denied for schema %s", get_namespace_name(destination.schema));
    } else {
        /* Before training, while there is time to cancel. */
        warn_of_publication(destination.schema);
    }
    return destination;
}

static void ensure_table(Oid schema, Versions *versions)
{
    if (OidIsValid(bpn_find_models_table(schema)))
        return;
    /* Whoever held this before has committed or rolled back, so look again. */
    LockDatabaseObject(NamespaceRelationId, schema, LOCK_SUBID, ExclusiveLock);
    if (OidIsValid(bpn_find_models_table(schema))) {
        UnlockDatabaseObject(NamespaceRelationId, schema, LOCK_SUBID, ExclusiveLock);
        return;
    }
    run(versions, "CREATE TABLE %s ("
                  "name pg_catalog.text NOT NULL, version int NOT NULL, active boolean NOT NULL, "
                  "created_at pg_catalog.timestamptz NOT NULL DEFAULT pg_catalog.now(), "
                  "created_by pg_catalog.name NOT NULL DEFAULT CURRENT_USER, "
                  "task pg_catalog.text NOT NULL, summary pg_catalog.jsonb NOT NULL, "
                  "model pg_catalog.bytea NOT NULL, PRIMARY KEY (name, version))");
    run(versions, "CREATE UNIQUE INDEX ON %s (name) WHERE active");
    /* Weights do not compress, and a header can then be read without the rest. */
    run(versions, "ALTER TABLE %s ALTER model SET STORAGE EXTERNAL");
}

static void deactivate(Versions *versions)
{
    run(versions, "UPDATE %s SET active = false " WHERE_NAME " AND active");
}

static int32 next_version(Versions *versions)
{
    bool null;

    run(versions, "SELECT pg_catalog.max(version)::int FROM %s " WHERE_NAME);
    int32 highest =
        DatumGetInt32(SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &null));

    if (!null && highest == PG_INT32_MAX)
        BPN_ERROR(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "Choose another name.",
                  "the model has no version number left");
    return null ? 1 : highest + 1;
}

/* The first column of the row that was selected last, if there is one and it has the type. */
static Datum selected_value(Oid type)
{
    bool null = true;
    Datum value = SPI_processed > 0 && SPI_gettypeid(SPI_tuptable->tupdesc, 1) == type
                      ? SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &null)
                      : 0;

    return null ? 0 : value;
}

BpnLoadedModel *bpn_open_active_version(const BpnDestination *destination, bool keep)
{
    Versions versions = versions_of(destination->schema, destination->name.name, 0);
    BpnPin *pin = bpn_create_pin(CurrentMemoryContext);

    if (!keep && !OidIsValid(bpn_find_models_table(destination->schema)))
        return NULL;
    SPI_connect();
    if (keep) {
        ensure_table(destination->schema, &versions);
        lock_model(destination->schema, destination->name.name);
    }
    run(&versions, "SELECT model FROM %s " WHERE_NAME " AND active");

    Datum bytes = selected_value(BYTEAOID);
    BpnLoadedModel *loaded = bytes ? bpn_pin_model(pin, bytes) : NULL;

    SPI_finish();
    return loaded;
}

/* It reads the active version's row and not its model, which may be large or too new to read. */
static void compare_with_active(Versions *versions, const char *name, Jsonb *summary)
{
    run(versions, "SELECT summary FROM %s " WHERE_NAME " AND active");

    Datum active = selected_value(JSONBOID);

    if (active)
        bpn_warn_of_changes(name, bpn_json_root(DatumGetJsonbP(active)), bpn_json_root(summary));
}

Jsonb *bpn_store_model(const BpnDestination *destination, const BpnModel *model, Datum bytes,
                       Jsonb *more)
{
    const char *name = destination->name.name;
    Versions versions = versions_of(destination->schema, name, 0);

    SPI_connect();
    ensure_table(destination->schema, &versions);
    lock_model(destination->schema, name);

    int32 version = next_version(&versions);
    Jsonb *summary = bpn_stored_summary(model, name, version, more, true);

    compare_with_active(&versions, name, summary);
    if (destination->activate)
        deactivate(&versions);
    versions.arguments[1] = Int32GetDatum(version);
    versions.arguments[2] = BoolGetDatum(destination->activate);
    versions.arguments[3] = CStringGetTextDatum(bpn_head_traits[model->predictor.head.kind].task);
    versions.arguments[4] = JsonbPGetDatum(summary);
    versions.arguments[5] = bytes;
    /* ON CONFLICT turns a version that the snapshot cannot see into a serialization failure. */
    if (run(&versions, "INSERT INTO %s (name, version, active, task, summary, model) "
                       "VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING") != 1)
        BPN_ERROR(ERRCODE_DUPLICATE_OBJECT, "Choose another name.",
                  "model \"%s\" has a version that this role may not see or change", name);
    SPI_finish();
    return bpn_stored_summary(model, name, version, more, false);
}

PG_FUNCTION_INFO_V1(bpn_import);
Datum bpn_import(PG_FUNCTION_ARGS)
{
    BpnDestination destination =
        bpn_plan_destination("bpn_import()", bpn_text_argument(fcinfo, 0, "model"),
                             DatumGetBool(bpn_argument(fcinfo, 2, "activate")));
    Datum bytes = bpn_argument(fcinfo, 1, "data");
    BpnLoadedModel *loaded = bpn_pin_model(bpn_create_pin(CurrentMemoryContext), bytes);

    PG_RETURN_JSONB_P(bpn_store_model(&destination, &loaded->model, bytes, NULL));
}

/* Finds and locks the first model of the name along the path, and checks for its version. */
static bool open_versions(const BpnModelName *name, Versions *versions)
{
    List *schemas = bpn_schemas_to_search(name);
    ListCell *cell;

    foreach (cell, schemas) {
        if (!OidIsValid(bpn_find_models_table(lfirst_oid(cell))))
            continue;
        *versions = versions_of(lfirst_oid(cell), name->name, name->version);
        if (run(versions, "SELECT FROM %s " WHERE_NAME) == 0)
            continue;
        lock_model(lfirst_oid(cell), name->name);
        return run(versions, name->version ? "SELECT FROM %s " WHERE_NAME " AND " IS_VERSION
                                           : "SELECT FROM %s " WHERE_NAME) > 0;
    }
    return false;
}

__attribute__((noreturn)) static void refuse_by_policy(const BpnModelName *name)
{
    BPN_ERROR(ERRCODE_INSUFFICIENT_PRIVILEGE, "See the row security policies of bpn_models.",
              "permission denied to change model \"%s\"", name->written);
}

PG_FUNCTION_INFO_V1(bpn_activate);
Datum bpn_activate(PG_FUNCTION_ARGS)
{
    BpnModelName name = bpn_parse_model_name(bpn_text_argument(fcinfo, 0, "model"));
    int32 version = DatumGetInt32(bpn_argument(fcinfo, 1, "version"));
    Versions versions;

    if (name.version)
        BPN_ERROR(ERRCODE_INVALID_NAME, "Leave out the \"@\": the second argument is the version.",
                  "the name of the model to activate, \"%s\", must not have a version",
                  name.written);
    if (version < 1)
        BPN_ERROR(ERRCODE_INVALID_PARAMETER_VALUE, "Versions count from 1.",
                  "argument \"version\" cannot be %d", version);
    name.version = version;
    name.written = psprintf("%s@%d", name.written, version);
    require_writable("bpn_activate()");
    SPI_connect();
    if (!open_versions(&name, &versions))
        bpn_model_not_found(&name);
    deactivate(&versions);
    if (run(&versions, "UPDATE %s SET active = true " WHERE_NAME " AND " IS_VERSION) != 1)
        refuse_by_policy(&name);
    SPI_finish();
    PG_RETURN_VOID();
}

static void drop_versions(const BpnModelName *name, Versions *versions)
{
    uint64 count = run(versions, "SELECT FROM %s " WHERE_NAME);

    if (!name->version) {
        if (run(versions, "DELETE FROM %s " WHERE_NAME) != count)
            refuse_by_policy(name);
        return;
    }
    if (count > 1 && run(versions, "SELECT FROM %s " WHERE_NAME " AND active AND " IS_VERSION) > 0)
        BPN_ERROR(ERRCODE_OBJECT_IN_USE, "Activate another version first, or drop them all.",
                  "model \"%s\" is the active version", name->written);
    if (run(versions, "DELETE FROM %s " WHERE_NAME " AND " IS_VERSION) != 1)
        refuse_by_policy(name);
}

PG_FUNCTION_INFO_V1(bpn_drop);
Datum bpn_drop(PG_FUNCTION_ARGS)
{
    BpnModelName name = bpn_parse_model_name(bpn_text_argument(fcinfo, 0, "model"));
    bool if_exists = DatumGetBool(bpn_argument(fcinfo, 1, "if_exists"));
    Versions versions;

    require_writable("bpn_drop()");
    SPI_connect();
    if (open_versions(&name, &versions))
        drop_versions(&name, &versions);
    else if (if_exists)
        ereport(NOTICE, errmsg("model \"%s\" does not exist, skipping", name.written));
    else
        bpn_model_not_found(&name);
    SPI_finish();
    PG_RETURN_VOID();
}
