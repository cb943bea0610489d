/* Framed messages and file descriptors over a non-blocking Unix socket. */
#ifndef BPN_CHANNEL_H
#define BPN_CHANNEL_H

#include "protocol/messages.h"

#define BPN_MAX_FILES 4

typedef struct BpnChannel {
    int socket;
    /* Blocks until the socket may be ready. Returning false gives up. If NULL, poll is used. */
    bool (*wait)(struct BpnChannel *channel, bool writing);
    int file_count; /* descriptors received so far, which are the owner's to close */
    int files[BPN_MAX_FILES];
} BpnChannel;

typedef struct BpnMessage {
    BpnMessageType type;
    size_t size;
    uint8_t *bytes;
} BpnMessage;

/* With no `describe`, the message is empty. A closed socket is BPN_ERR_CANCELLED. */
bool bpn_send(BpnChannel *channel, BpnMessageType type, BpnDescribe *describe, void *structure,
              const int *files, int file_count, BpnArena *scratch, BpnError *error);
bool bpn_receive(BpnChannel *channel, BpnMessage *message, BpnArena *arena, BpnError *error);

/* Waits for the next message to begin, and gives its type and size, but leaves it unread. */
bool bpn_peek(BpnChannel *channel, BpnMessage *message, BpnError *error);

/* Checks the type, and reads the bytes into a zeroed structure. */
bool bpn_decode(const BpnMessage *message, BpnMessageType type, BpnDescribe *describe,
                void *structure, BpnArena *arena, BpnError *error);

#endif
