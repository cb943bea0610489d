/* Writes HTML. All of it is ASCII, so a page is right in whatever encoding it is saved. */
#ifndef BPN_HTML_H
#define BPN_HTML_H

#include "pg/bpn.h"

#include "lib/stringinfo.h"

/* Text in the database's encoding, made safe for an element or a quoted attribute. */
char *bpn_escape(const char *string);

/* Four significant digits, or all that come before the point; a dash if it is not finite. */
char *bpn_show_number(double number);

/* A titled part of the page. Both arguments are HTML. */
void bpn_begin_card(StringInfo page, const char *title, const char *note, bool wide);
void bpn_end_card(StringInfo page);

void bpn_begin_page(StringInfo page, const char *title);
void bpn_end_page(StringInfo page);

#endif
