/* What the test files share: the engines under test, and TAP output. */
#ifndef BPN_TEST_SUITE_H
#define BPN_TEST_SUITE_H

#include "problem.h"

#define LARGE_BATCH 2048

typedef struct Suite {
    const BpnEngine *engine;
    const BpnEngine *peer; /* another engine to agree with, or null */
    bool cuda;
    bool roomy; /* the card has the shared memory for every problem here to take its path */
    bool quick;
    Random random;
} Suite;

__attribute__((format(printf, 2, 3))) bool check(bool passed, const char *format, ...);
__attribute__((format(printf, 1, 2))) void note(const char *format, ...);
void skip(const char *reason);
__attribute__((noreturn)) void bail_out(const char *reason);
/* Zeroed. Bails out if there is no memory. */
void *allocate(int64_t count, size_t size);

void test_gradients(Suite *suite);
void test_gate_gradients(Suite *suite);
void test_training(Suite *suite);
void test_sessions(Suite *suite);
void test_quantile_gradient(Suite *suite);
void test_quantile_training(Suite *suite);
void test_log_link_gradient(Suite *suite, double power);
void test_log_link_training(Suite *suite, double power);
void test_large_batches(Suite *suite);
void test_large_batch_sessions(Suite *suite);
void test_bag_gradients(Suite *suite);
void test_bag_training(Suite *suite);
void test_bag_sessions(Suite *suite);

#endif
