/* Cuts the texts that a scan keeps, as model/tokens.h describes. */
#ifndef BPN_CUTTER_H
#define BPN_CUTTER_H

#include "pg/bpn.h"

#include "model/tokens.h"

/* The text is UTF-8, and the result is for the caller to pfree. */
BpnText bpn_cut_kept_text(BpnBagKind kind, BpnText text);

#endif
