/* Brings followers that are behind up to the tail, a block at a time and in turns. */
#include "broker/pubsub/feed.h"

enum { REPLAY_US = 1000, RETRY_US = 1000, LOAD_WAITS_MAX = 3 };

static void tell(struct follower *follower, const struct stream_event *event)
{
    follower_send(follower, event, log_position(&follower->client->broker->log));
    follower->position = event->position;
    follower->is_owed_incarnation = false;
}

static void tell_gap(struct follower *follower, const char *reason, struct stream_position position,
                     struct stream_id next)
{
    tell(follower, &(struct stream_event){STREAM_GAP, position, .reason = reason,
                                          .after = follower->position.cursor, .next = next});
}

/* Leaves the follower at a position of this very stream, from which nothing has been trimmed. */
static void report_gaps(struct follower *follower, const struct stream *stream)
{
    static const struct stream absent;
    if (!stream)
        stream = &absent;
    struct stream_position *own = &follower->position;
    struct stream_position oldest = {stream->incarnation, stream->max_trimmed_id};
    if (own->incarnation != stream->incarnation) {
        follower->is_told_live = false;
        follower->is_owed_incarnation = true;
    }

    if (own->incarnation && own->incarnation != stream->incarnation)
        tell_gap(follower, "reset", oldest, stream->first_id);
    else if (stream_id_before(stream->last_id, own->cursor))
        tell_gap(follower, "ahead", (struct stream_position){stream->incarnation, stream->last_id},
                 STREAM_ID_ZERO);
    else if (stream_id_before(own->cursor, stream->max_trimmed_id))
        tell_gap(follower, "trimmed", oldest, stream->first_id);
    own->incarnation = stream->incarnation;
}

enum outcome { MOVED, MUST_WAIT, ENDED };

/* A load off the loop fails silently, so after a few the block is read here, to learn why. */
static enum outcome load_block(struct follower *follower, struct sequence *entries, uint64_t index)
{
    struct broker *broker = follower->client->broker;
    struct pages *pages = &broker->keyspace.backlog.pages;
    struct cold_blocks cold = {.limit_bytes = SIZE_MAX};
    sequence_survey(entries, index, 1, &cold);
    struct page *page = cold.pages.data ? *(struct page **)cold.pages.data : NULL;
    buffer_close(&cold.pages);
    sequence_read_ahead(entries, index, false);
    if (!page)
        return MOVED;
    if (pages->loads_done < follower->awaited_load)
        return MUST_WAIT;
    if (follower->load_waits++ < LOAD_WAITS_MAX) {
        follower->awaited_load = page_prefetch(pages, page);
        return MUST_WAIT;
    }
    struct error error;
    if (page_load(pages, page, &error))
        return MOVED;
    error_wrap(&error, "ERR the stream cannot be read");
    follower_end(follower, error.message);
    return ENDED;
}

/* Sends what lies after the follower's cursor in the block at `*index`, and moves that past it. */
static enum outcome send_block(struct follower *follower, struct sequence *entries, uint64_t *index)
{
    struct stream_event event = {STREAM_ENTRY, .position = follower->position};
    struct sequence_cursor cursor;
    for (sequence_seek(entries, *index, &cursor);; sequence_next(&cursor)) {
        event.position.cursor = entry_id(cursor.element);
        event.fields = entry_fields(cursor.element);
        if (stream_id_before(follower->position.cursor, event.position.cursor)) {
            if (cursor.element.size > FEED_ENTRY_MAX_BYTES) {
                follower_end(follower, "LIMIT the next entry is over 128 MiB: read it with XRANGE");
                return ENDED;
            }
            event.names_incarnation = follower->is_owed_incarnation;
            tell(follower, &event);
            follower->client->broker->stats.entries_read++;
        }
        *index = cursor.index + 1;
        if (cursor.index == cursor.block_last)
            return MOVED;
    }
}

static enum outcome advance(struct follower *follower)
{
    struct stream *stream = feed_stream(follower->feed);
    report_gaps(follower, stream);
    struct stream_id from = follower->position.cursor;
    if (stream && stream_id_before(from, stream->last_id)) {
        struct sequence *entries = &stream->entries;
        uint64_t index =
            sequence_block_index(entries, (struct sequence_key){from.ms, from.sequence});
        while (index < entries->length && stream_id_equal(from, follower->position.cursor)) {
            enum outcome outcome = load_block(follower, entries, index);
            if (outcome == MOVED)
                outcome = send_block(follower, entries, &index);
            if (outcome != MOVED)
                return outcome;
        }
        follower->load_waits = 0;
        if (index < entries->length)
            return MOVED;
        follower->position.cursor = stream->last_id;
    }
    if (!follower->is_told_live)
        tell(follower, &(struct stream_event){STREAM_LIVE, .position = follower->position});
    follower->is_told_live = true;
    follower->feed->entries_added = stream ? stream->entries_added : 0;
    follower_reach_tail(follower);
    return MOVED;
}

/* One that has no room is taken up again when it has been flushed. */
static void take_turn(struct feeds *feeds, struct following *following)
{
    if (chain_is_empty(&following->behind) || !following_has_room(following))
        return;
    struct link *link = chain_shift(&following->behind);
    chain_append(&following->behind, link);
    enum outcome outcome = advance(CONTAINER_OF(link, struct follower, link));
    if (outcome == ENDED)
        return;
    chain_append(outcome == MOVED ? &feeds->runnable : &feeds->loading, &following->link);
    if (outcome == MUST_WAIT && !feeds->retry.due_us)
        timer_start(&feeds->broker->timers, &feeds->retry, feeds->broker->steady_us + RETRY_US);
}

void feeds_replay(struct task *task)
{
    struct feeds *feeds = CONTAINER_OF(task, struct feeds, replay);
    struct broker *broker = feeds->broker;
    if (!broker->current) { /* else a slow script is halfway through its changes */
        feeds_serve(broker);
        broker_read_clock(broker);
        int64_t until_us = broker->steady_us + REPLAY_US;
        for (struct link *link;
             broker->steady_us < until_us && (link = chain_shift(&feeds->runnable));) {
            take_turn(feeds, CONTAINER_OF(link, struct following, link));
            broker_read_clock(broker);
        }
    }
    if (!chain_is_empty(&feeds->runnable))
        chain_append(&broker->ready, &task->link);
}

void feeds_retry(struct timer *timer)
{
    struct feeds *feeds = CONTAINER_OF(timer, struct feeds, retry);
    chain_splice(&feeds->runnable, &feeds->loading);
    chain_append(&feeds->broker->ready, &feeds->replay.link);
}
