/* Folding gives one spelling to texts that differ only in case or in Unicode normal form. */
#ifndef BPN_FOLD_H
#define BPN_FOLD_H

#include <stdbool.h>
#include <stddef.h>

#define BPN_FOLD_GROWTH 11 /* the most that a text's bytes grow by, which U+FDFA reaches */

/*
 * Returns UTF-8 text in Unicode's NFKC with its case folded, ended by a 0, for the caller to
 * free(). Returns NULL if memory runs out or the text is not UTF-8. No locale has a say in it.
 */
char *bpn_fold(const char *text, size_t bytes);
bool bpn_is_ascii(const char *text, size_t bytes);

#endif
