/* What feeds.c keeps and feed_replay.c advances. For this folder. */
#pragma once

#include "broker/pubsub/audience.h"
#include "broker/pubsub/feeds.h"
#include "store/types/stream.h"

/* A stream's name that has followers. */
struct feed {
    struct database *database;
    struct audience audience; /* those at the tail */
    struct chain relayed;     /* likewise, for other nodes' clients */
    struct chain followers;   /* all of them */
    struct stream_position tail;
    uint64_t entries_added; /* to the stream, as of `tail` */
    struct link changed_link;
    struct table_node node;
};

struct follower {
    struct client *client;
    struct feed *feed;
    struct link link; /* in its client's `behind` or `at_tail` */
    struct link feed_link;
    union {
        struct seat seat;
        struct link relayed_link;
    };
    bool is_at_tail;
    bool is_told_live;
    bool is_owed_incarnation;        /* its stream has appeared, and it has had no event since */
    struct stream_position position; /* while it is behind */
    unsigned load_waits;
    uint64_t awaited_load;
    struct table_node node; /* keyed by the feed's address */
};

/* One client's followers. */
struct following {
    struct client *client;
    struct table by_feed;
    struct chain behind, at_tail;
    struct link link; /* in `runnable` or `loading` */
};

struct feeds {
    struct broker *broker;
    struct table *by_name; /* one for each database */
    struct chain changed;
    struct chain runnable; /* followings that are behind and have room for more */
    struct chain loading;  /* the same, but their next block is on disk */
    struct task replay;
    struct timer retry;
    feed_successor *successor; /* or NULL */
};

/* A follower gets its next batch once it has less than this unsent. */
#define FEED_BATCH_BYTES (64 * KIB)

/* An event is one frame, which may be many times its entry's size and must stay under 4 GiB. */
#define FEED_ENTRY_MAX_BYTES (128 * MIB)

/* NULL unless the name holds a stream. */
struct stream *feed_stream(struct feed *feed);

static inline struct message feed_message(const struct feed *feed, const struct stream_event *event)
{
    return (struct message){.channel = table_key(&feed->node), .event = event};
}

/* Whether a client that is behind may be sent its next batch. */
bool following_has_room(const struct following *following);

/* Sends an event in a frame of its own. */
void follower_send(struct follower *follower, const struct stream_event *event,
                   uint64_t depends_on);

void follower_reach_tail(struct follower *follower);

/* May free its `following` too. */
void follower_end(struct follower *follower, const char *reason);

void feeds_replay(struct task *task);
void feeds_retry(struct timer *timer);
