#include "store/types/pending.h"

#include "store/base/memory.h"
#include "store/types/timeline.h"
#include "tests/unit/support/test.h"

enum { SLOTS = 1500, CONSUMERS = 5 };

/* The model is an array with one slot for each id. */
struct slot {
    struct consumer *consumer; /* NULL if the id is not pending */
    int64_t delivered_ms;
    uint32_t deliveries;
    uint64_t serial; /* counts assignments */
};

struct rig {
    struct random random;
    struct pending_list list;
    struct consumer *consumers[CONSUMERS];
    struct slot slots[SLOTS];
    uint64_t assignments;
};

static struct stream_id id_of(size_t slot)
{
    return (struct stream_id){slot / 7, slot % 7};
}

static size_t below(struct rig *rig, size_t bound)
{
    return random_below(&rig->random, bound);
}

static void add_consumer(struct rig *rig, size_t index)
{
    char name = (char)('z' - index);
    rig->consumers[index] = pending_add_consumer(&rig->list, (struct slice){&name, 1},
                                                 roster_next_number(&rig->list.consumers), 0);
}

/* Returns how many entries it met. */
static uint64_t expect_walk(struct rig *rig, struct consumer *consumer, size_t from)
{
    uint64_t count = 0;
    struct pending_walk walk;
    struct pending *entry = pending_walk_start(&walk, &rig->list, consumer, id_of(from));
    for (size_t i = from; i < SLOTS; i++) {
        const struct slot *slot = &rig->slots[i];
        if (!slot->consumer || (consumer && slot->consumer != consumer))
            continue;
        assert_non_null(entry);
        assert_true(stream_id_equal(entry->id, id_of(i)));
        assert_ptr_equal(pending_consumer(&rig->list, entry), slot->consumer);
        assert_int_equal(entry->delivered_ms, slot->delivered_ms);
        assert_int_equal(entry->deliveries, slot->deliveries);
        entry = pending_walk_next(&walk);
        count++;
    }
    assert_null(entry);
    return count;
}

static uint64_t spans_in_model(const struct rig *rig, const struct consumer *consumer)
{
    uint64_t spans = 0;
    const struct consumer *before = NULL;
    for (size_t i = 0; i < SLOTS; i++) {
        if (rig->slots[i].consumer) {
            spans += rig->slots[i].consumer == consumer && before != consumer;
            before = rig->slots[i].consumer;
        }
    }
    return spans;
}

static void expect_timeline(struct rig *rig)
{
    uint64_t count = 0;
    struct slot before = {0};
    struct timeline_walk walk;
    for (const struct pending *entry =
             timeline_walk_start(&walk, &rig->list, &rig->list.delivered, 0, INT64_MAX);
         entry; entry = timeline_walk_next(&walk), count++) {
        struct slot slot = rig->slots[entry->id.ms * 7 + entry->id.sequence];
        assert_true(before.delivered_ms < slot.delivered_ms ||
                    (before.delivered_ms == slot.delivered_ms && before.serial < slot.serial));
        before = slot;
    }
    assert_int_equal(count, pending_count(&rig->list));
    assert_in_range(rig->list.delivered.weight, 0, count);
}

static void expect_model(struct rig *rig)
{
    expect_timeline(rig);
    assert_int_equal(expect_walk(rig, NULL, 0), pending_count(&rig->list));
    for (size_t i = 0; i < CONSUMERS; i++) {
        struct consumer *consumer = rig->consumers[i];
        assert_int_equal(expect_walk(rig, consumer, 0), consumer->pending_count);
        assert_int_equal(consumer->spans.weight, spans_in_model(rig, consumer));
        expect_walk(rig, consumer, below(rig, SLOTS));
    }
}

static void assign_one(struct rig *rig, struct consumer *consumer, int64_t now_ms)
{
    size_t slot = below(rig, SLOTS);
    uint32_t deliveries = (uint32_t)random_next(&rig->random);
    pending_assign(&rig->list, consumer, id_of(slot), now_ms, deliveries);
    rig->slots[slot] = (struct slot){consumer, now_ms, deliveries, ++rig->assignments};
}

static void assign_batch(struct rig *rig, struct consumer *consumer, int64_t now_ms)
{
    size_t end = SLOTS;
    while (end > 0 && !rig->slots[end - 1].consumer)
        end--;
    size_t slot = end < SLOTS && below(rig, 8) ? end : below(rig, SLOTS);
    size_t wanted = 1 + below(rig, PENDING_BATCH), count = 0;
    struct stream_id ids[PENDING_BATCH];
    for (; slot < SLOTS && count < wanted; slot += 1 + below(rig, 2)) {
        ids[count++] = id_of(slot);
        rig->slots[slot] = (struct slot){consumer, now_ms, 1, ++rig->assignments};
    }
    pending_assign_batch(&rig->list, consumer, ids, count, now_ms);
}

static void remove_run(struct rig *rig, size_t from, size_t wanted)
{
    struct btree_cursor cursor;
    bool found = pending_find(&rig->list, id_of(from), &cursor) != NULL;
    assert_int_equal(found, rig->slots[from].consumer != NULL);
    if (!found)
        return;
    struct stream_id ids[SLOTS + 1];
    size_t count = 0;
    for (size_t i = from; i < SLOTS && count < wanted; i++) {
        if (rig->slots[i].consumer)
            ids[count++] = id_of(i);
        rig->slots[i].consumer = NULL;
    }
    ids[count] = id_of(from);
    assert_int_equal(pending_match(&cursor, ids, count + 1), count);
    pending_remove(&rig->list, &cursor, count);
}

static void replace_consumer(struct rig *rig, size_t index)
{
    for (size_t i = 0; i < SLOTS; i++)
        if (rig->slots[i].consumer == rig->consumers[index])
            rig->slots[i].consumer = NULL;
    uint32_t number = rig->consumers[index]->member.number;
    pending_remove_consumer(&rig->list, rig->consumers[index]);
    add_consumer(rig, index);
    assert_int_equal(rig->consumers[index]->member.number, number);
}

static void random_changes_match_the_model(UNUSED void **state)
{
    static struct rig rig;
    rig.random = test_random();
    pending_init(&rig.list);
    for (size_t i = 0; i < CONSUMERS; i++)
        add_consumer(&rig, i);
    for (int64_t step = 0; step < 3000; step++) {
        size_t index = below(&rig, CONSUMERS), choice = below(&rig, 100);
        if (choice < 30)
            assign_one(&rig, rig.consumers[index], (int64_t)below(&rig, 1 + (size_t)step / 500));
        else if (choice < 50)
            assign_batch(&rig, rig.consumers[index], step / 500);
        else if (choice < 92)
            remove_run(&rig, below(&rig, SLOTS), 1 + below(&rig, 1 + below(&rig, 20)));
        else if (choice < 98)
            remove_run(&rig, below(&rig, SLOTS), SLOTS);
        else
            replace_consumer(&rig, index);
        expect_model(&rig);
    }
    pending_close(&rig.list);
}

static void an_entry_delivered_in_a_batch_costs_at_most_36_bytes(UNUSED void **state)
{
    enum { BATCH = 100, BATCHES = 5000 };
    struct pending_list list;
    pending_init(&list);
    struct consumer *consumers[] = {pending_add_consumer(&list, SLICE("ann"), 0, 0),
                                    pending_add_consumer(&list, SLICE("bob"), 1, 0)};
    size_t before = memory_used();
    for (uint64_t batch = 0; batch < BATCHES; batch++) {
        struct stream_id ids[BATCH];
        for (uint64_t i = 0; i < BATCH; i++)
            ids[i] = (struct stream_id){batch, i};
        pending_assign_batch(&list, consumers[batch % 2], ids, BATCH, 0);
    }
    assert_in_range((memory_used() - before) / BATCHES, 32 * BATCH, 36 * BATCH);
    pending_close(&list);
}

static void entries_stay_in_their_timeline_once_the_turns_are_used_up(UNUSED void **state)
{
    enum { IDS = 50 };
    struct random random = test_random();
    struct pending_list list;
    pending_init(&list);
    for (size_t i = 0; i < 4 * (size_t)UINT16_MAX; i++)
        pending_assign(&list, &list.nobody, id_of(1 + random_below(&random, IDS)), 0, 1);
    struct timeline_walk walk;
    const struct pending *entry = timeline_walk_start(&walk, &list, &list.released, 0, 0);
    for (size_t slot = 1; slot <= IDS; slot++, entry = timeline_walk_next(&walk))
        assert_true(entry && stream_id_equal(entry->id, id_of(slot)));
    assert_null(entry);
    pending_close(&list);
}

static void the_delivery_count_stops_at_its_limit(UNUSED void **state)
{
    assert_int_equal(pending_next_deliveries(&(struct pending){.deliveries = 1}), 2);
    assert_int_equal(pending_next_deliveries(&(struct pending){.deliveries = UINT32_MAX}),
                     UINT32_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_changes_match_the_model),
        cmocka_unit_test(an_entry_delivered_in_a_batch_costs_at_most_36_bytes),
        cmocka_unit_test(entries_stay_in_their_timeline_once_the_turns_are_used_up),
        cmocka_unit_test(the_delivery_count_stops_at_its_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
