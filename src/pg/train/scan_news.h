/* Tells bpn_worker how far a scan has come, so that it can survey the rows meanwhile. */
#ifndef BPN_SCAN_NEWS_H
#define BPN_SCAN_NEWS_H

#include "pg/link/client.h"
#include "pg/scan/scan.h"

/* Call it before the scan runs. The connection must stay open until that ends. */
void bpn_send_scan_news(BpnScan *scan, BpnConnection *connection);

#endif
