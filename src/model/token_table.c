/* Rounds the weights that tokens have learned to the form that a model stores, and back. */
#include "model/token_table.h"

#include <math.h>

#include "model/reals.h"

#define LARGEST_ENTRY 127
#define LEAST_EXPONENT (-100) /* keeps products clear of denormal numbers */

static float scale_of_row(const void *row, bool fp64, int32_t units)
{
    double largest = 0;
    int exponent;

    if (!bpn_all_finite(row, units, bpn_real_size(fp64)))
        return NAN;
    for (int32_t u = 0; u < units; u++)
        largest = BPN_MAX(largest, fabs(bpn_get_real(row, fp64, u)));
    frexp(largest / (LARGEST_ENTRY + 0.5), &exponent);
    return exponent < LEAST_EXPONENT ? 1 : ldexpf(1, exponent);
}

void bpn_pack_token_table(BpnTokenTable table, const void *reals, bool fp64)
{
    for (int64_t t = 0; t < table.tokens; t++) {
        const void *row = (const char *)reals + t * table.units * bpn_real_size(fp64);
        float scale = table.scales[t] = scale_of_row(row, fp64, table.units);

        for (int32_t u = 0; u < table.units; u++)
            table.entries[t * table.units + u] =
                (int8_t)(isfinite(scale) ? rint(bpn_get_real(row, fp64, u) / scale) : 0);
    }
}

void bpn_unpack_token_table(BpnTokenTable table, void *reals, bool fp64)
{
    for (int64_t t = 0; t < table.tokens; t++)
        for (int64_t i = t * table.units; i < (t + 1) * table.units; i++)
            bpn_set_real(reals, fp64, i, table.entries[i] * (double)table.scales[t]);
}
