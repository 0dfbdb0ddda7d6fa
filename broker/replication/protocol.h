/* What a follower and its leader say on the link that carries the log. Numbers are 8 bytes each.
 *
 *     follower    hello
 *     leader      welcome, or a refusal
 *     follower    cuts its log back to what the two share, and asks for the rest or for a copy
 *     leader      a copy, if that was asked for or the log is gone; then records and commits
 *     follower    acknowledgements */
#pragma once

#include "broker/replication/peer_link.h"
#include "store/backup.h"
#include "store/keyspace/history.h"

enum { PROTOCOL_VERSION = 1 };

enum frame_type {
    FRAME_HELLO = 1, /* | version | node id | shard id | epoch | databases | port | host | */
    FRAME_REFUSAL,   /* | text | */
    FRAME_WELCOME,   /* | end of the log | commit | each term's id, epoch and start | */
    FRAME_ASK_LOG,   /* | position | */
    FRAME_ASK_COPY,
    FRAME_FILES,  /* | position that they reach | each file's size, and name in 32 bytes | */
    FRAME_CHUNK,  /* | the next bytes of those | */
    FRAME_RECORD, /* | position | body | */
    FRAME_COMMIT, /* | position | */
    FRAME_ACK,    /* | position that is committed on the follower's disk | that is synced | */
};

struct hello {
    uint64_t node_id;
    uint64_t shard_id, epoch; /* 0 from a follower without etcd, which never joins the set */
    uint64_t database_count;
    struct node_address address;
};

void protocol_send(struct peer_link *link, uint8_t type, const uint64_t *numbers, size_t count,
                   struct slice rest);

/* Takes that many numbers off the front of `body`, or returns false. */
bool protocol_take(struct slice *body, uint64_t *numbers, size_t count);

/* Each `read` returns false if the body is not what its `send` writes. */

void hello_send(struct peer_link *link, const struct hello *hello);
bool hello_read(struct slice body, struct hello *hello);

void welcome_send(struct peer_link *link, struct history history, uint64_t commit);
bool welcome_read(struct slice body, struct buffer *terms, uint64_t *end, uint64_t *commit);

void files_send(struct peer_link *link, const struct backup *backup);
bool files_read(struct slice body, struct buffer *files, uint64_t *end);
