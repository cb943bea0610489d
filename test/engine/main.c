/* Tests an engine through engine.h, and prints TAP. */
#include <dlfcn.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "engine/cpu_engine.h"
#include "protocol/build_id.h"
#include "suite.h"

static int test_count;
static int failure_count;

bool check(bool passed, const char *format, ...)
{
    va_list arguments;

    failure_count += !passed;
    printf("%s %d - ", passed ? "ok" : "not ok", ++test_count);
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    return passed;
}

void note(const char *format, ...)
{
    char line[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    printf("# %s\n", line);
}

void skip(const char *reason)
{
    printf("ok %d # SKIP %s\n", ++test_count, reason);
}

void bail_out(const char *reason)
{
    printf("Bail out! %s\n", reason);
    exit(1);
}

void *allocate(int64_t count, size_t size)
{
    void *memory = calloc((size_t)count + 1, size);

    if (!memory)
        bail_out("out of memory");
    return memory;
}

static const BpnEngine *load_cuda_engine(const char *path)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    BpnEngineOfBuild *engine_of_build =
        library ? (BpnEngineOfBuild *)dlsym(library, BPN_ENGINE_SYMBOL) : NULL;

    if (!engine_of_build)
        bail_out(dlerror());
    if (engine_of_build("0.0.0+0"))
        bail_out("the library serves a program of another build");
    return engine_of_build(bpn_build_id);
}

static int usage(void)
{
    fputs("usage: engine_test cpu [--quick] [--seed N]\n"
          "       engine_test cuda PATH/libbpn_cuda.so [--quick] [--seed N]\n",
          stderr);
    return 2;
}

int main(int argc, char **argv)
{
    Suite suite = {.engine = &bpn_cpu_engine, .cuda = argc > 2 && strcmp(argv[1], "cuda") == 0};
    BpnError error = {0};
    BpnDeviceInfo device;

    if (!suite.cuda && (argc < 2 || strcmp(argv[1], "cpu") != 0))
        return usage();
    for (int i = suite.cuda ? 3 : 2; i < argc; i++) {
        if (strcmp(argv[i], "--quick") == 0)
            suite.quick = true;
        else if (strcmp(argv[i], "--seed") == 0 && i + 1 < argc)
            suite.random.key = strtoull(argv[++i], NULL, 10);
        else
            return usage();
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (suite.cuda) {
        suite.engine = load_cuda_engine(argv[2]);
        suite.peer = &bpn_cpu_engine;
    }
    if (!suite.engine)
        bail_out("the library belongs to another build");
    if (suite.engine->count_devices(&error) == 0 || !suite.engine->warm_up(0, &error))
        bail_out(error.message);

    suite.engine->describe_device(0, &device);
    suite.roomy = strstr(device.detail, "compute capability 9.0") != NULL;
    note("%s; seed %" PRIu64, device.name, suite.random.key);
    test_gradients(&suite);
    test_training(&suite);
    test_gate_gradients(&suite);
    test_sessions(&suite);
    for (const double *power = (const double[]){1, 1.3, 1.9, 2, 0}; *power > 0; power++) {
        test_log_link_gradient(&suite, *power);
        test_log_link_training(&suite, *power);
    }
    test_quantile_gradient(&suite);
    test_quantile_training(&suite);
    test_large_batches(&suite);
    test_large_batch_sessions(&suite);
    test_bag_gradients(&suite);
    test_bag_training(&suite);
    test_bag_sessions(&suite);
    printf("1..%d\n", test_count);
    return failure_count > 0;
}
