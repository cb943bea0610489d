/* A model as the bytes that users store. docs/model-format.md gives the layout. */
#ifndef BPN_FORMAT_H
#define BPN_FORMAT_H

#include "model/model.h"

#define BPN_NEWEST_FORMAT 2
#define BPN_DIGEST_OFFSET 8
#define BPN_DIGEST_SIZE 32
#define BPN_HEADER_SIZE (BPN_DIGEST_OFFSET + BPN_DIGEST_SIZE)

/* The oldest format that can hold the model, so that as many releases as possible can read it. */
int32_t bpn_oldest_format(BpnModel *model);

/*
 * Returns the model's size in a format, or 0 if it could not be read back. Unless `bytes` is NULL,
 * writes all of it but the digest, which is the caller's: the SHA-256 of what follows the header.
 */
size_t bpn_write_model(BpnModel *model, int32_t format, uint8_t *bytes, size_t size);

/* Checks the mark, and returns the format. It is 0 if this release cannot read the model. */
int32_t bpn_check_header(const uint8_t *bytes, size_t size, BpnError *error);

/* Reads untrusted bytes, checking all but the digest. The model does not point into them. */
bool bpn_read_model(const uint8_t *bytes, size_t size, BpnArena *arena, BpnModel *model,
                    BpnError *error);

bool bpn_damaged(BpnError *error, const char *reason);

#endif
