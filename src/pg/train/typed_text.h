/* After the scan: text that holds numbers or dates becomes the column that it would be if typed. */
#ifndef BPN_TYPED_TEXT_H
#define BPN_TYPED_TEXT_H

#include "pg/scan/scan.h"

/* Whether bpn_type_text_columns will make this feature a number or a date. */
bool bpn_will_be_typed(const BpnScanColumn *column);

/* Settles every column that has a census, rewrites the rows, and says what it found. */
void bpn_type_text_columns(BpnScan *scan);

#endif
