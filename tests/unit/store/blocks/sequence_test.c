#include "store/blocks/sequence.h"

#include <stdlib.h>

#include "store/base/memory.h"
#include "tests/unit/support/fake_disk.h"
#include "tests/unit/support/test.h"

enum { MODEL_CAPACITY = 6000 };

/* Elements are ranges of one pool of random bytes, so the model need not own them. */
struct rig {
    struct backlog backlog;
    struct worker reader, writer;
    struct sequence sequence;
    struct slice elements[MODEL_CAPACITY];
    uint64_t keys[MODEL_CAPACITY];
    size_t length;
    struct random random;
    char pool[128 * KIB];
};

static int set_up(void **state)
{
    struct rig *rig = *state = memory_zeroed(sizeof *rig);
    backlog_init(&rig->backlog);
    worker_init(&rig->reader);
    worker_init(&rig->writer);
    sequence_init(&rig->sequence, &rig->backlog);
    rig->random = test_random();
    for (size_t i = 0; i < sizeof rig->pool; i++)
        rig->pool[i] = (char)random_next(&rig->random);
    return 0;
}

static int set_up_with_disk(void **state)
{
    set_up(state);
    struct rig *rig = *state;
    rig->backlog.limit_bytes = 32 * KIB;
    rig->backlog.pages.disk = fake_disk_new(1);
    rig->backlog.pages.reader = &rig->reader;
    rig->backlog.pages.writer = &rig->writer;
    rig->backlog.pages.segments.file_bytes = 256 * KIB;
    return 0;
}

static int tear_down(void **state)
{
    struct rig *rig = *state;
    sequence_close(&rig->sequence);
    worker_close(&rig->reader);
    worker_close(&rig->writer);
    bool spilled_if_able = !rig->backlog.pages.disk || rig->backlog.pages.loaded_bytes > 0;
    backlog_close(&rig->backlog);
    bool all_freed =
        backlog_memory(&rig->backlog) == 0 && rig->backlog.pages.segments.live_bytes == 0;
    disk_close(rig->backlog.pages.disk);
    free(rig);
    return spilled_if_able && all_freed ? 0 : -1;
}

static size_t below(struct rig *rig, size_t bound)
{
    return random_below(&rig->random, bound);
}

/* `mix` picks tiny, typical or wildly varied sizes. Tiny elements often repeat. */
static struct slice random_element(struct rig *rig, size_t mix)
{
    if (mix == 0 || below(rig, 4) == 0)
        return (struct slice){rig->pool, below(rig, 3)};
    size_t limit = mix == 1 || below(rig, 8) ? 300 : below(rig, 4) ? 6 * KIB : 40 * KIB;
    return (struct slice){rig->pool + below(rig, 64 * KIB), below(rig, limit)};
}

static void model_insert(struct rig *rig, size_t index, struct slice element)
{
    memmove(&rig->elements[index + 1], &rig->elements[index],
            (rig->length++ - index) * sizeof element);
    rig->elements[index] = element;
}

static void model_remove(struct rig *rig, size_t index, size_t count)
{
    rig->length -= count;
    size_t after = rig->length - index;
    memmove(&rig->elements[index], &rig->elements[index + count], after * sizeof(struct slice));
    memmove(&rig->keys[index], &rig->keys[index + count], after * sizeof(uint64_t));
}

struct footprint {
    size_t blocks, memory;
};

static void measure_block(const struct block *block, struct footprint *footprint)
{
    assert_in_range(block->count, 0, BLOCK_MAX_COUNT);
    assert_true(block->capacity <= BLOCK_BYTES || block->count == 1);
    footprint->blocks += block->count > 0;
    footprint->memory += block->capacity;
}

static struct footprint measure(struct sequence *sequence)
{
    struct footprint footprint = {0};
    measure_block(&sequence->ends[SEQUENCE_HEAD].block, &footprint);
    measure_block(&sequence->ends[SEQUENCE_TAIL].block, &footprint);
    struct btree_cursor cursor;
    for (struct sealed_block *item = btree_first(&sequence->sealed, &cursor); item;
         item = btree_next(&cursor))
        measure_block(&(struct block){.capacity = item->size, .count = item->count}, &footprint);
    return footprint;
}

/* Jobs often stay under way while the sequence changes. */
static void let_the_backlog_work(struct rig *rig)
{
    if (!rig->backlog.pages.disk)
        return;
    backlog_step(&rig->backlog);
    backlog_reclaim(&rig->backlog);
    if (below(rig, 3) == 0)
        worker_drain(below(rig, 2) ? &rig->reader : &rig->writer);
}

static void check_one(struct rig *rig)
{
    let_the_backlog_work(rig);
    struct sequence_cursor cursor;
    assert_int_equal(rig->sequence.length, rig->length);
    size_t index = below(rig, rig->length + 1);
    assert_int_equal(sequence_seek(&rig->sequence, index, &cursor), index < rig->length);
    if (index < rig->length)
        assert_true(slice_equal(cursor.element, rig->elements[index]));
}

static void check_all(struct rig *rig)
{
    for (enum sequence_end end = SEQUENCE_HEAD; end <= SEQUENCE_TAIL; end++) {
        struct sequence_cursor cursor;
        size_t seen = 0, bytes = 0;
        for (bool more = sequence_seek_end(&rig->sequence, end, &cursor); more;
             more = sequence_step_from(&cursor, end), seen++) {
            assert_int_equal(cursor.index, end == SEQUENCE_HEAD ? seen : rig->length - 1 - seen);
            assert_true(slice_equal(cursor.element, rig->elements[cursor.index]));
            bytes += cursor.element.size;
        }
        assert_int_equal(seen, rig->length);
        assert_int_equal(rig->sequence.bytes, bytes);
    }
    measure(&rig->sequence);
}

static void add_somewhere(struct rig *rig, struct slice element)
{
    size_t choice = below(rig, 5);
    size_t index = choice < 2 ? 0 : choice < 4 ? rig->length : below(rig, rig->length + 1);
    if (choice < 4)
        sequence_push(&rig->sequence, choice < 2 ? SEQUENCE_HEAD : SEQUENCE_TAIL, element);
    else
        sequence_insert(&rig->sequence, index, element);
    model_insert(rig, index, element);
}

static void remove_somewhere(struct rig *rig)
{
    size_t most = below(rig, 400) ? 2 : 700;
    size_t count = below(rig, MIN_OF(most, rig->length) + 1);
    size_t index = below(rig, rig->length - count + 1);
    switch (below(rig, 4)) {
    case 0:
        sequence_drop(&rig->sequence, SEQUENCE_HEAD, count);
        model_remove(rig, 0, count);
        break;
    case 1:
        sequence_drop(&rig->sequence, SEQUENCE_TAIL, count);
        model_remove(rig, rig->length - count, count);
        break;
    case 2:
        sequence_remove(&rig->sequence, index, count);
        model_remove(rig, index, count);
        break;
    default: {
        struct slice unwanted = count ? rig->elements[index + below(rig, count)] : SLICE("");
        sequence_remove_equal(&rig->sequence, index, count, unwanted);
        for (size_t i = index + count; i-- > index;)
            if (slice_equal(rig->elements[i], unwanted))
                model_remove(rig, i, 1);
    }
    }
}

static void random_edits_match_a_model(void **state)
{
    struct rig *rig = *state;
    for (size_t phase = 0; phase < 36; phase++) {
        size_t target = phase % 4 == 0 ? below(rig, 8) : below(rig, phase % 2 ? 400 : 3000);
        for (size_t step = 0; step < 4000; step++) {
            struct slice element = random_element(rig, phase / 4 % 3);
            if (rig->length && below(rig, 10) == 0) {
                size_t index = below(rig, rig->length);
                sequence_replace(&rig->sequence, index, element);
                rig->elements[index] = element;
            } else if (below(rig, 10) < (rig->length < target ? 8U : 2U)) {
                add_somewhere(rig, element);
            } else {
                remove_somewhere(rig);
            }
            check_one(rig);
            if (step % 200 == 0)
                check_all(rig);
        }
    }
}

static struct sequence_key key_of(uint64_t number)
{
    return (struct sequence_key){number / 100, number % 100};
}

/* The first element at or after the key must be in the block found, or begin the next. */
static void check_keyed_seek(struct rig *rig, uint64_t key)
{
    struct sequence_cursor cursor;
    assert_int_equal(sequence_seek_block(&rig->sequence, key_of(key), &cursor), rig->length > 0);
    if (rig->length == 0)
        return;
    size_t wanted = 0;
    while (wanted < rig->length && rig->keys[wanted] < key)
        wanted++;
    assert_int_equal(cursor.index, cursor.block_first);
    bool present = wanted < rig->length && rig->keys[wanted] == key;
    assert_in_range(wanted, cursor.index, cursor.block_last + !present);
}

static void keyed_seeks_stay_right_after_removals(void **state)
{
    struct rig *rig = *state;
    for (size_t phase = 0; phase < 12; phase++) {
        size_t target = below(rig, phase % 2 ? 20 : 2000);
        for (size_t step = 0; step < 3000; step++) {
            uint64_t last = rig->length ? rig->keys[rig->length - 1] : 0;
            if (below(rig, 10) < (rig->length < target ? 8U : 2U)) {
                struct slice element = random_element(rig, phase % 3);
                last += 1 + below(rig, 3);
                slice_write(sequence_append_keyed(&rig->sequence, key_of(last), element.size),
                            element);
                rig->keys[rig->length] = last;
                model_insert(rig, rig->length, element);
            } else {
                remove_somewhere(rig);
            }
            check_keyed_seek(rig, last + 2 - below(rig, MIN_OF(last, 4 * rig->length) + 3));
        }
        check_all(rig);
    }
}

static void push_copies(struct rig *rig, enum sequence_end end, size_t count, size_t size)
{
    for (size_t i = 0; i < count; i++)
        sequence_push(&rig->sequence, end, (struct slice){rig->pool, size});
}

static void a_tiny_list_is_one_small_allocation(void **state)
{
    struct rig *rig = *state;
    push_copies(rig, SEQUENCE_TAIL, 5, 10);
    struct footprint footprint = measure(&rig->sequence);
    assert_int_equal(footprint.blocks, 1);
    assert_in_range(footprint.memory, 50, 128);
    assert_null(rig->sequence.sealed.root);
}

static void a_steady_queue_goes_round_two_allocations(void **state)
{
    struct rig *rig = *state;
    const struct keyed_block *ends = rig->sequence.ends;
    const char *first = NULL, *second = NULL;
    push_copies(rig, SEQUENCE_HEAD, 20, 100);
    for (size_t i = 0; i < 1000; i++) {
        push_copies(rig, SEQUENCE_HEAD, 1, 100);
        sequence_drop(&rig->sequence, SEQUENCE_TAIL, 1);
        const char *head = block_bytes(&ends[0].block), *tail = block_bytes(&ends[1].block);
        if (i > 100)
            assert_true((head == first && tail == second) || (head == second && tail == first));
        first = head;
        second = tail;
    }
}

static void a_stack_settles_at_any_depth(void **state)
{
    struct rig *rig = *state;
    for (enum sequence_end end = SEQUENCE_HEAD; end <= SEQUENCE_TAIL; end++) {
        for (size_t depth = 130; depth < 430; depth++) {
            sequence_drop(&rig->sequence, end, rig->sequence.length);
            push_copies(rig, end, depth, 100);
            size_t changes = 0;
            for (size_t i = 0; i < 20; i++) {
                push_copies(rig, end, 4, 100);
                uint64_t sealed = rig->sequence.sealed.weight;
                sequence_drop(&rig->sequence, end, 4);
                changes += rig->sequence.sealed.weight != sealed;
            }
            assert_in_range(changes, 0, 1);
        }
    }
}

static void removals_give_memory_back(void **state)
{
    struct rig *rig = *state;
    struct sequence *sequence = &rig->sequence;
    for (size_t i = 0; i < 500; i++) {
        push_copies(rig, SEQUENCE_TAIL, 99, 100);
        push_copies(rig, SEQUENCE_TAIL, 1, 101);
    }
    assert_in_range(measure(sequence).memory, sequence->bytes, sequence->bytes * 21 / 20);

    sequence_remove_equal(sequence, 0, sequence->length, (struct slice){rig->pool, 100});
    assert_int_equal(sequence->length, 500);
    assert_in_range(measure(sequence).blocks, 4, 17);

    while (sequence->length > 10)
        sequence_remove(sequence, 1 + below(rig, sequence->length - 2), 1);
    assert_in_range(measure(sequence).blocks, 1, 3);
    sequence_drop(sequence, SEQUENCE_HEAD, 9);
    assert_in_range(measure(sequence).memory, 101, 3 * KIB);
}

static void an_oversized_element_is_kept_and_freed_alone(void **state)
{
    struct rig *rig = *state;
    struct slice huge = {memory_zeroed(3 * MIB), 3 * MIB};
    push_copies(rig, SEQUENCE_TAIL, 10, 100);
    sequence_insert(&rig->sequence, 5, huge);
    sequence_push(&rig->sequence, SEQUENCE_TAIL, huge);
    struct sequence_cursor cursor;
    assert_true(sequence_seek(&rig->sequence, 5, &cursor));
    assert_true(slice_equal(cursor.element, huge));
    assert_int_equal(cursor.block_first, cursor.block_last);

    sequence_drop(&rig->sequence, SEQUENCE_TAIL, 1);
    assert_in_range(measure(&rig->sequence).memory, 3 * MIB, 3 * MIB + 4 * KIB);
    sequence_replace(&rig->sequence, 5, SLICE("small"));
    assert_in_range(measure(&rig->sequence).memory, 1000, 4 * KIB);
    free((void *)huge.data);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(random_edits_match_a_model),
        TEST(keyed_seeks_stay_right_after_removals),
        cmocka_unit_test_setup_teardown(random_edits_match_a_model, set_up_with_disk, tear_down),
        TEST(a_tiny_list_is_one_small_allocation),
        TEST(a_steady_queue_goes_round_two_allocations),
        TEST(a_stack_settles_at_any_depth),
        TEST(removals_give_memory_back),
        TEST(an_oversized_element_is_kept_and_freed_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
