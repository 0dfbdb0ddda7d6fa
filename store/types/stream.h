/* A stream: entries in rising id order, and the groups that read them. This is how to read one;
 * store/keyspace/stream_changes.h and group_changes.h are how to change one. */
#pragma once

#include "store/blocks/sequence.h"
#include "store/types/group.h"
#include "store/types/producers.h"
#include "store/types/stream_entry.h"

/* 0 is no limit. */
struct retention {
    uint64_t max_age_ms, max_bytes;
};

static inline bool retention_is_set(struct retention retention)
{
    return retention.max_age_ms || retention.max_bytes;
}

struct stream {
    struct sequence entries;
    struct stream_id first_id;       /* of the first entry; zero when there is none */
    struct stream_id last_id;        /* new ids lie above it; its entry may be gone */
    struct stream_id max_deleted_id; /* the highest that XDEL has removed */
    struct stream_id max_trimmed_id; /* a reader that is behind it has missed entries */
    uint64_t entries_added;
    uint64_t incarnation; /* random: tells this stream from an earlier one of the same name */
    struct roster groups; /* of struct group */
    struct producers *producers; /* or NULL */
    struct retention retention;
    struct btree agenda; /* see agenda.h */

    /* These are not saved. */
    int64_t alarm_ms;
    int64_t wake_ms;               /* when a waiting reader may find a pending entry due, or 0 */
    struct stream_id redrive_from; /* where the last WEIR.REDRIVE reached its COUNT */
};

/* `count` entries from the cursor on. Any change to the entries invalidates it. */
struct stream_range {
    struct sequence_cursor cursor;
    uint64_t count;
    bool backward;
};

struct stream *stream_new(struct backlog *backlog);
void stream_free(struct stream *stream);

static inline uint64_t stream_length(const struct stream *stream)
{
    return stream->entries.length;
}

static inline struct group *stream_find_group(struct stream *stream, struct slice name)
{
    return roster_find(&stream->groups, name);
}

/* `name` and `number` must be unused. */
struct group *stream_add_group(struct stream *stream, struct slice name, uint32_t number,
                               struct stream_id last_id, uint64_t entries_read);

/* Frees the group's policy, if it has one. */
void stream_drop_policy(struct stream *stream, struct group *group);

/* How many bodies its groups hold. */
uint64_t stream_held_count(struct stream *stream);

/* Call before the entries from `first` to `last` are removed. Each group with a policy copies those
 * that are pending in it. */
void stream_hold_pending(struct stream *stream, struct stream_id first, struct stream_id last);

/* Adds the cold blocks that it would read. */
void stream_survey_pending(struct stream *stream, struct stream_id first, struct stream_id last,
                           struct cold_blocks *cold);

/* Whether the copies that trimming `count` entries would make take at most that much memory. It
 * reads the same blocks. */
bool stream_copies_fit(struct stream *stream, uint64_t count, size_t room_bytes);

/* The fields of a pending entry, from the group's own bodies or else the stream; without data if
 * it is in neither. `cursor` is as for stream_find. The slice may lie in `scratch`. */
struct slice stream_pending_fields(struct stream *stream, struct group *group, struct stream_id id,
                                   struct sequence_cursor *cursor, struct arena *scratch);

/* Whether it would find them. */
bool stream_has_pending_fields(struct stream *stream, struct group *group, struct stream_id id,
                               struct sequence_cursor *cursor);

/* How many entries have an id below `id`. */
uint64_t stream_count_before(struct stream *stream, struct stream_id id);

/* The same, counting `id` too. */
uint64_t stream_count_through(struct stream *stream, struct stream_id id);

/* These add the block, if it is cold, that would be read to find `id` or to count the entries
 * before it; and to count those through it, or find where those after it begin. */
void stream_survey_id(struct stream *stream, struct stream_id id, struct cold_blocks *cold);
void stream_survey_after(struct stream *stream, struct stream_id id, struct cold_blocks *cold);

/* Moves to the entry with that id, or returns false. `cursor` must be zeroed, or be as an earlier
 * call on the unchanged stream left it: finding the entry after the last one found is quick. */
bool stream_find(struct stream *stream, struct stream_id id, struct sequence_cursor *cursor);

/* At most `limit` of the entries from `first` to `last`, starting at `last` if `backward`. */
struct stream_range stream_range_between(struct stream *stream, struct stream_id first,
                                         struct stream_id last, uint64_t limit, bool backward);

/* The first `limit` entries, at most, with ids above `id`. */
struct stream_range stream_range_after(struct stream *stream, struct stream_id id, uint64_t limit);

/* Takes the next entry off a range that is not empty. */
static inline struct slice stream_range_take(struct stream_range *range)
{
    struct slice entry = range->cursor.element;
    if (--range->count)
        sequence_step_from(&range->cursor, range->backward ? SEQUENCE_TAIL : SEQUENCE_HEAD);
    return entry;
}

/* How many entries Redis would keep in one node of a stream of that length and size, given its
 * `stream-node-max-entries`. */
uint64_t stream_node_entries(uint64_t length, uint64_t bytes, uint64_t node_max_entries);

/* What `entries_read` becomes when the group is given the next `count` entries, which run from
 * `first` to `last`. */
uint64_t stream_entries_read_after(const struct stream *stream, const struct group *group,
                                   struct stream_id first, struct stream_id last, uint64_t count);
