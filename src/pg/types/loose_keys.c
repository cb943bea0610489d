/* Neither the locale nor the server's release has a say in these, so no answer depends on them. */
#include "pg/types/loose_keys.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "model/fold.h"
#include "pg/types/spelling.h"

#define LONGEST_FOLDED 1024 /* bytes */

BpnKey bpn_folded_key(const char *text, int length)
{
    /* Folding turns most other spaces into the plain one. */
    static const char spaces[] = " \t\r\n";

    /* An SQL_ASCII database may hold bytes that are not UTF-8. */
    if (length > LONGEST_FOLDED || !pg_verify_mbstr(PG_UTF8, text, length, true))
        return (BpnKey){0};

    Size room = BPN_FOLD_GROWTH * length + 1;
    char *key = palloc(room);
    char *folded = bpn_fold(text, length);

    if (!folded)
        bpn_raise_out_of_memory();
    strlcpy(key, folded + strspn(folded, spaces), room);
    free(folded);
    length = (int)strlen(key);
    while (length > 0 && strchr(spaces, key[length - 1]))
        length--;
    return (BpnKey){key, length};
}

BpnKey bpn_number_key(const char *text, int length)
{
    double number;
    BpnSpelling spelling = bpn_read_spelling(text, length, &number);

    if ((spelling != BPN_SPELT_INTEGER && spelling != BPN_SPELT_DECIMAL) ||
        fabs(number) >= BPN_LARGEST_EXACT)
        return (BpnKey){0};

    /* It ends in a zero byte, as no folded key does. Adding 0 turns -0 into 0. */
    number += 0.0;
    return (BpnKey){memcpy(palloc0(sizeof number + 1), &number, sizeof number), sizeof number + 1};
}

BpnKey bpn_boolean_key(const char *text, int length)
{
    bool truth;

    /* It is shorter than a number's key, and ends in a zero byte too. */
    return parse_bool_with_len(text, length, &truth) ? (BpnKey){truth ? "t" : "f", 2} : (BpnKey){0};
}
