#include "broker/etcd/slot_map.h"

#include "broker/etcd/layout.h"
#include "store/base/memory.h"

unsigned slot_map_find(const struct slot_map *map, const char *shard)
{
    for (unsigned number = 1; number <= map->shard_count; number++)
        if (strcmp(map->names[number], shard) == 0)
            return number;
    return 0;
}

unsigned slot_map_add(struct slot_map *map, const char *shard)
{
    unsigned number = slot_map_find(map, shard);
    if (number || map->shard_count == SHARDS_MAX)
        return number;
    number = (unsigned)++map->shard_count;
    snprintf(map->names[number], sizeof map->names[number], "%s", shard);
    return number;
}

struct slot_map *slot_map_copy(const struct slot_map *map)
{
    return map ? memcpy(memory_alloc(sizeof *map), map, sizeof *map) : memory_zeroed(sizeof *map);
}

unsigned slot_run_end(const uint16_t shards[SLOT_COUNT], unsigned first)
{
    unsigned end = first + 1;
    while (end < SLOT_COUNT && shards[end] == shards[first])
        end++;
    return end;
}

static bool read_range(json_t *range, unsigned shard, uint16_t shards[SLOT_COUNT])
{
    json_int_t first, last;
    if (json_unpack(range, "[II!]", &first, &last) < 0 || first < 0 || last < first ||
        last >= SLOT_COUNT)
        return false;
    for (json_int_t slot = first; slot <= last; slot++) {
        if (shards[slot])
            return false;
        shards[slot] = (uint16_t)shard;
    }
    return true;
}

static bool read_shards(struct slot_map *map, json_t *object, uint16_t shards[SLOT_COUNT])
{
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        char name[SHARD_NAME_MAX_BYTES];
        const json_t *ranges = json_object_iter_value(at);
        if (!layout_parse_shard(name, slice_of(json_object_iter_key(at))) || !json_is_array(ranges))
            return false;
        for (size_t i = 0; i < json_array_size(ranges); i++) {
            unsigned shard = slot_map_add(map, name);
            if (!shard || !read_range(json_array_get(ranges, i), shard, shards))
                return false;
        }
    }
    return json_is_object(object);
}

struct slot_map *slot_map_parse(struct slice text)
{
    struct slot_map *map = slot_map_copy(NULL);
    json_auto_t *root = text.size <= ETCD_VALUE_MAX_BYTES
                            ? json_loadb(text.data, text.size, JSON_REJECT_DUPLICATES, NULL)
                            : NULL;
    json_t *wanted = json_object_get(root, "wanted");
    if (!read_shards(map, json_object_get(root, "owners"), map->owners) ||
        (wanted && !read_shards(map, wanted, map->wanted))) {
        memset(map, 0, sizeof *map);
        map->is_unreadable = true;
    }
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        if (!map->wanted[slot])
            map->wanted[slot] = map->owners[slot];
        map->owned_counts[map->owners[slot]]++;
        map->wanted_counts[map->wanted[slot]]++;
    }
    return map;
}

static json_t *write_shards(const struct slot_map *map, const uint16_t shards[SLOT_COUNT])
{
    json_t *object = json_object();
    for (unsigned first = 0, end; first < SLOT_COUNT; first = end) {
        end = slot_run_end(shards, first);
        if (!shards[first])
            continue;
        const char *name = map->names[shards[first]];
        if (!json_object_get(object, name))
            json_object_set_new(object, name, json_array());
        json_array_append_new(json_object_get(object, name),
                              json_pack("[ii]", (int)first, (int)end - 1));
    }
    return object;
}

struct buffer slot_map_format(const struct slot_map *map)
{
    uint16_t takers[SLOT_COUNT];
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        takers[slot] = map->wanted[slot] == map->owners[slot] ? 0 : map->wanted[slot];
    return etcd_encode(json_pack("{soso}", "owners", write_shards(map, map->owners), "wanted",
                                 write_shards(map, takers)));
}

bool slot_map_transfer(struct slot_map *map, const struct slot_transfer *transfer)
{
    uint16_t owner = map->is_unreadable ? 0 : (uint16_t)slot_map_add(map, transfer->owner);
    for (unsigned slot = 0; owner && slot < SLOT_COUNT; slot++) {
        if (!slot_set_has(&transfer->slots, slot))
            continue;
        map->owners[slot] = owner;
        if (!map->wanted[slot])
            map->wanted[slot] = owner;
    }
    return owner != 0;
}
