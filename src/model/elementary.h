/*
 * The elementary functions that a prediction uses. The C library's last bit differs between its
 * versions and between processors. These use only +, -, * and /, which IEEE 754 defines to the bit,
 * so they give the same on every host and GPU, provided that the compiler fuses nothing.
 *
 * Each moves its argument close to a node whose value is known, and sums a Taylor series from there
 * with more digits than it returns: a float's in doubles, and a double's leading terms in wide
 * numbers. So nearly every result is the correctly rounded one. The choices are selections, not
 * branches, so that loops over these functions vectorise. A look-up in a table would prevent that,
 * so a function that needs one also comes in two halves: one finds its start, and one goes on from
 * it.
 *
 * Stored predictions depend on every bit: no operation here may be changed or reordered.
 */
#ifndef BPN_ELEMENTARY_H
#define BPN_ELEMENTARY_H

#include <string.h>

#include "model/elementary_nodes.h"

/* Adding this rounds a number to a whole one, and leaves that in the sum's lowest bits. */
#define BPN_ROUNDER 0x1.8p52
/* ln 2 in two parts. The first is short, so its product with a whole number is exact. */
#define BPN_LN2_HIGH 0x1.62e42fefap-1
#define BPN_LN2_LOW (0x1.cf79abc9e3b3ap-40)
#define BPN_LOG2_E 0x1.71547652b82fep0

/* A function's value at a node, and its slope there unless that is the same. */
typedef struct BpnStart {
    BpnWide value;
    BpnWide slope;
} BpnStart;

BPN_SHARED uint64_t bpn_bits_of(double x)
{
    uint64_t bits;

    memcpy(&bits, &x, sizeof bits);
    return bits;
}

BPN_SHARED double bpn_from_bits(uint64_t bits)
{
    double x;

    memcpy(&x, &bits, sizeof x);
    return x;
}

/* x 2^k, where both x and the result are normal. Only the lowest 12 bits of k count. */
BPN_SHARED double bpn_shift_exponent(double x, uint64_t k)
{
    return bpn_from_bits(bpn_bits_of(x) + (k << 52));
}

/* NaN stays. */
BPN_SHARED double bpn_confine(double x, double low, double high)
{
    x = x < low ? low : x;
    return x > high ? high : x;
}

/* (exp(r) - 1 - r) / r^2, up to the term in r^5. */
BPN_SHARED double bpn_exp_series(double r)
{
    double square = r * r;

    return (1.0 / 2 + r * (1.0 / 6)) +
           square * ((1.0 / 24 + r * (1.0 / 120)) + square * (1.0 / 720 + r * (1.0 / 5040)));
}

/* To 14 digits, exp(x) is *power * (1 + the result). */
BPN_SHARED double bpn_exp_excess(double x, double *power)
{
    double rounded = x * BPN_LOG2_E + BPN_ROUNDER;
    double r = x - (rounded - BPN_ROUNDER) * (BPN_LN2_HIGH + BPN_LN2_LOW);
    double square = r * r;
    double rest =
        (1.0 / 40320 + r * (1.0 / 362880)) + square * (1.0 / 3628800 + r * (1.0 / 39916800));

    *power = bpn_shift_exponent(1, bpn_bits_of(rounded));
    return r + square * (bpn_exp_series(r) + square * square * square * rest);
}

BPN_SHARED float bpn_expf(float x)
{
    double power;
    double excess = bpn_exp_excess(bpn_confine(x, -110, 90), &power);

    return (float)(power * (1 + excess));
}

/* tanh(x) = (exp(2x) - 1) / (exp(2x) + 1). */
BPN_SHARED float bpn_tanhf(float x)
{
    double power;
    double excess = bpn_exp_excess(2 * bpn_confine(fabsf(x), 0, 10), &power);
    double less_one = (power - 1) + power * excess;

    return copysignf((float)(less_one / (less_one + 2)), x);
}

BPN_SHARED double bpn_round_to_exp_node(double x)
{
    return x * (32 * BPN_LOG2_E) + BPN_ROUNDER;
}

BPN_SHARED BpnStart bpn_exp_start(double x)
{
    BpnStart start = {
        bpn_exp_node(bpn_bits_of(bpn_round_to_exp_node(bpn_confine(x, -750, 710))) % 32), {0, 0}};

    return start;
}

/* exp(x) is the result times 2^*exponent. */
BPN_SHARED BpnWide bpn_wide_exp(double x, BpnWide node, uint64_t *exponent)
{
    double rounded = bpn_round_to_exp_node(x);
    double steps = rounded - BPN_ROUNDER;
    BpnWide r = bpn_exact_sum(x - steps * (BPN_LN2_HIGH / 32), steps * (-BPN_LN2_LOW / 32));

    r.low += r.high * r.high * bpn_exp_series(r.high);
    *exponent = bpn_bits_of(rounded) / 32;
    return bpn_wide_sum(node, bpn_wide_product(node, r));
}

BPN_SHARED double bpn_exp_from(double x, BpnStart start)
{
    uint64_t exponent;
    double fraction = bpn_narrow(bpn_wide_exp(bpn_confine(x, -750, 710), start.value, &exponent));

    /* In two steps, since the whole power may be beyond a double's range. */
    return fraction * bpn_shift_exponent(x < 0 ? 0x1p512 : 0x1p-512, exponent) *
           (x < 0 ? 0x1p-512 : 0x1p512);
}

BPN_SHARED double bpn_exp(double x)
{
    return bpn_exp_from(x, bpn_exp_start(x));
}

BPN_SHARED BpnStart bpn_tanh_start(double x)
{
    return bpn_exp_start(2 * bpn_confine(fabs(x), 0, 20));
}

BPN_SHARED double bpn_tanh_from(double x, BpnStart start)
{
    uint64_t exponent;
    BpnWide fraction = bpn_wide_exp(2 * bpn_confine(fabs(x), 0, 20), start.value, &exponent);
    double unit = bpn_shift_exponent(1, 0 - exponent);
    BpnWide above = bpn_wide_sum(fraction, bpn_wide(-unit, 0));
    BpnWide below = bpn_wide_sum(fraction, bpn_wide(unit, 0));
    BpnWide ratio = bpn_wide_quotient(bpn_exact_sum(above.high, above.low),
                                      bpn_exact_sum(below.high, below.low));

    return fabs(x) < 0x1p-27 ? x : copysign(bpn_narrow(ratio), x);
}

BPN_SHARED double bpn_tanh(double x)
{
    return bpn_tanh_from(x, bpn_tanh_start(x));
}

/* The k for which x / 2^k lies between sqrt(1/2) and sqrt(2). */
BPN_SHARED int32_t bpn_nearest_exponent(double x)
{
    return (int32_t)((bpn_bits_of(x) + (bpn_bits_of(1) - bpn_bits_of(0.7071067811865476))) >> 52) -
           1023;
}

/* ln m = 2 (s + s^3 / 3 + s^5 / 5 + ...), where s = (m - 1) / (m + 1). This is from 1/5 on. */
BPN_SHARED double bpn_log_series(double square, int last_divisor)
{
    double sum = 1.0 / last_divisor;

    BPN_UNROLL
    for (int divisor = last_divisor - 2; divisor >= 5; divisor -= 2)
        sum = 1.0 / divisor + square * sum;
    return sum;
}

/* The logarithms are for positive normal numbers, infinity and NaN. This one rounds to a float. */
BPN_SHARED float bpn_logf(double x)
{
    int32_t k = bpn_nearest_exponent(x);
    double m = bpn_shift_exponent(x, (uint64_t)-k);
    double s = (m - 1) / (m + 1);
    double square = s * s;
    double half = s + s * square * (1.0 / 3 + square * bpn_log_series(square, 17));

    return (float)(x < INFINITY ? k * (BPN_LN2_HIGH + BPN_LN2_LOW) + 2 * half : x);
}

BPN_SHARED double bpn_wide_log(BpnWide x)
{
    int32_t k = bpn_nearest_exponent(x.high);
    double m = bpn_shift_exponent(x.high, (uint64_t)-k);
    double m_low = x.low * bpn_shift_exponent(2, (uint64_t)-k) / 2;
    BpnWide s = bpn_wide_quotient(bpn_exact_sum(m - 1, m_low),
                                  bpn_wide_sum(bpn_wide(m, m_low), bpn_wide(1, 0)));
    BpnWide square = bpn_wide_product(s, s);
    BpnWide series = bpn_wide_sum(bpn_wide(1.0 / 3, 0x1.5555555555555p-56),
                                  bpn_wide(square.high * bpn_log_series(square.high, 25), 0));
    BpnWide half = bpn_wide_sum(s, bpn_wide_product(bpn_wide_product(s, square), series));
    BpnWide whole = bpn_wide_sum(bpn_wide(k * BPN_LN2_HIGH, k * BPN_LN2_LOW),
                                 bpn_wide(2 * half.high, 2 * half.low));

    return x.high < INFINITY ? bpn_narrow(whole) : x.high;
}

BPN_SHARED double bpn_log(double x)
{
    return bpn_wide_log(bpn_wide(x, 0));
}

/* For x above -1. */
BPN_SHARED double bpn_log1p(double x)
{
    return fabs(x) < 0x1p-54 ? x : bpn_wide_log(bpn_exact_sum(1, x));
}

/*
 * erf(node + h) = erf(node) + slope(node) h (1 + the result). The slope's own Taylor terms follow
 * from the two before, because its derivative is -2x times itself.
 */
BPN_SHARED double bpn_erf_series(double node, double h, int terms)
{
    double by_last = -2 * node * h;
    double by_earlier = -2 * h * h;
    double earlier = 1;
    double last = by_last;
    double sum = 0;

    BPN_UNROLL
    for (int n = 2; n <= terms; n++) {
        double term = (by_last * last + by_earlier * earlier) * (1.0 / n);

        sum += term * (1.0 / (n + 1));
        earlier = last;
        last = term;
    }
    return by_last / 2 + sum;
}

/* From 6 on, erf rounds to 1. NaN takes that node too. */
BPN_SHARED double bpn_round_to_erf_node(double x)
{
    return (fabs(x) < 6 ? fabs(x) : 6) * 8 + BPN_ROUNDER;
}

BPN_SHARED BpnStart bpn_erf_start(double x)
{
    uint64_t j = bpn_bits_of(bpn_round_to_erf_node(x)) % 64;
    BpnStart start = {bpn_erf_node(j), bpn_erf_slope_node(j)};

    return start;
}

/* erf(|x|) less that of its node is the slope there times high * (1 + low) of the result. */
BPN_SHARED BpnWide bpn_erf_step(double x, int terms)
{
    double node = (bpn_round_to_erf_node(x) - BPN_ROUNDER) / 8;
    double h = bpn_confine(fabs(x), 0, 6) - node;

    return bpn_wide(h, bpn_erf_series(node, h, terms));
}

BPN_SHARED float bpn_erff_from(float x, BpnStart start)
{
    BpnWide step = bpn_erf_step(x, 8);

    return copysignf((float)(start.value.high + start.slope.high * step.high * (1 + step.low)), x);
}

BPN_SHARED float bpn_erff(float x)
{
    return bpn_erff_from(x, bpn_erf_start(x));
}

BPN_SHARED double bpn_erf_from(double x, BpnStart start)
{
    BpnWide step = bpn_erf_step(x, 12);
    BpnWide rise = bpn_wide_product(start.slope, bpn_wide(step.high, step.high * step.low));

    return copysign(bpn_narrow(bpn_wide_sum(start.value, rise)), x);
}

BPN_SHARED double bpn_erf(double x)
{
    return bpn_erf_from(x, bpn_erf_start(x));
}

/* sin(j pi / 32), for any j. */
BPN_SHARED BpnWide bpn_circle_node(uint64_t j)
{
    BpnWide node = bpn_sine_node(j % 32 > 16 ? 32 - j % 32 : j % 32);

    return j % 64 < 32 ? node : bpn_wide(-node.high, -node.low);
}

/* sin(x + shift pi / 32) = sin(node) cos(r) + cos(node) sin(r), for x up to two turns in size. */
BPN_SHARED double bpn_shifted_sine(double x, uint64_t shift)
{
    double rounded = x * 0x1.45f306dc9c883p3 + BPN_ROUNDER;
    double steps = rounded - BPN_ROUNDER;
    /* pi / 32 in three parts, since near a zero of the sine the first two cancel all of x. */
    BpnWide r = bpn_exact_sum(x - steps * 0x1.921fb54442dp-4, -steps * 0x1.8469898cc51p-52);
    double square = r.high * r.high;
    double cos_rest =
        square * (-1.0 / 2 + square * (1.0 / 24 + square * (-1.0 / 720 + square * (1.0 / 40320))));
    double sin_rest =
        square *
        (-1.0 / 6 + square * (1.0 / 120 + square * (-1.0 / 5040 + square * (1.0 / 362880))));
    BpnWide sine = bpn_circle_node(bpn_bits_of(rounded) + shift);
    BpnWide cosine = bpn_circle_node(bpn_bits_of(rounded) + shift + 16);

    sine.low += sine.high * (cos_rest - r.high * r.low);
    r.low += r.high * sin_rest - steps * 0x1.c06e0e6894812p-98;
    return bpn_narrow(bpn_wide_sum(sine, bpn_wide_product(cosine, r)));
}

BPN_SHARED double bpn_sin(double x)
{
    return bpn_shifted_sine(x, 0);
}

BPN_SHARED double bpn_cos(double x)
{
    return bpn_shifted_sine(x, 16);
}

#endif
