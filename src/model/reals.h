/* Arrays of floats or of doubles, where only the running program knows which. */
#ifndef BPN_REALS_H
#define BPN_REALS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static inline size_t bpn_real_size(bool fp64)
{
    return fp64 ? sizeof(double) : sizeof(float);
}

static inline double bpn_get_real(const void *reals, bool fp64, int64_t i)
{
    return fp64 ? ((const double *)reals)[i] : ((const float *)reals)[i];
}

static inline void bpn_set_real(void *reals, bool fp64, int64_t i, double value)
{
    if (fp64)
        ((double *)reals)[i] = value;
    else
        ((float *)reals)[i] = (float)value;
}

#endif
