/*
 * Decoded models are kept in a list, the most recently used first, and known by their header, which
 * holds a SHA-256 of the rest. So a name, a version and a bytea with the same contents share one
 * entry, and nothing ever needs invalidating: a changed model has another digest.
 *
 * A header alone could be forged, so a value's body is hashed when it is first met. A value that is
 * stored out of line never changes, and is recognised by its TOAST id from then on.
 *
 * A call site pins its model. Models without a pin are evicted beyond bpn.model_cache_size.
 * A call that goes round more models than fit would evict each just before its next turn. So one
 * that had to be decoded again is the first to go, the others stay, and the user is told.
 */
#include "pg/store/cache.h"

#include "access/detoast.h"
#include "common/cryptohash.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "pg/settings.h"
#include "pg/types/literals.h"

#define DIGEST_STEP (8 << 20) /* bytes between looks for a cancel */

#define MOST_CHECKED 1024
#define MISSES_TO_WARN 10

typedef struct CachedModel {
    uint8 header[BPN_HEADER_SIZE];
    BpnLoadedModel *loaded;
} CachedModel;

typedef struct KnownSource {
    BpnToastId id;
    uint8 header[BPN_HEADER_SIZE];
} KnownSource;

/* The most recently used comes first. */
static dlist_head models = DLIST_STATIC_INIT(models);
static HTAB *models_by_header;
static Size idle_bytes;

static void compute_digest(const uint8 *bytes, Size size, uint8 *digest)
{
    pg_cryptohash_ctx *hash = pg_cryptohash_create(PG_SHA256);
    bool failed = pg_cryptohash_init(hash) < 0;

    for (Size at = BPN_HEADER_SIZE; at < size; at += DIGEST_STEP) {
        CHECK_FOR_INTERRUPTS();
        failed |= pg_cryptohash_update(hash, bytes + at, Min(DIGEST_STEP, size - at)) < 0;
    }
    if (failed || pg_cryptohash_final(hash, digest, BPN_DIGEST_SIZE) < 0)
        elog(ERROR, "could not compute a SHA-256 digest");
    pg_cryptohash_free(hash);
}

bytea *bpn_encode_model(BpnModel *model)
{
    int32 format = bpn_oldest_format(model);
    Size size = bpn_write_model(model, format, NULL, 0);

    if (size == 0)
        elog(ERROR, "the trained model is not consistent");
    if (size > MaxAllocSize - 64 * 1024 * 1024)
        BPN_ERROR(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "Lower \"hidden\" or \"ensemble\".",
                  "the model takes %zu MB, which is too much for a bytea", size >> 20);

    bytea *encoded = palloc(VARHDRSZ + size);
    uint8 *bytes = (uint8 *)VARDATA(encoded);

    SET_VARSIZE(encoded, VARHDRSZ + size);
    bpn_write_model(model, format, bytes, size);
    compute_digest(bytes, size, bytes + BPN_DIGEST_OFFSET);
    return encoded;
}

static void evict_unused_models(void)
{
    dlist_node *node = models.head.prev;

    while (idle_bytes > (Size)bpn_model_cache_size * 1024 && node != &models.head) {
        BpnLoadedModel *loaded = dlist_container(BpnLoadedModel, node, node);

        node = node->prev;
        /* The latest always stays, or a large model would be decoded again by each statement. */
        if (loaded->pins > 0 || (node == &models.head && bpn_model_cache_size > 0))
            continue;
        idle_bytes -= loaded->idle_bytes;
        hash_search(models_by_header, loaded->header, HASH_REMOVE, NULL);
        dlist_delete(&loaded->node);
        MemoryContextDelete(loaded->context);
    }
}

static void release_pin(void *argument)
{
    BpnPin *pin = argument;
    BpnLoadedModel *loaded = pin->loaded;

    pin->loaded = NULL;
    if (!loaded || --loaded->pins > 0)
        return;
    loaded->idle_bytes = MemoryContextMemAllocated(loaded->context, true);
    idle_bytes += loaded->idle_bytes;
    evict_unused_models();
}

static BpnLoadedModel *move_pin(BpnPin *pin, BpnLoadedModel *loaded, BpnToastId source)
{
    loaded->pins++;
    idle_bytes -= loaded->idle_bytes;
    loaded->idle_bytes = 0;
    dlist_move_head(&models, &loaded->node);
    release_pin(pin);
    pin->loaded = loaded;
    pin->source = source;
    return loaded;
}

BpnPin *bpn_create_pin(MemoryContext context)
{
    BpnPin *pin = MemoryContextAllocZero(context, sizeof(BpnPin));

    pin->context = context;
    pin->release = (MemoryContextCallback){.func = release_pin, .arg = pin};
    MemoryContextRegisterResetCallback(context, &pin->release);
    return pin;
}

static BpnLoadedColumn *load_columns(const BpnColumn *columns, int count)
{
    BpnLoadedColumn *loaded = palloc0(count * sizeof(BpnLoadedColumn));

    for (int c = 0; c < count; c++) {
        loaded[c].column = &columns[c];
        loaded[c].name = bpn_from_utf8(columns[c].name);
        if (columns[c].categorical)
            loaded[c].dictionary = bpn_dictionary_of(&columns[c], loaded[c].name);
    }
    return loaded;
}

/* The model's context joins the cache only once it is whole, so an error leaves nothing behind. */
static BpnLoadedModel *decode(const uint8 *bytes, Size size)
{
    MemoryContext context =
        AllocSetContextCreate(CurrentMemoryContext, "bpn model", ALLOCSET_START_SMALL_SIZES);
    MemoryContext before = MemoryContextSwitchTo(context);
    BpnLoadedModel *loaded = palloc0(sizeof(BpnLoadedModel));
    BpnModel *model = &loaded->model;
    BpnArena arena = bpn_context_arena(context);
    BpnError error;

    if (!bpn_read_model(bytes, size, &arena, model, &error))
        bpn_raise(&error);
    loaded->context = context;
    loaded->size = size;
    memcpy(loaded->header, bytes, BPN_HEADER_SIZE);
    loaded->features = load_columns(model->features, model->feature_count);
    loaded->targets = load_columns(model->targets, model->target_count);
    loaded->last_raw = palloc(model->predictor.encoder.value_count * sizeof(double));
    loaded->outputs = palloc(bpn_output_count(&model->predictor) * sizeof(double));
    if (bpn_has_classes(&model->predictor.head) &&
        bpn_type_is(model->targets->type, BPN_FAMILY_NUMBER)) {
        loaded->class_values = palloc(model->targets->label_count * sizeof(double));
        for (int c = 0; c < model->targets->label_count; c++)
            loaded->class_values[c] =
                bpn_label_scalar(model->targets->type, model->targets->labels[c],
                                 loaded->targets->name)
                    .number[0];
    }
    MemoryContextSwitchTo(before);
    ((CachedModel *)hash_search(models_by_header, loaded->header, HASH_ENTER, NULL))->loaded =
        loaded;
    MemoryContextSetParent(context, CacheMemoryContext);
    dlist_push_head(&models, &loaded->node);
    return loaded;
}

static BpnToastId toast_id(Datum bytes)
{
    struct varatt_external pointer = {0};

    if (VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(bytes)))
        VARATT_EXTERNAL_GET_POINTER(pointer, DatumGetPointer(bytes));
    return (BpnToastId){pointer.va_toastrelid, pointer.va_valueid};
}

static bool same_stored_value(BpnToastId a, BpnToastId b)
{
    return OidIsValid(a.value) && a.value == b.value && a.table == b.table;
}

static bool matches(const BpnLoadedModel *loaded, const uint8 *header, Size size)
{
    return loaded->size == size && memcmp(loaded->header, header, BPN_HEADER_SIZE) == 0;
}

static BpnLoadedModel *find_cached(const uint8 *header)
{
    if (!models_by_header)
        models_by_header =
            hash_create("bpn models", 64,
                        &(HASHCTL){.keysize = BPN_HEADER_SIZE, .entrysize = sizeof(CachedModel)},
                        HASH_ELEM | HASH_BLOBS);

    const CachedModel *cached = hash_search(models_by_header, header, HASH_FIND, NULL);

    return cached ? cached->loaded : NULL;
}

static bool is_checked(const BpnLoadedModel *loaded, BpnToastId source)
{
    ListCell *cell;

    foreach (cell, loaded->checked)
        if (same_stored_value(*(BpnToastId *)lfirst(cell), source))
            return true;
    return false;
}

static void note_checked(BpnLoadedModel *loaded, BpnToastId source)
{
    if (!OidIsValid(source.value) || is_checked(loaded, source))
        return;

    MemoryContext before = MemoryContextSwitchTo(loaded->context);

    if (list_length(loaded->checked) == MOST_CHECKED) {
        list_free_deep(loaded->checked);
        loaded->checked = NIL;
    }
    loaded->checked =
        lappend(loaded->checked, memcpy(palloc(sizeof source), &source, sizeof source));
    MemoryContextSwitchTo(before);
}

static BpnLoadedModel *check_and_load(Datum bytes, Size size)
{
    bytea *whole = DatumGetByteaPP(bytes);
    const uint8 *data = (const uint8 *)VARDATA_ANY(whole);
    uint8 digest[BPN_DIGEST_SIZE];
    BpnError error;

    compute_digest(data, size, digest);
    if (memcmp(digest, data + BPN_DIGEST_OFFSET, BPN_DIGEST_SIZE) != 0) {
        bpn_damaged(&error, "its digest does not match its contents");
        bpn_raise(&error);
    }
    BpnLoadedModel *loaded = find_cached(data);

    if (!loaded)
        loaded = decode(data, size);
    if ((Pointer)whole != DatumGetPointer(bytes))
        pfree(whole);
    return loaded;
}

BpnLoadedModel *bpn_pin_again(BpnPin *pin, const uint8 *header)
{
    BpnLoadedModel *loaded = find_cached(header);

    pin->missed = !loaded;
    return loaded ? move_pin(pin, loaded, (BpnToastId){0}) : NULL;
}

static void note_miss(BpnPin *pin)
{
    pin->missed = false;
    dlist_move_tail(&models, &pin->loaded->node);
    if (++pin->misses == MISSES_TO_WARN)
        ereport(WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
                errmsg("models are being unpacked again and again, because they do not all fit in "
                       "bpn.model_cache_size (%d kB)",
                       bpn_model_cache_size),
                errdetail("The latest needs at least %zu kB.",
                          MemoryContextMemAllocated(pin->loaded->context, true) / 1024),
                errhint("Raise bpn.model_cache_size, or sort the rows by their model."));
}

/* Even its header is slow to fetch from a stored value. */
static void remember_source(BpnPin *pin, BpnToastId source, const BpnLoadedModel *loaded)
{
    if (!OidIsValid(source.value) || !pin->loaded)
        return;
    if (!pin->sources)
        pin->sources = hash_create("bpn model sources", 64,
                                   &(HASHCTL){.keysize = sizeof(BpnToastId),
                                              .entrysize = sizeof(KnownSource),
                                              .hcxt = pin->context},
                                   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
    memcpy(((KnownSource *)hash_search(pin->sources, &source, HASH_ENTER, NULL))->header,
           loaded->header, BPN_HEADER_SIZE);
}

BpnLoadedModel *bpn_pin_model(BpnPin *pin, Datum bytes)
{
    BpnToastId source = toast_id(bytes);

    if (pin->loaded && same_stored_value(pin->source, source))
        return pin->loaded;

    const KnownSource *known =
        pin->sources ? hash_search(pin->sources, &source, HASH_FIND, NULL) : NULL;

    if (known && bpn_pin_again(pin, known->header)) {
        pin->source = source;
        return pin->loaded;
    }
    Pointer value = DatumGetPointer(bytes);
    bool packed = VARATT_IS_EXTERNAL(value) || VARATT_IS_COMPRESSED(value);
    bytea *start = packed ? DatumGetByteaPSlice(bytes, 0, BPN_HEADER_SIZE) : (bytea *)value;
    const uint8 *header = (const uint8 *)VARDATA_ANY(start);
    Size size = toast_raw_datum_size(bytes) - VARHDRSZ;
    BpnError error;

    if (!bpn_check_header(header, VARSIZE_ANY_EXHDR(start), &error))
        bpn_raise(&error);
    if (pin->loaded && matches(pin->loaded, header, size) && !OidIsValid(source.value))
        return pin->loaded;

    BpnLoadedModel *loaded = find_cached(header);

    if (!loaded || !matches(loaded, header, size) || !is_checked(loaded, source))
        loaded = check_and_load(bytes, size);
    note_checked(loaded, source);
    remember_source(pin, source, loaded);
    move_pin(pin, loaded, source);
    if (pin->missed)
        note_miss(pin);
    return loaded;
}

BpnInference *bpn_inference_of(BpnLoadedModel *loaded)
{
    if (!loaded->inference.predictor) {
        BpnArena arena = bpn_context_arena(loaded->context);
        BpnInference inference;
        BpnError error;

        if (!bpn_start_inference(&inference, &loaded->model.predictor, &arena)) {
            bpn_out_of_memory(&error);
            bpn_raise(&error);
        }
        loaded->inference = inference;
    }
    return &loaded->inference;
}

const double *bpn_run_model(BpnLoadedModel *loaded, const double *raw)
{
    const BpnPredictor *predictor = &loaded->model.predictor;
    Size raw_size = predictor->encoder.value_count * sizeof(double);
    BpnError error;

    if (loaded->has_last && memcmp(loaded->last_raw, raw, raw_size) == 0)
        return loaded->outputs;
    loaded->has_last = false;
    if (!bpn_infer(bpn_inference_of(loaded), raw, loaded->outputs))
        bpn_raise_out_of_memory();
    memcpy(loaded->last_raw, raw, raw_size);
    if (!bpn_all_finite(loaded->outputs, bpn_output_count(predictor), sizeof(double))) {
        bpn_not_finite(&error);
        bpn_raise(&error);
    }
    loaded->has_last = predictor->encoder.bags.count == 0; /* texts are not kept to compare */
    return loaded->outputs;
}
