/* Cases as the rows that a network sees. They are gathered when they are read, and never stored. */
#ifndef BPN_FORECAST_INPUTS_H
#define BPN_FORECAST_INPUTS_H

#include "worker/forecast/blend.h"
#include "worker/rows.h"

typedef struct BpnCaseRows {
    BpnCases cases;
    const BpnBlend *plain;
    bool has_answers;
    BpnTable table;
} BpnCaseRows;

/* The target is what the plain blend misses, in units of the window's scale. */
bool bpn_open_case_rows(BpnCaseRows *source, BpnRows *rows);

#endif
