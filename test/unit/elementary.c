/* The elementary functions of predictions: their errors against long double, and their edges. */
#include <float.h>
#include <stdbool.h>
#include <stdio.h>

#include "model/elementary.h"
#include "model/random.h"

#define SAMPLES 200000

typedef struct Function {
    const char *name;
    double (*ours)(double);
    long double (*exact)(long double);
    bool fp64;
    double low;
    double high;
    double most_error; /* in units of the last place, where 0.5 is correct rounding */
    uint64_t digest;   /* of all results, which no host and no release may change */
} Function;

#define CALLER(name, argument)                                                                     \
    static double our_##name(double x)                                                             \
    {                                                                                              \
        return bpn_##name((argument)x);                                                            \
    }
CALLER(expf, float)
CALLER(tanhf, float)
CALLER(erff, float)
CALLER(logf, double)
CALLER(exp, double)
CALLER(tanh, double)
CALLER(erf, double)
CALLER(log, double)
CALLER(log1p, double)
CALLER(sin, double)
CALLER(cos, double)

static const Function functions[] = {
    {"expf", our_expf, expl, false, -104, 88.7, 0.50001, 0x3d74ef73f89c504d},
    {"tanhf", our_tanhf, tanhl, false, -11, 11, 0.50001, 0x4d353c76a7e94549},
    {"erff", our_erff, erfl, false, -7, 7, 0.50001, 0xa4ae490fa8557ffb},
    {"logf", our_logf, logl, false, 1, 1048576, 0.50001, 0x01547c9e52eb0050},
    {"exp", our_exp, expl, true, -708, 709.7, 0.502, 0x7a3dcfbd019ad91c},
    {"tanh", our_tanh, tanhl, true, -21, 21, 0.53, 0x1ed28b4b097a8b92},
    {"erf", our_erf, erfl, true, -7, 7, 0.53, 0x001fa7d5fea148a7},
    {"log", our_log, logl, true, 1, 1048576, 0.502, 0x279384c82cdf053c},
    {"log1p", our_log1p, log1pl, true, 0, 1000, 0.502, 0x45a54003573cbef6},
    {"sin", our_sin, sinl, true, 0, 6.3, 0.51, 0xe67da55012a3fa95},
    {"cos", our_cos, cosl, true, 0, 6.3, 0.51, 0x633ac5d5b84df137},
};

static int tests;
static int failures;

static void check(bool passed, const char *name, const char *claim)
{
    failures += !passed;
    printf("%sok %d - %s %s\n", passed ? "" : "not ", ++tests, name, claim);
}

/* Half are spread evenly, and half crowd towards the argument where the function is 0 or 1. */
static double draw_argument(const Function *function, uint64_t n)
{
    double share = (double)(bpn_random(1, n) >> 11) * 0x1p-53;
    double x = function->low + (function->high - function->low) * share;
    double origin = function->low > 0 ? function->low : 0;

    x = n % 2 ? x : origin + ldexp(x - origin, -(int)(n / 2 % 64));
    return function->fp64 ? x : (float)x;
}

static double error_at(const Function *function, double x)
{
    long double exact = function->exact(x);
    int least = function->fp64 ? DBL_MIN_EXP : FLT_MIN_EXP;
    int exponent;

    (void)frexpl(exact, &exponent);
    exponent =
        (exponent < least ? least : exponent) - (function->fp64 ? DBL_MANT_DIG : FLT_MANT_DIG);
    return (double)ldexpl(fabsl(function->ours(x) - exact), -exponent);
}

static void test_function(const Function *function)
{
    double worst = 0;
    uint64_t digest = 0;

    for (uint64_t n = 0; n < SAMPLES; n++) {
        double x = draw_argument(function, n);
        double error = error_at(function, x);

        worst = error > worst || isnan(error) ? error : worst;
        digest = bpn_random(digest, bpn_bits_of(function->ours(x)));
    }
    printf("# %s: at most %.6f of the last place; digest 0x%016llx\n", function->name, worst,
           (unsigned long long)digest);
    check(worst <= function->most_error, function->name, "is very nearly correctly rounded");
    check(digest == function->digest, function->name, "gives the bits that it always has");
    check(isnan(function->ours(NAN)) && isnan(function->ours(-NAN)), function->name, "keeps NaN");
}

#define SAME(call, expected)                                                                       \
    check(bpn_bits_of(call) == bpn_bits_of(expected), #call, "is " #expected)

static void test_edges(void)
{
    SAME(bpn_expf(-INFINITY), 0);
    SAME(bpn_expf(-103.5F), 0x1p-149);
    SAME(bpn_expf(88.73F), INFINITY);
    SAME(bpn_expf(INFINITY), INFINITY);
    SAME(bpn_exp(-INFINITY), 0);
    SAME(bpn_exp(-745), 0x1p-1074);
    SAME(bpn_exp(-0.0), 1);
    SAME(bpn_exp(709.79), INFINITY);
    SAME(bpn_exp(INFINITY), INFINITY);
    SAME(bpn_tanhf(-0.0F), -0.0);
    SAME(bpn_tanhf(0x1p-149F), 0x1p-149);
    SAME(bpn_tanhf(-INFINITY), -1);
    SAME(bpn_tanh(-0.0), -0.0);
    SAME(bpn_tanh(INFINITY), 1);
    SAME(bpn_erff(-0.0F), -0.0);
    SAME(bpn_erff(INFINITY), 1);
    SAME(bpn_erf(-0.0), -0.0);
    SAME(bpn_erf(-INFINITY), -1);
    SAME(bpn_logf(1), 0);
    SAME(bpn_log(1), 0);
    SAME(bpn_log1p(DBL_MAX), 0x1.62e42fefa39efp9);
    SAME(bpn_log1p(INFINITY), INFINITY);
    SAME(bpn_sin(0), 0);
    SAME(bpn_sin(M_PI), 0x1.1a62633145c07p-53);
    SAME(bpn_sin(2 * M_PI), -0x1.1a62633145c07p-52);
    SAME(bpn_cos(M_PI / 2), 0x1.1a62633145c07p-54);
    SAME(bpn_cos(M_PI), -1);
}

int main(void)
{
    for (size_t f = 0; f < sizeof functions / sizeof *functions; f++)
        test_function(&functions[f]);
    test_edges();
    printf("1..%d\n", tests);
    return failures > 0;
}
