/* Moves numbers, strings and arrays to and from bytes, checking every length on the way. */
#include "model/codec.h"

#include <math.h>
#include <string.h>

static void copy_little_endian(uint8_t *to, const uint8_t *from, size_t count, size_t size)
{
    if (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__) {
        memcpy(to, from, count * size);
        return;
    }
    for (size_t i = 0; i < count * size; i++)
        to[i] = from[i - i % size + (size - 1 - i % size)];
}

static bool has_room(BpnCodec *codec, int64_t count, size_t size)
{
    bool measuring = !codec->input && !codec->output;

    return bpn_code_require(
        codec,
        count >= 0 && (measuring || (size_t)count <= (codec->size - codec->position) / size));
}

static void transfer(BpnCodec *codec, void *numbers, int64_t count, size_t size)
{
    if (!has_room(codec, count, size) || count == 0)
        return;
    if (codec->input)
        copy_little_endian(numbers, codec->input + codec->position, (size_t)count, size);
    else if (codec->output)
        copy_little_endian(codec->output + codec->position, numbers, (size_t)count, size);
    codec->position += (size_t)count * size;
}

/* An earlier failure must not change a good value: a writer stores it back, and may try again. */
static bool accepts(BpnCodec *codec, bool good)
{
    bpn_code_require(codec, good);
    return good;
}

int32_t bpn_code_int(BpnCodec *codec, int32_t value, int32_t low, int32_t high)
{
    transfer(codec, &value, 1, sizeof value);
    return accepts(codec, value >= low && value <= high) ? value : low;
}

int64_t bpn_code_int64(BpnCodec *codec, int64_t value, int64_t low, int64_t high)
{
    transfer(codec, &value, 1, sizeof value);
    return accepts(codec, value >= low && value <= high) ? value : low;
}

void bpn_code_numbers_at(BpnCodec *codec, void *buffer, int64_t count, size_t size)
{
    transfer(codec, buffer, count, size);
}

void bpn_code_bytes(BpnCodec *codec, void *buffer, size_t size)
{
    transfer(codec, buffer, (int64_t)size, 1);
}

bool bpn_code_bool(BpnCodec *codec, bool value)
{
    return bpn_code_int(codec, value, 0, 1);
}

double bpn_code_double(BpnCodec *codec, double value)
{
    transfer(codec, &value, 1, sizeof value);
    return value;
}

double bpn_code_finite(BpnCodec *codec, double value)
{
    value = bpn_code_double(codec, value);
    return accepts(codec, isfinite(value)) ? value : 0;
}

void *bpn_code_allocate(BpnCodec *codec, int64_t count, size_t size)
{
    void *items = codec->failed ? NULL : bpn_allocate(codec->arena, count, size);

    codec->out_of_memory |= !codec->failed && !items;
    bpn_code_require(codec, items != NULL);
    return items;
}

/* Room is checked first, so that a forged count cannot claim more memory than its bytes. */
static void *storage_for(BpnCodec *codec, void *items, int64_t count, size_t size,
                         size_t bytes_each)
{
    if (!codec->input)
        return items;
    return has_room(codec, count, bytes_each) ? bpn_code_allocate(codec, count, size) : NULL;
}

void *bpn_code_numbers(BpnCodec *codec, void *numbers, int64_t count, size_t size)
{
    numbers = storage_for(codec, numbers, count, size, size);
    transfer(codec, numbers, count, size);
    return numbers;
}

bool bpn_all_finite(const void *reals, int64_t count, size_t size)
{
    int finite = 1;

    if (size == sizeof(float))
        for (int64_t i = 0; i < count; i++)
            finite &= isfinite(((const float *)reals)[i]) != 0;
    else
        for (int64_t i = 0; i < count; i++)
            finite &= isfinite(((const double *)reals)[i]) != 0;
    return finite;
}

void *bpn_code_reals(BpnCodec *codec, void *reals, int64_t count, size_t size)
{
    reals = bpn_code_numbers(codec, reals, count, size);
    if (codec->input && !codec->failed)
        bpn_code_require(codec, bpn_all_finite(reals, count, size));
    return reals;
}

static void code_text(BpnCodec *codec, char *text, int32_t length)
{
    transfer(codec, text, length, 1);
    if (codec->input && !codec->failed) {
        text[length] = '\0';
        bpn_code_require(codec, strlen(text) == (size_t)length);
    }
}

char *bpn_code_string(BpnCodec *codec, char *string)
{
    int32_t length = bpn_code_int(codec, codec->input ? 0 : (int32_t)strlen(string), 0, 1 << 30);

    if (codec->input)
        string = has_room(codec, length, 1) ? bpn_code_allocate(codec, length + 1, 1) : NULL;
    code_text(codec, string, length);
    return string;
}

void bpn_code_string_at(BpnCodec *codec, void *structure)
{
    char **string = structure;

    *string = bpn_code_string(codec, *string);
}

void bpn_code_chars(BpnCodec *codec, char *buffer, size_t size)
{
    int32_t length = codec->input ? 0 : (int32_t)strlen(buffer);

    code_text(codec, buffer, bpn_code_int(codec, length, 0, (int32_t)size - 1));
}

void *bpn_code_array(BpnCodec *codec, void *items, int64_t count, size_t size,
                     BpnDescribe *describe)
{
    items = storage_for(codec, items, count, size, 4);
    for (int64_t i = 0; i < count && !codec->failed; i++)
        describe(codec, (char *)items + (size_t)i * size);
    return items;
}
