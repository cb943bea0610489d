/*
 * A member's weights for tokens. Each token has a row, which it adds to the z of the first layer's
 * first `units` units, after their other inputs.
 *
 * These rows are most of a model, so they are stored in a quarter of the room: as whole numbers
 * from -127 to 127, and a power of two to multiply them by. Packing what was unpacked gives the
 * same bytes again.
 */
#ifndef BPN_TOKEN_TABLE_H
#define BPN_TOKEN_TABLE_H

#include "model/bag.h"

typedef struct BpnTokenTable {
    int32_t tokens;
    int32_t units;
    float *scales;   /* [token] */
    int8_t *entries; /* [token][units] */
} BpnTokenTable;

/* From and to real[tokens][units]. A row that is not finite gets a scale that is not. */
void bpn_pack_token_table(BpnTokenTable table, const void *reals, bool fp64);
void bpn_unpack_token_table(BpnTokenTable table, void *reals, bool fp64);

#endif
