/* The CPU engine in the place of libbpn_cuda.so, failing as a GPU does when a test asks it to. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "engine/cpu_engine.h"
#include "engine/cpu_scoring.h"
#include "protocol/build_id.h"

/* Learning rates. The first is also that of the real engine's test build. */
#define FAULT 0.000666
#define OUT_OF_MEMORY 0.000777

static BpnEngine engine;
static BpnScoring scoring;
BpnEngineOfBuild bpn_engine_of_build;

static atomic_bool context_lost;
static _Thread_local BpnError *session_error;
static _Thread_local double session_rate;

static bool has_context(BpnError *error)
{
    return !atomic_load(&context_lost) ||
           BPN_FAIL(error, BPN_ERR_DEVICE_FAULT, "Run the statement again.",
                    "the GPU failed: an illegal memory access was encountered");
}

/* The variable makes the driver fail to start, as if with a "fault" or with any other error. */
static bool warm_up(int gpu, BpnError *error)
{
    const char *failure = getenv("MOCK_GPU_FAILS_TO_START");

    (void)gpu;
    if (failure)
        return BPN_FAIL(error,
                        strcmp(failure, "fault") == 0 ? BPN_ERR_DEVICE_FAULT : BPN_ERR_SYSTEM, "",
                        "the mock driver failed");
    return has_context(error);
}

static BpnSession *open_session(const BpnPlan *plan, BpnError *error)
{
    session_error = error;
    session_rate = plan->members[0].learning_rate;
    if (session_rate == OUT_OF_MEMORY) {
        bpn_set_error(error, BPN_ERR_MEMORY, "Use a smaller network.", "out of GPU memory");
        return NULL;
    }
    return has_context(error) ? bpn_cpu_engine.open(plan, error) : NULL;
}

static bool train(BpnSession *session, const BpnSteps *steps)
{
    if (session_rate == FAULT)
        atomic_store(&context_lost, true);
    return has_context(session_error) && bpn_cpu_engine.train(session, steps);
}

static BpnScoringSession *open_scoring(const BpnScoringPlan *plan, BpnError *error)
{
    return has_context(error) ? bpn_cpu_scoring.open(plan, error) : NULL;
}

const BpnEngine *bpn_engine_of_build(const char *build_id)
{
    scoring = bpn_cpu_scoring;
    scoring.open = open_scoring;
    engine = bpn_cpu_engine;
    engine.scoring = &scoring;
    engine.warm_up = warm_up;
    engine.open = open_session;
    engine.train = train;
    return strcmp(build_id, bpn_build_id) == 0 ? &engine : NULL;
}
