#include "broker/replication/peer_link.h"

#include <inttypes.h>
#include <stdlib.h>

#include "broker/net/wire.h"
#include "store/base/bytes.h"
#include "store/base/memory.h"

enum { SIZE_AT = 1, CHECKSUM_AT = 9, HEADER_BYTES = 13 };

struct peer_link {
    struct wire *wire;
    size_t frame_max_bytes;
    size_t lent_bytes; /* of the frame last received */

    /* A large frame is summed as it arrives, while it is in the cache. */
    size_t summed_bytes;
    uint32_t sum;
};

static struct wire_options wire_options_of(const struct peer_link_options *options)
{
    return (struct wire_options){options->base, options->notify, options->context};
}

static struct peer_link *link_new(const struct peer_link_options *options, struct wire *wire)
{
    struct peer_link *link = memory_alloc(sizeof *link);
    *link = (struct peer_link){wire, .frame_max_bytes = options->frame_max_bytes};
    return link;
}

struct peer_link *peer_link_dial(const struct peer_link_options *options, struct dialer *dialer,
                                 const struct node_address *address, const char *purpose)
{
    struct wire_options wire_options = wire_options_of(options);
    const char *const request[] = {"WEIR.PEER", purpose, NULL};
    return link_new(options, wire_dial(&wire_options, dialer, address, request));
}

struct peer_link *peer_link_adopt(const struct peer_link_options *options, struct conduit conduit)
{
    struct wire_options wire_options = wire_options_of(options);
    return link_new(options, wire_adopt(&wire_options, conduit));
}

void peer_link_free(struct peer_link *link)
{
    if (link)
        wire_free(link->wire);
    free(link);
}

/* Returns false, with what the body lacks, unless `input` begins with a whole and sound frame. */
static bool take_frame(struct peer_link *link, struct slice input, struct peer_frame *frame,
                       size_t *missing_bytes)
{
    *missing_bytes = 0;
    if (input.size < HEADER_BYTES)
        return false;
    uint64_t size = get_64(input.data + SIZE_AT);
    if (size > link->frame_max_bytes) {
        wire_break(link->wire, "it sent a frame of %" PRIu64 " bytes, and the limit is %zu", size,
                   link->frame_max_bytes);
        return false;
    }
    struct slice body = {input.data + HEADER_BYTES, MIN_OF(input.size - HEADER_BYTES, size)};
    if (link->summed_bytes == 0)
        link->sum = checksum(0, (struct slice){input.data, CHECKSUM_AT});
    link->sum = checksum(link->sum, slice_skip(body, link->summed_bytes));
    link->summed_bytes = body.size;
    *missing_bytes = size - body.size;
    if (*missing_bytes > 0)
        return false;
    link->summed_bytes = 0;
    if (link->sum != get_32(input.data + CHECKSUM_AT)) {
        wire_break(link->wire, "a frame arrived with a wrong checksum");
        return false;
    }
    link->lent_bytes = HEADER_BYTES + size;
    *frame = (struct peer_frame){(uint8_t)input.data[0], body};
    return true;
}

bool peer_link_receive(struct peer_link *link, struct peer_frame *frame)
{
    wire_consume(link->wire, link->lent_bytes);
    link->lent_bytes = 0;
    for (size_t missing_bytes; !take_frame(link, wire_input(link->wire), frame, &missing_bytes);)
        if (!wire_read(link->wire, missing_bytes))
            return false;
    return true;
}

void peer_link_send(struct peer_link *link, uint8_t type, struct slice head, struct slice rest)
{
    char header[HEADER_BYTES] = {(char)type};
    put_64(header + SIZE_AT, head.size + rest.size);
    uint32_t sum = checksum(0, (struct slice){header, CHECKSUM_AT});
    put_32(header + CHECKSUM_AT, checksum(checksum(sum, head), rest));
    wire_write(link->wire, (struct slice){header, HEADER_BYTES});
    wire_write(link->wire, head);
    wire_write(link->wire, rest);
}

void peer_link_flush(struct peer_link *link)
{
    wire_flush(link->wire);
}

size_t peer_link_unsent(const struct peer_link *link)
{
    return wire_unsent(link->wire);
}

bool peer_link_is_dialling(const struct peer_link *link)
{
    return wire_is_dialling(link->wire);
}

const char *peer_link_failure(const struct peer_link *link)
{
    return wire_failure(link->wire);
}
