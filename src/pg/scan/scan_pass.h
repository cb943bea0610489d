/* What the passes of a scan have in common: the one over its query, and those over its file. */
#ifndef BPN_SCAN_PASS_H
#define BPN_SCAN_PASS_H

#include "pg/scan/scan.h"

typedef struct BpnScanPass {
    BpnPass base;
    BpnScan *scan;
    List *tallied; /* the columns of its tallies */
    int stream;    /* in which it keeps values */
} BpnScanPass;

void bpn_start_scan_pass(BpnScanPass *pass, const BpnPassMethods *methods, BpnScan *scan);
/* For each column whose cells it will write. */
void bpn_tally_if_needed(BpnScanPass *pass, BpnScanColumn *column);

/* For its methods. */
void bpn_give_scan_codes(BpnPass *pass, BpnParcel *parcel);
void bpn_complete_scan_draft(BpnPass *pass, BpnParcel *parcel, BpnDraft *draft);
void bpn_write_scan_report(const BpnPass *pass, StringInfo report);
void bpn_add_scan_report(BpnPass *pass, const char *report);

/* As much of a scan as a parallel worker needs. The worker's has counted nothing yet. */
void bpn_write_scan(BpnCodec *codec, const BpnScan *scan);
BpnScan *bpn_read_scan(BpnCodec *codec);

#endif
