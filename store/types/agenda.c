#include "store/types/agenda.h"

struct appointment {
    struct group *group;
};

static const struct btree_type appointments = {.item_size = sizeof(struct appointment)};

static struct group *group_at(const struct appointment *appointment)
{
    return appointment ? appointment->group : NULL;
}

static int time_order(const void *item, const void *key)
{
    const struct group *a = ((const struct appointment *)item)->group, *b = key;
    if (a->policy->attend_ms != b->policy->attend_ms)
        return a->policy->attend_ms < b->policy->attend_ms ? -1 : 1;
    return (a->member.number > b->member.number) - (a->member.number < b->member.number);
}

void agenda_init(struct btree *agenda)
{
    *agenda = (struct btree){.type = &appointments};
}

void agenda_add(struct btree *agenda, struct group *group, int64_t attend_ms)
{
    struct btree_cursor cursor;
    group->policy->attend_ms = attend_ms;
    btree_seek(agenda, time_order, group, &cursor);
    btree_insert(&cursor, &(struct appointment){group});
}

void agenda_remove(struct btree *agenda, struct group *group)
{
    struct btree_cursor cursor;
    btree_seek(agenda, time_order, group, &cursor);
    btree_remove(&cursor, 1);
}

void agenda_move(struct btree *agenda, struct group *group, int64_t attend_ms)
{
    agenda_remove(agenda, group);
    agenda_add(agenda, group, attend_ms);
}

struct group *agenda_first(struct btree *agenda, struct btree_cursor *cursor)
{
    return group_at(btree_first(agenda, cursor));
}

struct group *agenda_next(struct btree_cursor *cursor)
{
    return group_at(btree_next(cursor));
}
