/* Folds text with utf8proc. Stored models depend on these options, so they never change. */
#include "model/fold.h"

#include <utf8proc.h>

char *bpn_fold(const char *text, size_t bytes)
{
    utf8proc_uint8_t *folded;

    utf8proc_map((const utf8proc_uint8_t *)text, (utf8proc_ssize_t)bytes, &folded,
                 UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD);
    return (char *)folded;
}
