/*
 * Decoded models are kept in a list, the most recently used first, and known by their header, which
 * holds a SHA-256 of the rest. So a name, a version and a bytea with the same contents share one
 * entry, and nothing ever needs invalidating: a changed model has another digest.
 *
 * A header alone could be forged, so a value's body is hashed when it is first met. A value that is
 * stored out of line never changes, and is recognised by its TOAST id from then on.
 *
 * A call site pins its model. Models without a pin are evicted beyond bpn.model_cache_size.
 */
#include "pg/store/cache.h"

#include "access/detoast.h"
#include "common/cryptohash.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "pg/settings.h"
#include "pg/types/literals.h"

#define DIGEST_STEP (8 << 20) /* bytes between looks for a cancel */

/* The most recently used comes first. */
static dlist_head models = DLIST_STATIC_INIT(models);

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
    Size kept = 0;
    dlist_mutable_iter iterator;

    dlist_foreach_modify (iterator, &models) {
        BpnLoadedModel *loaded = dlist_container(BpnLoadedModel, node, iterator.cur);

        if (loaded->pins > 0)
            continue;
        kept += MemoryContextMemAllocated(loaded->context, true);
        /* The latest always stays, or a large model would be decoded again by each statement. */
        if (kept > (Size)bpn_model_cache_size * 1024 &&
            (iterator.cur != dlist_head_node(&models) || bpn_model_cache_size == 0)) {
            dlist_delete(&loaded->node);
            MemoryContextDelete(loaded->context);
        }
    }
}

static void release_pin(void *argument)
{
    BpnPin *pin = argument;

    if (pin->loaded && --pin->loaded->pins == 0)
        evict_unused_models();
    pin->loaded = NULL;
}

BpnPin *bpn_create_pin(MemoryContext context)
{
    BpnPin *pin = MemoryContextAllocZero(context, sizeof(BpnPin));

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

static BpnLoadedModel *find_cached(const uint8 *header, Size size)
{
    dlist_iter iterator;

    dlist_foreach (iterator, &models) {
        BpnLoadedModel *loaded = dlist_container(BpnLoadedModel, node, iterator.cur);

        if (matches(loaded, header, size))
            return loaded;
    }
    return NULL;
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
    BpnLoadedModel *loaded = find_cached(data, size);

    if (!loaded)
        loaded = decode(data, size);
    if ((Pointer)whole != DatumGetPointer(bytes))
        pfree(whole);
    return loaded;
}

BpnLoadedModel *bpn_pin_model(BpnPin *pin, Datum bytes)
{
    BpnToastId source = toast_id(bytes);

    if (pin->loaded && same_stored_value(pin->source, source))
        return pin->loaded;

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

    BpnLoadedModel *loaded = find_cached(header, size);

    if (!loaded || !same_stored_value(loaded->checked, source))
        loaded = check_and_load(bytes, size);
    if (OidIsValid(source.value))
        loaded->checked = source;
    loaded->pins++;
    dlist_move_head(&models, &loaded->node);
    release_pin(pin);
    pin->loaded = loaded;
    pin->source = source;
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
    bpn_infer(bpn_inference_of(loaded), raw, loaded->outputs);
    memcpy(loaded->last_raw, raw, raw_size);
    loaded->has_last = bpn_all_finite(loaded->outputs, bpn_output_count(predictor), sizeof(double));
    if (!loaded->has_last) {
        bpn_not_finite(&error);
        bpn_raise(&error);
    }
    return loaded->outputs;
}
