#include "store/types/roster.h"

#include <stdlib.h>

#include "store/base/memory.h"
#include "store/base/util.h"

static const struct btree_type member_pointers = {.item_size = sizeof(struct member *)};

static struct member *member_at(const void *item)
{
    return item ? *(struct member *const *)item : NULL;
}

static int name_order(const void *item, const void *key)
{
    const struct member *const *member = item;
    return slice_compare((*member)->name, *(const struct slice *)key);
}

static int number_order(const void *item, const void *key)
{
    const struct member *const *member = item;
    uint64_t number = *(const uint64_t *)key;
    return ((*member)->number > number) - ((*member)->number < number);
}

void roster_init(struct roster *roster)
{
    roster->by_name = roster->by_number = (struct btree){.type = &member_pointers};
}

void roster_close(struct roster *roster, void (*release)(void *member))
{
    struct btree_cursor cursor;
    for (void *member = roster_first(roster, &cursor); member; member = roster_next(&cursor)) {
        release(member);
        free(member);
    }
    btree_clear(&roster->by_name, NULL);
    btree_clear(&roster->by_number, NULL);
}

uint32_t roster_next_number(struct roster *roster)
{
    /* Up to the first gap, and only there, a member's number equals its rank. */
    uint64_t low = 0, high = roster_count(roster);
    while (low < high) {
        struct btree_cursor cursor;
        uint64_t middle = low + (high - low) / 2;
        struct member **member = btree_seek_rank(&roster->by_number, middle, &cursor);
        if ((*member)->number == middle)
            low = middle + 1;
        else
            high = middle;
    }
    return (uint32_t)low;
}

void *roster_add(struct roster *roster, struct slice name, uint64_t number, size_t size)
{
    struct member *member = memory_zeroed(size + name.size);
    char *name_copy = (char *)member + size;
    slice_write(name_copy, name);
    *member = (struct member){{name_copy, name.size}, (uint32_t)number};

    struct btree_cursor cursor;
    btree_seek(&roster->by_name, name_order, &name, &cursor);
    btree_insert(&cursor, &member);
    btree_seek(&roster->by_number, number_order, &number, &cursor);
    btree_insert(&cursor, &member);
    return member;
}

void roster_remove(struct roster *roster, struct member *member)
{
    struct btree_cursor cursor;
    uint64_t number = member->number;
    btree_seek(&roster->by_name, name_order, &member->name, &cursor);
    btree_remove(&cursor, 1);
    btree_seek(&roster->by_number, number_order, &number, &cursor);
    btree_remove(&cursor, 1);
    free(member);
}

void *roster_find(struct roster *roster, struct slice name)
{
    struct btree_cursor cursor;
    return member_at(btree_find(&roster->by_name, name_order, &name, &cursor));
}

void *roster_find_number(struct roster *roster, uint64_t number)
{
    struct btree_cursor cursor;
    return member_at(btree_find(&roster->by_number, number_order, &number, &cursor));
}

void *roster_first(struct roster *roster, struct btree_cursor *cursor)
{
    return member_at(btree_first(&roster->by_name, cursor));
}

void *roster_seek(struct roster *roster, struct slice name, struct btree_cursor *cursor)
{
    return member_at(btree_seek(&roster->by_name, name_order, &name, cursor));
}

void *roster_next(struct btree_cursor *cursor)
{
    return member_at(btree_next(cursor));
}

size_t roster_footprint(struct roster *roster, size_t (*owned)(void *member, size_t samples),
                        size_t samples)
{
    size_t wanted = MIN_OF(samples, roster_count(roster)), bytes = 0;
    struct btree_cursor cursor;
    void *member = roster_first(roster, &cursor);
    for (size_t i = 0; i < wanted; i++, member = roster_next(&cursor))
        bytes += memory_size(member) + owned(member, samples / wanted);
    return btree_footprint(&roster->by_name) + btree_footprint(&roster->by_number) +
           (wanted ? bytes * roster_count(roster) / wanted : 0);
}
