#include "store/keyspace/stream_changes.h"

#include <inttypes.h>
#include <stdlib.h>

#include "store/base/memory.h"
#include "store/keyspace/group_changes.h"
#include "store/keyspace/replay.h"
#include "tests/unit/support/test.h"

/* A stream whose changes are logged, and a second keyspace that replays them. */
struct rig {
    struct keyspace original, copy;
    struct log log;
    struct replay replay;
    struct key *key;
    struct stream *stream;
    struct random random;
    int64_t now_ms;
};

static int set_up(void **state)
{
    struct rig *rig = *state = memory_zeroed(sizeof *rig);
    keyspace_init(&rig->original, 1, 1);
    keyspace_init(&rig->copy, 1, 2);
    rig->original.log = &rig->log;
    replay_init(&rig->replay, &rig->copy);
    rig->key = stream_create(rig->original.databases, SLICE("events"));
    rig->stream = rig->key->value;
    return 0;
}

static int tear_down(void **state)
{
    struct rig *rig = *state;
    keyspace_close(&rig->original);
    keyspace_close(&rig->copy);
    buffer_close(&rig->log.record);
    free(rig);
    return 0;
}

static void describe_id(struct buffer *out, struct stream_id id)
{
    buffer_printf(out, " %" PRIu64 "-%" PRIu64, id.ms, id.sequence);
}

static void describe_group(struct buffer *out, struct group *group)
{
    buffer_append(out, group->member.name);
    describe_id(out, group->last_id);
    buffer_printf(out, " %" PRIu64, group->entries_read);
    struct btree_cursor cursor;
    struct consumer *consumer = roster_first(&group->pending.consumers, &cursor);
    for (; consumer; consumer = roster_next(&cursor)) {
        buffer_append(out, consumer->member.name);
        buffer_printf(out, " %" PRId64 " %" PRId64, consumer->seen_ms, consumer->active_ms);
        struct pending_walk walk;
        struct pending *entry =
            pending_walk_start(&walk, &group->pending, consumer, STREAM_ID_ZERO);
        for (; entry; entry = pending_walk_next(&walk)) {
            describe_id(out, entry->id);
            buffer_printf(out, " %" PRId64 " %" PRIu32, (int64_t)entry->delivered_ms,
                          entry->deliveries);
        }
    }
}

static struct buffer describe(struct stream *stream)
{
    struct buffer out = {0};
    describe_id(&out, stream->first_id);
    describe_id(&out, stream->last_id);
    describe_id(&out, stream->max_deleted_id);
    describe_id(&out, stream->max_trimmed_id);
    buffer_printf(&out, " %" PRIu64 " %" PRIu64, stream->entries_added, stream->incarnation);
    struct stream_range range = stream_range_after(stream, STREAM_ID_ZERO, UINT64_MAX);
    while (range.count)
        buffer_append(&out, stream_range_take(&range));
    struct btree_cursor cursor;
    struct group *group = roster_first(&stream->groups, &cursor);
    for (; group; group = roster_next(&cursor))
        describe_group(&out, group);
    return out;
}

static struct key *catch_up(struct rig *rig)
{
    struct error error;
    if (!replay_record(&rig->replay, buffer_slice(&rig->log.record), &error))
        fail_msg("%s", error.message);
    buffer_clear(&rig->log.record);
    return database_find(rig->copy.databases, SLICE("events"));
}

static void expect_equal_copy(struct rig *rig)
{
    struct buffer original = describe(rig->stream), copy = describe(catch_up(rig)->value);
    assert_slice_equal(buffer_slice(&copy), buffer_slice(&original));
    buffer_close(&original);
    buffer_close(&copy);
}

static void append(struct rig *rig, struct stream_id id, size_t value_size)
{
    static const char value[300] = "payload";
    struct slice strings[] = {SLICE("field"), {value, value_size}};
    char fields[sizeof value + 16];
    fields_pack(fields, strings, 2);
    stream_append(rig->original.databases, rig->key, id,
                  (struct slice){fields, fields_packed_size(strings, 2)});
}

static uint64_t below(struct rig *rig, uint64_t bound)
{
    return random_below(&rig->random, bound);
}

/* In or just around the stream. */
static struct stream_id random_id(struct rig *rig)
{
    uint64_t top = rig->stream->last_id.ms + 1;
    uint64_t low = rig->stream->first_id.ms - MIN_OF(rig->stream->first_id.ms, 3);
    return (struct stream_id){low + below(rig, top - low + 1), below(rig, 3)};
}

static void change_entries(struct rig *rig)
{
    struct database *database = rig->original.databases;
    struct stream *stream = rig->stream;
    uint64_t choice = below(rig, 100), length = stream_length(stream);
    if (choice < 60) {
        for (uint64_t count = 1 + below(rig, 6); count; count--) {
            struct stream_id id = stream->last_id;
            id = below(rig, 3) ? (struct stream_id){id.ms, id.sequence + 1}
                               : (struct stream_id){id.ms + 1, 0};
            append(rig, id, below(rig, 300));
        }
    } else if (choice < 94) {
        stream_delete(database, rig->key, below(rig, 4) ? random_id(rig) : stream->last_id);
    } else if (choice < 98) {
        uint64_t count = below(rig, 10) ? below(rig, length / 8 + 2) : length;
        if (count && length)
            stream_trim(database, rig->key, count);
    } else {
        struct stream_id id = random_id(rig);
        if (stream_range_after(stream, id, 1).count == 0)
            stream_set_ids(database, rig->key, id, STREAM_ID_ZERO, length + below(rig, 9));
    }
}

static void acknowledge_some(struct rig *rig, const struct group_place *place)
{
    struct stream_id ids[40];
    size_t count = 0;
    struct pending_walk walk;
    struct pending *entry = pending_walk_start(&walk, &place->group->pending, NULL,
                                               below(rig, 2) ? random_id(rig) : STREAM_ID_ZERO);
    for (; entry && count < COUNT_OF(ids); entry = pending_walk_next(&walk))
        ids[count++] = below(rig, 8) ? entry->id : random_id(rig);
    uint64_t before = pending_count(&place->group->pending);
    uint64_t acknowledged = group_acknowledge(place, ids, count);
    assert_int_equal(pending_count(&place->group->pending), before - acknowledged);
    for (size_t i = 0; i < count; i++)
        assert_null(pending_find(&place->group->pending, ids[i], &walk.cursor));
}

static void change_consumer(struct rig *rig, const struct group_place *place,
                            struct consumer *consumer)
{
    uint64_t choice = below(rig, 100);
    if (choice < 40) {
        struct stream_range range =
            stream_range_after(rig->stream, place->group->last_id, 1 + below(rig, 200));
        if (range.count)
            group_deliver(place, consumer, range, below(rig, 8) == 0, rig->now_ms);
    } else if (choice < 60) {
        acknowledge_some(rig, place);
    } else if (choice < 80) {
        group_claim(place, consumer, random_id(rig), rig->now_ms / 2, UINT32_MAX >> below(rig, 32),
                    rig->now_ms);
    } else if (choice < 90) {
        group_redeliver(place, consumer, random_id(rig), below(rig, consumer->pending_count),
                        rig->now_ms);
    } else if (choice < 95) {
        group_set_id(place, random_id(rig), below(rig, 2) ? ENTRIES_READ_UNKNOWN : 3);
    } else if (choice < 99) {
        group_delete_consumer(place, consumer);
    } else {
        group_destroy(place);
    }
}

static void change_groups(struct rig *rig)
{
    struct slice name = {&"ghi"[below(rig, 3)], 1}, consumer_name = {&"abcd"[below(rig, 4)], 1};
    struct group_place place = {rig->original.databases, rig->key,
                                stream_find_group(rig->stream, name)};
    if (!place.group)
        place.group = group_create(place.database, place.key, name, random_id(rig), below(rig, 5));
    struct consumer *consumer = group_find_consumer(place.group, consumer_name);
    if (consumer)
        change_consumer(rig, &place, consumer);
    else
        group_create_consumer(&place, consumer_name, rig->now_ms);
}

static void replay_equals_the_original(void **state)
{
    struct rig *rig = *state;
    rig->random = test_random();
    for (; rig->now_ms < 10000; rig->now_ms++) {
        (below(rig, 2) ? change_entries : change_groups)(rig);
        if (below(rig, 20) == 0)
            expect_equal_copy(rig);
    }
    expect_equal_copy(rig);
}

static void expect_search_like_scan(struct rig *rig, struct stream_id first, struct stream_id last)
{
    uint64_t before = 0, within = 0;
    bool exists = false;
    struct sequence_cursor cursor;
    bool more = sequence_seek(&rig->stream->entries, 0, &cursor);
    assert_true(
        stream_id_equal(rig->stream->first_id, more ? entry_id(cursor.element) : STREAM_ID_ZERO));
    for (; more; more = sequence_next(&cursor)) {
        struct stream_id id = entry_id(cursor.element);
        before += stream_id_before(id, first);
        within += !stream_id_before(id, first) && !stream_id_before(last, id);
        exists |= stream_id_equal(id, first);
    }
    assert_int_equal(stream_count_before(rig->stream, first), before);
    assert_int_equal(stream_find(rig->stream, first, &(struct sequence_cursor){0}), exists);
    for (int backward = 0; backward < 2; backward++) {
        struct stream_range range = stream_range_between(rig->stream, first, last, 50, backward);
        assert_int_equal(range.count, MIN_OF(within, 50));
        if (within)
            assert_int_equal(range.cursor.index, backward ? before + within - 1 : before);
    }
}

static void searches_agree_with_a_scan(void **state)
{
    struct rig *rig = *state;
    rig->random = test_random();
    for (int step = 0; step < 5000; step++) {
        change_entries(rig);
        struct stream_id first = random_id(rig);
        expect_search_like_scan(rig, first, random_id(rig));
    }
}

/* Adds entries 1-0 to 100-0, and makes all of them pending with consumer 0 of group 0. */
static struct group_place deliver_a_hundred(struct rig *rig)
{
    struct group_place place = {rig->original.databases, rig->key, NULL};
    place.group = group_create(place.database, place.key, SLICE("workers"), STREAM_ID_ZERO, 0);
    struct consumer *consumer = group_create_consumer(&place, SLICE("ann"), 0);
    for (uint64_t ms = 1; ms <= 100; ms++)
        append(rig, (struct stream_id){ms, 0}, 1);
    catch_up(rig);
    group_deliver(&place, consumer, stream_range_after(rig->stream, STREAM_ID_ZERO, 100), false, 0);
    return place;
}

static void a_batch_is_delivered_and_acknowledged_in_a_few_bytes_of_log(void **state)
{
    struct rig *rig = *state;
    struct group_place place = deliver_a_hundred(rig);
    struct stream_id ids[100];
    for (uint64_t i = 0; i < 100; i++)
        ids[i] = (struct stream_id){i + 1, 0};
    assert_int_equal(group_acknowledge(&place, ids, 100), 100);
    assert_in_range(buffer_size(&rig->log.record), 1, 32);
    expect_equal_copy(rig);

    assert_int_equal(group_acknowledge(&place, ids, 100), 0);
    assert_false(stream_delete(place.database, place.key, (struct stream_id){1, 1}));
    assert_int_equal(buffer_size(&rig->log.record), 0);
}

static void trimming_leaves_a_mark_and_deleting_another(void **state)
{
    struct rig *rig = *state;
    struct group_place place = deliver_a_hundred(rig);
    stream_trim(place.database, place.key, 1);
    assert_int_equal(rig->stream->max_trimmed_id.ms, 1);
    stream_trim(place.database, place.key, 9);
    assert_true(stream_delete(place.database, place.key, (struct stream_id){11, 0}));
    assert_int_equal(rig->stream->max_trimmed_id.ms, 10);
    assert_int_equal(rig->stream->max_deleted_id.ms, 11);
    assert_int_equal(rig->stream->first_id.ms, 12);
}

static void operands_that_do_not_fit_change_nothing(void **state)
{
    /* The codes as the log stores them. */
    enum { APPEND = 33, TRIM, DELETE, SET_IDS };
    enum { CREATE = 48, DESTROY, SET_ID, ADD_CONSUMER, DROP_CONSUMER };
    enum { DELIVER = 53, REDELIVER, CLAIM, ACKNOWLEDGE };
    const struct {
        uint8_t code;
        struct operands operands;
    } cases[] = {
        {APPEND, {{101, 0}, {SLICE("\2\1f\1v")}}},
        {APPEND, {{102, 0}, {SLICE("\1\1f")}}},
        {APPEND, {{102, 0}, {SLICE("\2\1f\2v")}}},
        {APPEND, {{102, 0}, {SLICE("\2\1f\1vv")}}},
        {TRIM, {.numbers = {0}}},
        {TRIM, {.numbers = {102}}},
        {DELETE, {.numbers = {1, 1}}},
        {SET_IDS, {.numbers = {100, 0, 0, 0, 101}}},
        {SET_IDS, {.numbers = {101, 0, 102, 0, 101}}},
        {SET_IDS, {.numbers = {101, 0, 0, 0, 100}}},
        {CREATE, {{1}, {SLICE("workers")}}},
        {CREATE, {{0}, {SLICE("others")}}},
        {DESTROY, {.numbers = {1}}},
        {SET_ID, {.numbers = {1ULL << 32}}},
        {ADD_CONSUMER, {{0, 1}, {SLICE("ann")}}},
        {ADD_CONSUMER, {{0, 0}, {SLICE("bob")}}},
        {ADD_CONSUMER, {{0, 1, UINT64_MAX}, {SLICE("bob")}}},
        {DROP_CONSUMER, {.numbers = {0, 1}}},
        {DROP_CONSUMER, {.numbers = {1, 0}}},
        {DELIVER, {.numbers = {0, 0, 101, 0, 0}}},
        {DELIVER, {.numbers = {0, 0, 101, 0, 2}}},
        {DELIVER, {.numbers = {0, 0, 100, 0, 1}}},
        {REDELIVER, {.numbers = {0, 0, 1, 0, 101}}},
        {CLAIM, {.numbers = {0, 0, 1, 0, UINT64_MAX}}},
        {CLAIM, {.numbers = {0, 0, 1, 0, 0, 1ULL << 32}}},
        {ACKNOWLEDGE, {.numbers = {0, 101, 0, 1}}},
        {ACKNOWLEDGE, {.numbers = {0, 100, 0, 2}}},
    };
    struct rig *rig = *state;
    deliver_a_hundred(rig);
    append(rig, (struct stream_id){101, 0}, 1);
    struct key *key = catch_up(rig);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (rig->replay.by_code[cases[i].code]->replay(rig->copy.databases, key,
                                                       &cases[i].operands))
            fail_msg("case %zu was accepted", i);
    expect_equal_copy(rig);
}

#define WITH_RIG(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_RIG(replay_equals_the_original),
        WITH_RIG(searches_agree_with_a_scan),
        WITH_RIG(a_batch_is_delivered_and_acknowledged_in_a_few_bytes_of_log),
        WITH_RIG(trimming_leaves_a_mark_and_deleting_another),
        WITH_RIG(operands_that_do_not_fit_change_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
