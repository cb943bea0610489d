/* Errors outside the backend are values. The backend gives each code its SQLSTATE. */
#ifndef BPN_ERROR_H
#define BPN_ERROR_H

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

typedef enum BpnErrorCode {
    BPN_OK,
    BPN_ERR_OPTION,
    BPN_ERR_DATA,
    BPN_ERR_DIVERGED,
    BPN_ERR_MEMORY,
    BPN_ERR_LIMIT,
    BPN_ERR_DAMAGED,
    BPN_ERR_NEWER,
    BPN_ERR_NO_DEVICE,
    BPN_ERR_DEVICE_FAULT, /* the CUDA context is lost, so the worker must exit */
    BPN_ERR_SYSTEM,
    BPN_ERR_PROTOCOL,
    BPN_ERR_CANCELLED,
    BPN_ERR_UNSUPPORTED,
    BPN_ERROR_CODES
} BpnErrorCode;

typedef struct BpnError {
    BpnErrorCode code;
    char message[512]; /* in PostgreSQL's style: lower case, no full stop */
    char hint[256];    /* a sentence that says what to do, or empty */
} BpnError;

__attribute__((format(printf, 4, 5))) static inline void
bpn_set_error(BpnError *error, BpnErrorCode code, const char *hint, const char *format, ...)
{
    va_list arguments;

    error->code = code;
    snprintf(error->hint, sizeof error->hint, "%s", hint);
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

/* For `return BPN_FAIL(error, code, hint, format, ...)`. A macro lets analysers see the false. */
#define BPN_FAIL(...) (bpn_set_error(__VA_ARGS__), false)

static inline bool bpn_cancelled(BpnError *error)
{
    return BPN_FAIL(error, BPN_ERR_CANCELLED, "", "the job was cancelled");
}

static inline bool bpn_out_of_memory(BpnError *error)
{
    return BPN_FAIL(error, BPN_ERR_MEMORY, "Use a smaller network, or free memory on the server.",
                    "out of memory");
}

#endif
