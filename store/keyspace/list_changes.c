#include "store/keyspace/list_changes.h"

#include <stdlib.h>

#include "store/base/memory.h"
#include "store/blocks/sequence_blocks.h"
#include "store/keyspace/effect.h"

static bool is_end(uint64_t number)
{
    return number == SEQUENCE_HEAD || number == SEQUENCE_TAIL;
}

static bool is_element(struct slice string)
{
    return string.size <= BLOCK_MAX_ELEMENT_BYTES;
}

static bool holds_range(const struct key *key, uint64_t index, uint64_t count)
{
    uint64_t length = list_of(key)->length;
    return count > 0 && index < length && count <= length - index;
}

/* | end | element | */
static bool replay_push(struct database *database, struct key *key, const struct operands *operands)
{
    if (!is_end(operands->numbers[0]) || !is_element(operands->strings[0]))
        return false;
    list_push(database, key, (enum sequence_end)operands->numbers[0], operands->strings[0]);
    return true;
}

/* | end | count | */
static bool replay_drop(struct database *database, struct key *key, const struct operands *operands)
{
    if (!is_end(operands->numbers[0]) || !holds_range(key, 0, operands->numbers[1]))
        return false;
    list_drop(database, key, (enum sequence_end)operands->numbers[0], operands->numbers[1]);
    return true;
}

/* | index | element | */
static bool replay_insert(struct database *database, struct key *key,
                          const struct operands *operands)
{
    if (operands->numbers[0] > list_of(key)->length || !is_element(operands->strings[0]))
        return false;
    list_insert(database, key, operands->numbers[0], operands->strings[0]);
    return true;
}

/* | index | element | */
static bool replay_replace(struct database *database, struct key *key,
                           const struct operands *operands)
{
    if (!holds_range(key, operands->numbers[0], 1) || !is_element(operands->strings[0]))
        return false;
    list_replace(database, key, operands->numbers[0], operands->strings[0]);
    return true;
}

/* | index | count | */
static bool replay_remove_alike(struct database *database, struct key *key,
                                const struct operands *operands)
{
    if (!holds_range(key, operands->numbers[0], operands->numbers[1]))
        return false;
    list_remove_alike(database, key, operands->numbers[0], operands->numbers[1]);
    return true;
}

/* | elements, framed as in a block | */
static bool replay_append_block(struct database *database, struct key *key,
                                const struct operands *operands)
{
    struct block block;
    if (!block_parse(&block, operands->strings[0]))
        return false;
    list_append_block(database, key, &block);
    block_close(&block);
    return true;
}

static void copy_by_recipe(struct database *database, struct key *key, const struct database *from,
                           const struct key *source);

/* | the source's database | its length | its name | */
static bool replay_copy(struct database *database, struct key *key, const struct operands *operands)
{
    struct database *from = keyspace_database(database->keyspace, operands->numbers[0]);
    const struct key *source = from ? database_peek(from, operands->strings[0]) : NULL;
    if (!source || source == key || source->type != TYPE_LIST ||
        list_of(source)->length != operands->numbers[1])
        return false;
    copy_by_recipe(database, key, from, source);
    return true;
}

/* None of these wakes anyone: clients wait only for a list that does not exist yet. */
static const struct effect push_effect = {16, 1, 1, 0, TYPE_LIST, "list-push", replay_push};
static const struct effect drop_effect = {17, 2, 0, 0, TYPE_LIST, "list-drop", replay_drop};
static const struct effect insert_effect = {18, 1, 1, 0, TYPE_LIST, "list-insert", replay_insert};
static const struct effect replace_effect = {
    19, 1, 1, 0, TYPE_LIST, "list-replace", replay_replace,
};
static const struct effect remove_alike_effect = {
    20, 2, 0, 0, TYPE_LIST, "list-remove-alike", replay_remove_alike,
};
static const struct effect append_block_effect = {
    21, 0, 1, 0, TYPE_LIST, "list-append-block", replay_append_block,
};
const struct effect list_copy_effect = {22,        2,           1,          EFFECT_RECIPE,
                                        TYPE_LIST, "list-copy", replay_copy};

const struct effect *const list_effects[] = {
    &push_effect,         &drop_effect,         &insert_effect,    &replace_effect,
    &remove_alike_effect, &append_block_effect, &list_copy_effect, NULL,
};

void list_push(struct database *database, struct key *key, enum sequence_end end,
               struct slice element)
{
    effect_record(database, key, &push_effect, (uint64_t[]){end}, &element);
    sequence_push(list_of(key), end, element);
}

void list_append_block(struct database *database, struct key *key, const struct block *block)
{
    effect_record(database, key, &append_block_effect, NULL, (struct slice[]){block_frames(block)});
    sequence_append_block(list_of(key), block);
}

struct destination {
    struct database *database;
    struct key *key;
};

static bool append_recorded(const struct block *block, void *context)
{
    const struct destination *destination = context;
    list_append_block(destination->database, destination->key, block);
    return true;
}

void list_append_all(struct database *database, struct key *key, struct sequence *elements)
{
    sequence_each_block(elements, append_recorded, &(struct destination){database, key});
}

static bool append_unrecorded(const struct block *block, void *list)
{
    sequence_append_block(list, block);
    return true;
}

static void copy_by_recipe(struct database *database, struct key *key, const struct database *from,
                           const struct key *source)
{
    struct sequence *elements = list_of(source);
    effect_record(database, key, &list_copy_effect, (uint64_t[]){from->index, elements->length},
                  (struct slice[]){key_name(source)});
    database->keyspace->recipe_bytes += sequence_footprint(elements);
    sequence_each_block(elements, append_unrecorded, list_of(key));
}

void list_copy(struct database *database, struct key *key, const struct database *from,
               const struct key *source)
{
    /* Were replay to read the source from a segment, damage there would spread to the copy. A
     * checkpoint under way may yet put it in one. */
    const struct keyspace *keyspace = database->keyspace;
    if (!keyspace_takes_recipes(keyspace) || keyspace->backlog.pages.segments.by_number.weight > 0)
        list_append_all(database, key, list_of(source));
    else
        copy_by_recipe(database, key, from, source);
}

void list_drop(struct database *database, struct key *key, enum sequence_end end, uint64_t count)
{
    effect_record(database, key, &drop_effect, (uint64_t[]){end, count}, NULL);
    sequence_drop(list_of(key), end, count);
}

void list_insert(struct database *database, struct key *key, uint64_t index, struct slice element)
{
    effect_record(database, key, &insert_effect, &index, &element);
    sequence_insert(list_of(key), index, element);
}

void list_replace(struct database *database, struct key *key, uint64_t index, struct slice element)
{
    effect_record(database, key, &replace_effect, &index, &element);
    sequence_replace(list_of(key), index, element);
}

void list_remove_alike(struct database *database, struct key *key, uint64_t index, uint64_t count)
{
    effect_record(database, key, &remove_alike_effect, (uint64_t[]){index, count}, NULL);
    if (count == 1) {
        sequence_remove(list_of(key), index, 1);
        return;
    }
    struct sequence_cursor first;
    sequence_seek(list_of(key), index, &first);
    char *copy = memory_text(first.element);
    sequence_remove_equal(list_of(key), index, count, (struct slice){copy, first.element.size});
    free(copy);
}
