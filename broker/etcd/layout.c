#include "broker/etcd/layout.h"

#include <ctype.h>
#include <stdlib.h>
#include <xxhash.h>

#include "store/base/hex.h"

enum { VALUE_MAX_BYTES = 64 * KIB };

/* Far from overflowing, however often it is raised. */
#define EPOCH_MAX (INT64_MAX / 2)

/* Reading. Fields that are not known are ignored, so that a later release can add some. */

static bool read_id(const char *text, uint64_t *id)
{
    return text && hex_id_parse(slice_of(text), id) && *id;
}

static bool read_name(char *out, size_t capacity, struct slice text, const char *punctuation)
{
    if (!text.size || text.size >= capacity)
        return false;
    for (size_t i = 0; i < text.size; i++)
        if (!isalnum((uint8_t)text.data[i]) &&
            (!text.data[i] || !strchr(punctuation, text.data[i])))
            return false;
    *slice_write(out, text) = '\0';
    return true;
}

bool layout_parse_shard(char out[SHARD_NAME_MAX_BYTES], struct slice text)
{
    return read_name(out, SHARD_NAME_MAX_BYTES, text, "._-");
}

static json_t *parse(struct slice value)
{
    return value.size <= VALUE_MAX_BYTES ? json_loadb(value.data, value.size, 0, NULL) : NULL;
}

static bool is_within(json_int_t value, json_int_t least, json_int_t most)
{
    return value >= least && value <= most;
}

static bool read_state(struct slice value, struct shard_state *state)
{
    json_auto_t *root = parse(value);
    const char *shard_id, *leader;
    json_int_t epoch, version, recovered_epoch;
    json_t *in_sync;
    if (json_unpack(root, "{ss sI ss so sI sI}", "shard_id", &shard_id, "epoch", &epoch, "leader",
                    &leader, "in_sync", &in_sync, "version", &version, "recovered_epoch",
                    &recovered_epoch) < 0 ||
        !read_id(shard_id, &state->shard_id) || !read_id(leader, &state->leader_id) ||
        !is_within(version, 1, EPOCH_MAX) || !is_within(epoch, 1, version) ||
        !is_within(recovered_epoch, 0, epoch) || !json_is_array(in_sync) ||
        json_array_size(in_sync) > MEMBERS_MAX)
        return false;
    state->epoch = (uint64_t)epoch;
    state->version = (uint64_t)version;
    state->recovered_epoch = (uint64_t)recovered_epoch;
    for (size_t i = 0; i < json_array_size(in_sync); i++) {
        uint64_t id;
        if (!read_id(json_string_value(json_array_get(in_sync, i)), &id) ||
            members_include(&state->in_sync, id))
            return false;
        state->in_sync.ids[state->in_sync.count++] = id;
    }
    return true;
}

/* Returns 0 if it cannot be parsed. */
static uint64_t read_leader_run(struct slice value)
{
    json_auto_t *root = parse(value);
    uint64_t run;
    return read_id(json_string_value(json_object_get(root, "run")), &run) ? run : 0;
}

static bool read_move(json_t *value, struct move_report *move)
{
    const char *taker, *trouble, *map;
    json_int_t slots, bytes, moves_failed, moved_bytes, kind, first, count;
    if (json_unpack(value, "{ss sI sI ss sI sI ss s[III]}", "taker", &taker, "slots", &slots,
                    "bytes", &bytes, "trouble", &trouble, "moves_failed", &moves_failed,
                    "moved_bytes", &moved_bytes, "map", &map, "strays", &kind, &first, &count) < 0)
        return false;
    move->lacks_slots = json_is_true(json_object_get(value, "lacks_slots"));
    move->slot_count = (unsigned)slots;
    move->bytes = (uint64_t)bytes;
    move->moves_failed = (uint64_t)moves_failed;
    move->moved_bytes = (uint64_t)moved_bytes;
    move->strays = (struct stray_slots){(enum stray_kind)kind, (unsigned)first, (unsigned)count};
    etcd_copy_printable(move->trouble, sizeof move->trouble, slice_of(trouble));
    return (!*taker || layout_parse_shard(move->taker, slice_of(taker))) &&
           is_within(slots, 0, SLOT_COUNT) && bytes >= 0 && moves_failed >= 0 && moved_bytes >= 0 &&
           hex_id_parse(slice_of(map), &move->map_digest) &&
           is_within(kind, STRAY_NONE, STRAY_OWNED) && is_within(first, 0, SLOT_COUNT) &&
           is_within(count, kind != STRAY_NONE, SLOT_COUNT - first);
}

static bool read_node(struct slice value, struct node_record *node)
{
    json_auto_t *root = parse(value);
    const char *run, *shard, *host, *shard_id, *trouble;
    json_int_t port, http_port, epoch, version, log_epoch, log_position, min_in_sync;
    int has_data;
    if (json_unpack(root, "{ss ss ss sI sI ss sI sI sI sI sb sI ss}", "run", &run, "shard", &shard,
                    "host", &host, "port", &port, "http_port", &http_port, "shard_id", &shard_id,
                    "epoch", &epoch, "version", &version, "log_epoch", &log_epoch, "log_position",
                    &log_position, "has_data", &has_data, "min_insync", &min_in_sync, "trouble",
                    &trouble) < 0)
        return false;
    node->address.port = (int)port;
    node->http_port = (int)http_port;
    node->epoch = (uint64_t)epoch;
    node->version = (uint64_t)version;
    node->log_epoch = (uint64_t)log_epoch;
    node->log_position = (uint64_t)log_position;
    node->has_data = has_data;
    node->min_in_sync = min_in_sync;
    etcd_copy_printable(node->trouble, sizeof node->trouble, slice_of(trouble));
    node->is_proven = json_is_true(json_object_get(root, "proven"));
    node->is_in_cluster = json_is_true(json_object_get(root, "cluster_enabled"));
    node->holds_slots = json_is_true(json_object_get(root, "holds_slots"));
    if (!read_move(json_object_get(root, "move"), &node->move))
        node->move = (struct move_report){0};
    return read_id(run, &node->run) && layout_parse_shard(node->shard, slice_of(shard)) &&
           read_name(node->address.host, HOST_MAX_BYTES, slice_of(host), "._-:%") &&
           hex_id_parse(slice_of(shard_id), &node->shard_id) && is_within(port, 1, UINT16_MAX) &&
           is_within(http_port, 0, UINT16_MAX) && is_within(epoch, 0, EPOCH_MAX) &&
           is_within(version, 0, EPOCH_MAX) && is_within(log_epoch, 0, EPOCH_MAX) &&
           log_position >= 0 && min_in_sync >= 0;
}

static bool skip_prefix(struct slice *text, struct slice prefix)
{
    if (text->size < prefix.size || memcmp(text->data, prefix.data, prefix.size) != 0)
        return false;
    *text = slice_skip(*text, prefix.size);
    return true;
}

/* A shard's keys are neighbours. */
static struct shard_view *shard_named(struct cluster_view *view, const char *name)
{
    size_t count = BUFFER_COUNT(&view->shards, struct shard_view);
    struct shard_view *shards = buffer_begin(&view->shards);
    if (shards && strcmp(shards[count - 1].name, name) == 0)
        return &shards[count - 1];
    struct shard_view *shard = BUFFER_PUSH(&view->shards, struct shard_view);
    *shard = (struct shard_view){0};
    snprintf(shard->name, sizeof shard->name, "%s", name);
    return shard;
}

static void add_shard_key(struct cluster_view *view, struct slice path, const struct etcd_key *key)
{
    const char *slash = memchr(path.data, '/', path.size);
    char name[SHARD_NAME_MAX_BYTES];
    if (!slash || !layout_parse_shard(name, (struct slice){path.data, (size_t)(slash - path.data)}))
        return;
    struct slice leaf = slice_skip(path, strlen(name) + 1), value = buffer_slice(&key->value);
    if (slice_equal(leaf, SLICE("leader")) && key->lease) {
        uint64_t run = read_leader_run(value);
        if (run)
            shard_named(view, name)->leader_run = run;
    } else if (slice_equal(leaf, SLICE("state"))) {
        struct shard_view *shard = shard_named(view, name);
        shard->revision = key->revision;
        shard->digest = XXH3_64bits(value.data, value.size);
        shard->is_unreadable = !read_state(value, &shard->state);
        if (shard->is_unreadable)
            shard->state = (struct shard_state){0};
    }
}

static int compare_names(const void *one, const void *other)
{
    return strcmp(((const struct shard_view *)one)->name, ((const struct shard_view *)other)->name);
}

static void read_map(const struct etcd_key *key, struct cluster_view *view)
{
    struct slice value = key ? buffer_slice(&key->value) : SLICE("");
    uint64_t digest =
        XXH3_64bits_withSeed(value.data, value.size, key ? (uint64_t)key->revision : 0);
    if (key && view->slot_map && view->slot_map->digest == digest)
        return;
    free(view->slot_map);
    view->slot_map = NULL;
    if (!key)
        return;
    view->slot_map = slot_map_parse(value);
    view->slot_map->revision = key->revision;
    view->slot_map->digest = digest;
}

void layout_read(const struct etcd_keys *keys, struct cluster_view *view)
{
    buffer_close(&view->shards);
    buffer_close(&view->nodes);
    read_map(etcd_keys_find(keys, SLOT_MAP_KEY), view);
    for (size_t i = 0; i < etcd_keys_count(keys); i++) {
        const struct etcd_key *key = etcd_keys_at(keys, i);
        struct slice name = buffer_slice(&key->name);
        struct node_record node = {.lease = key->lease};
        if (skip_prefix(&name, SLICE("shards/")))
            add_shard_key(view, name, key);
        else if (skip_prefix(&name, SLICE("nodes/")) && hex_id_parse(name, &node.id) && node.id &&
                 node.lease && read_node(buffer_slice(&key->value), &node))
            *BUFFER_PUSH(&view->nodes, struct node_record) = node;
    }
    if (buffer_size(&view->shards))
        qsort(buffer_begin(&view->shards), BUFFER_COUNT(&view->shards, struct shard_view),
              sizeof(struct shard_view), compare_names);
}

/* Writing. */

struct etcd_keys layout_keys(const char *cluster_name)
{
    struct etcd_keys keys = {0};
    snprintf(keys.prefix, sizeof keys.prefix, "/weir/%s/", cluster_name);
    return keys;
}

static json_t *from_id(uint64_t id)
{
    return json_sprintf(ID_FORMAT, id);
}

void layout_name_node(char name[ETCD_NAME_MAX_BYTES], uint64_t id)
{
    snprintf(name, ETCD_NAME_MAX_BYTES, "nodes/" ID_FORMAT, id);
}

static json_t *from_move(const struct move_report *move)
{
    char trouble[TROUBLE_MAX_BYTES];
    etcd_copy_printable(trouble, sizeof trouble, slice_of(move->trouble));
    return json_pack("{ss si sI ss sI sI so sb s[iii]}", "taker", move->taker, "slots",
                     (int)move->slot_count, "bytes", (json_int_t)move->bytes, "trouble", trouble,
                     "moves_failed", (json_int_t)move->moves_failed, "moved_bytes",
                     (json_int_t)move->moved_bytes, "map", from_id(move->map_digest), "lacks_slots",
                     move->lacks_slots, "strays", (int)move->strays.kind, (int)move->strays.first,
                     (int)move->strays.count);
}

struct buffer layout_write_node(const struct node_record *node)
{
    char trouble[TROUBLE_MAX_BYTES];
    etcd_copy_printable(trouble, sizeof trouble, slice_of(node->trouble));
    return etcd_encode(json_pack(
        "{so ss ss si si so sI sI sI sI sb sI ss sb sb sb so*}", "run", from_id(node->run), "shard",
        node->shard, "host", node->address.host, "port", node->address.port, "http_port",
        node->http_port, "shard_id", from_id(node->shard_id), "epoch", (json_int_t)node->epoch,
        "version", (json_int_t)node->version, "log_epoch", (json_int_t)node->log_epoch,
        "log_position", (json_int_t)node->log_position, "has_data", node->has_data, "min_insync",
        (json_int_t)node->min_in_sync, "trouble", trouble, "proven", node->is_proven,
        "cluster_enabled", node->is_in_cluster, "holds_slots", node->holds_slots, "move",
        node->is_in_cluster ? from_move(&node->move) : NULL));
}

bool layout_check_node(const struct node_record *node, struct error *error)
{
    struct buffer value = layout_write_node(node);
    bool is_readable = read_node(buffer_slice(&value), &(struct node_record){0});
    buffer_close(&value);
    return is_readable || error_set(error, "other nodes cannot connect to %s:%d. Set 'announce'",
                                    node->address.host, node->address.port);
}

struct key_name {
    char text[ETCD_NAME_MAX_BYTES];
};

static struct key_name shard_key(const char *shard, const char *leaf)
{
    struct key_name name;
    snprintf(name.text, sizeof name.text, "shards/%s/%s", shard, leaf);
    return name;
}

/* Takes the value. */
static void put(json_t *transaction, const struct etcd_keys *keys, const char *name, json_t *value,
                int64_t lease)
{
    struct buffer text = etcd_encode(value);
    transaction_put(transaction, keys, name, buffer_slice(&text), lease);
    buffer_close(&text);
}

json_t *layout_put_state(const struct etcd_keys *keys, const char *shard,
                         const struct shard_state *state)
{
    json_t *transaction = transaction_new(keys), *in_sync = json_array();
    for (size_t i = 0; i < state->in_sync.count; i++)
        json_array_append_new(in_sync, from_id(state->in_sync.ids[i]));
    layout_expect_state(transaction, keys, shard);
    put(transaction, keys, shard_key(shard, "state").text,
        json_pack("{so sI so so sI sI}", "shard_id", from_id(state->shard_id), "epoch",
                  (json_int_t)state->epoch, "leader", from_id(state->leader_id), "in_sync", in_sync,
                  "version", (json_int_t)state->version, "recovered_epoch",
                  (json_int_t)state->recovered_epoch),
        0);
    return transaction;
}

json_t *layout_delete_state(const struct etcd_keys *keys, const char *shard)
{
    json_t *transaction = transaction_new(keys);
    layout_expect_state(transaction, keys, shard);
    transaction_delete(transaction, keys, shard_key(shard, "state").text);
    return transaction;
}

void layout_put_map(json_t *transaction, const struct etcd_keys *keys, const struct slot_map *map)
{
    struct buffer text = slot_map_format(map);
    transaction_expect(transaction, keys, SLOT_MAP_KEY);
    transaction_put(transaction, keys, SLOT_MAP_KEY, buffer_slice(&text), 0);
    buffer_close(&text);
}

void layout_expect_state(json_t *transaction, const struct etcd_keys *keys, const char *shard)
{
    transaction_expect(transaction, keys, shard_key(shard, "state").text);
}

void layout_expect_leader(json_t *transaction, const struct etcd_keys *keys, const char *shard)
{
    transaction_expect(transaction, keys, shard_key(shard, "leader").text);
}

void layout_put_leader(json_t *transaction, const struct etcd_keys *keys, const char *shard,
                       uint64_t id, uint64_t run, int64_t lease)
{
    put(transaction, keys, shard_key(shard, "leader").text,
        json_pack("{soso}", "node", from_id(id), "run", from_id(run)), lease);
}

void layout_delete_leader(json_t *transaction, const struct etcd_keys *keys, const char *shard)
{
    transaction_delete(transaction, keys, shard_key(shard, "leader").text);
}
