/* Cuts the texts that a scan keeps, as model/tokens.h describes. */
#ifndef BPN_CUTTER_H
#define BPN_CUTTER_H

#include "pg/bpn.h"

#include "model/tokens.h"

/* The text is UTF-8. Returns either its cut, for the caller to pfree, or the text itself. */
BpnText bpn_cut_kept_text(BpnBagKind kind, BpnText text);

#endif
