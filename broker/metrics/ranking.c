#include "broker/metrics/ranking.h"

#include <stdlib.h>

struct slice keep_name(char **room, struct slice name)
{
    struct slice copy = {*room, name.size};
    *room = slice_write(*room, name);
    return copy;
}

void ranking_add(struct ranking *ranking, size_t most, const struct census_item *item)
{
    struct census_item **items = buffer_begin(&ranking->largest);
    size_t count = ranking_length(ranking);
    ranking->count++;
    if ((count == most && (count == 0 || item->size <= items[count - 1]->size)) ||
        MAX_OF(item->name.size, item->group.size) > CENSUS_NAME_MAX_BYTES)
        return;
    if (count == most) {
        free(items[--count]);
    } else {
        BUFFER_PUSH(&ranking->largest, struct census_item *);
        items = buffer_begin(&ranking->largest);
    }
    for (; count > 0 && items[count - 1]->size < item->size; count--)
        items[count] = items[count - 1];

    struct census_item *copy = memory_alloc(sizeof *copy + item->name.size + item->group.size);
    char *room = (char *)(copy + 1);
    *copy = *item;
    copy->name = keep_name(&room, item->name);
    copy->group = keep_name(&room, item->group);
    items[count] = copy;
}

void ranking_close(struct ranking *ranking)
{
    for (size_t i = 0; i < ranking_length(ranking); i++)
        free(ranking_item(ranking, i));
    buffer_close(&ranking->largest);
}
