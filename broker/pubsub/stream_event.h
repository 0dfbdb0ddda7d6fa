/* What a client that follows a stream is told. Nothing in it is particular to one client. */
#pragma once

#include "store/base/buffer.h"
#include "store/types/stream_entry.h"

enum stream_event_kind {
    STREAM_ENTRY,
    STREAM_GAP,   /* it has missed entries, or cannot be sure that it has not */
    STREAM_LIVE,  /* it has caught up; said again when a stream that did not exist appears */
    STREAM_ENDED, /* nothing more will come */
};

/* Where a follower is. With this it can carry on later, on another connection. */
struct stream_position {
    uint64_t incarnation; /* 0 if the stream does not exist, or is not known */
    struct stream_id cursor;
};

struct stream_event {
    enum stream_event_kind kind;
    struct stream_position position; /* after this event; an entry's id is the cursor */
    struct slice fields;             /* of an entry: see fields_open */
    bool names_incarnation; /* of an entry: it is the first news of a stream that did not exist */

    const char *reason;     /* of a gap: trimmed, reset or ahead. Of an end: an error */
    struct stream_id after; /* the cursor before a gap */
    struct stream_id next;  /* the first entry after it; zero if there is none yet */
};

/* For another node: appends all of the event but its tail, which it returns. */
struct slice stream_event_pack(struct buffer *head, const struct stream_event *event);

/* Borrows from `tail`. Returns false if the two are malformed. */
bool stream_event_unpack(struct slice head, struct slice tail, struct stream_event *event);
