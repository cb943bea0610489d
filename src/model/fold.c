/* Folds text with utf8proc. Stored models depend on these options, so they never change. */
#include "model/fold.h"

#include <stdlib.h>
#include <utf8proc.h>

bool bpn_is_ascii(const char *text, size_t bytes)
{
    unsigned char bits = 0;

    for (size_t i = 0; i < bytes; i++)
        bits |= (unsigned char)text[i];
    return bits < 0x80;
}

static char *fold_ascii(const char *text, size_t bytes)
{
    char *folded = malloc(bytes + 1);

    if (!folded)
        return NULL;
    for (size_t i = 0; i < bytes; i++)
        folded[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);
    folded[bytes] = 0;
    return folded;
}

char *bpn_fold(const char *text, size_t bytes)
{
    utf8proc_uint8_t *folded;

    /* Most text is ASCII, and utf8proc would take a third of the time that reading it does. */
    if (bpn_is_ascii(text, bytes))
        return fold_ascii(text, bytes);
    utf8proc_map((const utf8proc_uint8_t *)text, (utf8proc_ssize_t)bytes, &folded,
                 UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD);
    return (char *)folded;
}
