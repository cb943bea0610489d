/* A message is its type, its size and then its bytes. Descriptors travel with the first byte. */
#include "protocol/channel.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define HEADER_SIZE 8
#define MAX_MESSAGE_SIZE (1 << 30)

typedef union FileControl {
    struct cmsghdr alignment;
    char bytes[CMSG_SPACE(BPN_MAX_FILES * sizeof(int))];
} FileControl;

static bool malformed(BpnError *error)
{
    return BPN_FAIL(error, BPN_ERR_PROTOCOL, "Install bpn again, and reconnect.",
                    "a message between the backend and bpn_worker is malformed");
}

/* Decides what a send or receive that moved nothing means. Returns whether to try again. */
static bool may_retry(BpnChannel *channel, ssize_t result, bool writing, BpnError *error)
{
    struct pollfd ready = {.fd = channel->socket, .events = writing ? POLLOUT : POLLIN};

    if (result < 0 && errno == EINTR)
        return true;
    if (result < 0 && errno == EAGAIN &&
        (channel->wait ? channel->wait(channel, writing)
                       : poll(&ready, 1, -1) >= 0 || errno == EINTR))
        return true;
    return BPN_FAIL(error, BPN_ERR_CANCELLED, "", "the connection was closed");
}

static void code_header(BpnCodec *codec, BpnMessage *message)
{
    message->type = bpn_code_int(codec, message->type, BPN_MSG_BUILD, BPN_MSG_SCANNED);
    message->size = (size_t)bpn_code_int(codec, (int32_t)message->size, 0, MAX_MESSAGE_SIZE);
}

static bool send_bytes(BpnChannel *channel, struct iovec rest, const int *files, int file_count,
                       BpnError *error)
{
    FileControl control = {0};
    struct msghdr header = {.msg_iov = &rest, .msg_iovlen = 1};

    if (file_count > 0) {
        header.msg_control = control.bytes;
        header.msg_controllen = CMSG_SPACE(file_count * sizeof(int));
        control.alignment = (struct cmsghdr){.cmsg_len = CMSG_LEN(file_count * sizeof(int)),
                                             .cmsg_level = SOL_SOCKET,
                                             .cmsg_type = SCM_RIGHTS};
        memcpy(control.bytes + CMSG_LEN(0), files, file_count * sizeof(int));
    }
    while (rest.iov_len > 0) {
        ssize_t sent = sendmsg(channel->socket, &header, MSG_NOSIGNAL | MSG_DONTWAIT);

        if (sent <= 0) {
            if (!may_retry(channel, sent, true, error))
                return false;
            continue;
        }
        rest = (struct iovec){(char *)rest.iov_base + sent, rest.iov_len - (size_t)sent};
        header.msg_control = NULL;
        header.msg_controllen = 0;
    }
    return true;
}

bool bpn_send(BpnChannel *channel, BpnMessageType type, BpnDescribe *describe, void *structure,
              const int *files, int file_count, BpnArena *scratch, BpnError *error)
{
    BpnCodec codec = {0};
    uint8_t small[1024];

    if (describe)
        describe(&codec, structure);
    if (codec.failed || codec.position > MAX_MESSAGE_SIZE)
        return malformed(error);

    BpnMessage message = {.type = type, .size = codec.position};
    size_t size = HEADER_SIZE + message.size;
    uint8_t *bytes = size <= sizeof small ? small : BPN_NEW(scratch, uint8_t, (int64_t)size);

    if (!bytes)
        return bpn_out_of_memory(error);
    codec = (BpnCodec){.output = bytes, .size = size};
    code_header(&codec, &message);
    if (describe)
        describe(&codec, structure);
    return send_bytes(channel, (struct iovec){bytes, size}, files, file_count, error);
}

static void take_files(BpnChannel *channel, struct msghdr *header)
{
    for (struct cmsghdr *part = CMSG_FIRSTHDR(header); part; part = CMSG_NXTHDR(header, part))
        for (size_t at = 0; part->cmsg_type == SCM_RIGHTS && CMSG_LEN(at) < part->cmsg_len;
             at += sizeof(int)) {
            int file;

            memcpy(&file, CMSG_DATA(part) + at, sizeof file);
            if (channel->file_count < BPN_MAX_FILES)
                channel->files[channel->file_count++] = file;
            else
                close(file);
        }
}

static bool receive_bytes(BpnChannel *channel, struct iovec rest, BpnError *error)
{
    while (rest.iov_len > 0) {
        FileControl control;
        struct msghdr header = {.msg_iov = &rest,
                                .msg_iovlen = 1,
                                .msg_control = control.bytes,
                                .msg_controllen = sizeof control.bytes};
        ssize_t received = recvmsg(channel->socket, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

        if (received <= 0) {
            if (!may_retry(channel, received, false, error))
                return false;
            continue;
        }
        take_files(channel, &header);
        rest = (struct iovec){(char *)rest.iov_base + received, rest.iov_len - (size_t)received};
    }
    return true;
}

bool bpn_peek(BpnChannel *channel, BpnMessage *message, BpnError *error)
{
    uint8_t header[HEADER_SIZE] = {0};
    BpnCodec codec = {.input = header, .size = sizeof header};
    ssize_t received;

    *message = (BpnMessage){0};
    while ((received = recv(channel->socket, header, sizeof header, MSG_PEEK | MSG_DONTWAIT)) <= 0)
        if (!may_retry(channel, received, false, error))
            return false;
    code_header(&codec, message);
    return true;
}

bool bpn_receive(BpnChannel *channel, BpnMessage *message, BpnArena *arena, BpnError *error)
{
    uint8_t header[HEADER_SIZE];
    BpnCodec codec = {.input = header, .size = sizeof header};

    *message = (BpnMessage){0};
    if (!receive_bytes(channel, (struct iovec){header, sizeof header}, error))
        return false;
    code_header(&codec, message);
    if (codec.failed)
        return malformed(error);
    message->bytes = BPN_NEW(arena, uint8_t, (int64_t)message->size);
    if (!message->bytes)
        return bpn_out_of_memory(error);
    return receive_bytes(channel, (struct iovec){message->bytes, message->size}, error);
}

bool bpn_decode(const BpnMessage *message, BpnMessageType type, BpnDescribe *describe,
                void *structure, BpnArena *arena, BpnError *error)
{
    BpnCodec codec = {.input = message->bytes, .size = message->size, .arena = arena};

    if (message->type != type)
        return malformed(error);
    describe(&codec, structure);
    if (codec.out_of_memory)
        return bpn_out_of_memory(error);
    return (!codec.failed && codec.position == message->size) || malformed(error);
}
