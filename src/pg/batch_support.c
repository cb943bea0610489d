#include "pg/bpn.h"

/*
 * The planner calls a function's support function before it builds any path. That loads this
 * library, and so sets its hooks, in time for the first query of a session.
 */
PG_FUNCTION_INFO_V1(bpn_prediction_support);
Datum bpn_prediction_support(PG_FUNCTION_ARGS)
{
    PG_RETURN_POINTER(NULL);
}
