/*
 * Numbers with twice a double's digits, held as the sum of two doubles. The rounding error of a sum
 * or a product is itself a double, and a few more plain operations find it exactly.
 */
#ifndef BPN_WIDE_H
#define BPN_WIDE_H

#include "model/generic.h"

typedef struct BpnWide {
    double high;
    double low;
} BpnWide;

BPN_SHARED BpnWide bpn_wide(double high, double low)
{
    BpnWide wide = {high, low};

    return wide;
}

BPN_SHARED BpnWide bpn_exact_sum(double a, double b)
{
    double sum = a + b;
    double b_part = sum - a;

    return bpn_wide(sum, (a - (sum - b_part)) + (b - b_part));
}

/* Two parts of 26 bits each, whose products a double holds exactly. */
BPN_SHARED BpnWide bpn_halves(double a)
{
    double spread = a * (0x1p27 + 1);
    double high = spread - (spread - a);

    return bpn_wide(high, a - high);
}

/* Without a fused multiply-add, which not every processor has. */
BPN_SHARED BpnWide bpn_exact_product(double a, double b)
{
    BpnWide x = bpn_halves(a);
    BpnWide y = bpn_halves(b);
    double product = a * b;

    return bpn_wide(product,
                    (x.high * y.high - product) + x.high * y.low + x.low * y.high + x.low * y.low);
}

/* The result's low part is small beside the larger operand, though not always beside the sum. */
BPN_SHARED BpnWide bpn_wide_sum(BpnWide a, BpnWide b)
{
    BpnWide sum = bpn_exact_sum(a.high, b.high);

    return bpn_wide(sum.high, sum.low + (a.low + b.low));
}

BPN_SHARED BpnWide bpn_wide_product(BpnWide a, BpnWide b)
{
    BpnWide product = bpn_exact_product(a.high, b.high);

    return bpn_wide(product.high, product.low + (a.high * b.low + a.low * b.high));
}

/* The low part of `b` must be within a few roundings of nothing. */
BPN_SHARED BpnWide bpn_wide_quotient(BpnWide a, BpnWide b)
{
    double inverse = 1 / b.high;
    double guess = (a.high + a.low) * inverse;
    BpnWide back = bpn_exact_product(guess, b.high);

    return bpn_wide(guess, ((a.high - back.high) + a.low - back.low - guess * b.low) * inverse);
}

BPN_SHARED double bpn_narrow(BpnWide a)
{
    return a.high + a.low;
}

#endif
