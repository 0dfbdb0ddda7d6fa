#include "broker/etcd/keys.h"

static void key_close(struct etcd_key *key)
{
    buffer_close(&key->name);
    buffer_close(&key->value);
}

void etcd_keys_close(struct etcd_keys *keys)
{
    for (size_t i = 0; i < etcd_keys_count(keys); i++)
        key_close(etcd_keys_at(keys, i));
    buffer_close(&keys->items);
}

/* Sets `index` to where it is, or would be. */
static bool locate(const struct etcd_keys *keys, struct slice name, size_t *index)
{
    size_t low = 0, high = etcd_keys_count(keys);
    while (low < high) {
        *index = low + (high - low) / 2;
        int order = slice_compare(name, buffer_slice(&etcd_keys_at(keys, *index)->name));
        if (order == 0)
            return true;
        if (order < 0)
            high = *index;
        else
            low = *index + 1;
    }
    *index = low;
    return false;
}

const struct etcd_key *etcd_keys_find(const struct etcd_keys *keys, const char *name)
{
    size_t index;
    return locate(keys, slice_of(name), &index) ? etcd_keys_at(keys, index) : NULL;
}

static void change(struct etcd_keys *keys, const json_t *pair, bool is_deleted)
{
    struct etcd_key key = {etcd_bytes(pair, "key"), etcd_bytes(pair, "value"),
                           etcd_integer(pair, "mod_revision"), etcd_integer(pair, "lease")};
    buffer_consume(&key.name, MIN_OF(strlen(keys->prefix), buffer_size(&key.name)));
    size_t index;
    if (locate(keys, buffer_slice(&key.name), &index)) {
        struct etcd_key *old = etcd_keys_at(keys, index);
        key_close(old);
        keys->items.end -= sizeof key;
        memmove(old, old + 1, (etcd_keys_count(keys) - index) * sizeof key);
    }
    if (is_deleted) {
        key_close(&key);
        return;
    }
    size_t later = etcd_keys_count(keys) - index;
    struct etcd_key *place = BUFFER_PUSH(&keys->items, struct etcd_key) - later;
    memmove(place + 1, place, later * sizeof key);
    *place = key;
}

json_t *etcd_keys_range(const struct etcd_keys *keys)
{
    char end[sizeof keys->prefix];
    memcpy(end, keys->prefix, sizeof end);
    end[strlen(end) - 1]++;
    return json_pack("{soso}", "key", etcd_from_bytes(slice_of(keys->prefix)), "range_end",
                     etcd_from_bytes(slice_of(end)));
}

bool etcd_keys_load(struct etcd_keys *keys, const json_t *reply)
{
    const json_t *header = json_object_get(reply, "header");
    const json_t *responses = json_object_get(reply, "responses");
    const json_t *range = json_object_get(json_array_get(responses, json_array_size(responses) - 1),
                                          "response_range");
    if (!range || etcd_integer(header, "revision") <= 0)
        return false;
    etcd_keys_close(keys);
    keys->cluster_id = etcd_integer(header, "cluster_id");
    keys->revision = etcd_integer(header, "revision");
    const json_t *pairs = json_object_get(range, "kvs");
    for (size_t i = 0; i < json_array_size(pairs); i++)
        change(keys, json_array_get(pairs, i), false);
    return true;
}

bool etcd_keys_apply(struct etcd_keys *keys, const json_t *events)
{
    int64_t known = keys->revision;
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i), *pair = json_object_get(event, "kv");
        const char *type = json_string_value(json_object_get(event, "type"));
        int64_t revision = etcd_integer(pair, "mod_revision");
        if (revision > known) {
            change(keys, pair, type && strcmp(type, "DELETE") == 0);
            keys->revision = revision;
        }
    }
    return keys->revision != known;
}

static json_t *full_name(const struct etcd_keys *keys, const char *name)
{
    char text[2 * ETCD_NAME_MAX_BYTES];
    snprintf(text, sizeof text, "%s%s", keys->prefix, name);
    return etcd_from_bytes(slice_of(text));
}

json_t *transaction_new(const struct etcd_keys *keys)
{
    json_auto_t *read = json_pack("{so}", "request_range", etcd_keys_range(keys));
    return json_pack("{s[]s[O]s[O]}", "compare", "success", read, "failure", read);
}

static void compare(json_t *transaction, json_t *name, const char *target, const char *field,
                    json_t *expected)
{
    json_array_append_new(
        json_object_get(transaction, "compare"),
        json_pack("{sossssso}", "key", name, "result", "EQUAL", "target", target, field, expected));
}

void transaction_expect(json_t *transaction, const struct etcd_keys *keys, const char *name)
{
    const struct etcd_key *key = etcd_keys_find(keys, name);
    compare(transaction, full_name(keys, name), "MOD", "mod_revision",
            etcd_from_integer(key ? key->revision : 0));
    /* A value may be too large to send back, and no weir wrote such a one. */
    if (key && buffer_size(&key->value) <= ETCD_VALUE_MAX_BYTES)
        compare(transaction, full_name(keys, name), "VALUE", "value",
                etcd_from_bytes(buffer_slice(&key->value)));
}

static void add_before_read(json_t *transaction, json_t *operation)
{
    json_t *operations = json_object_get(transaction, "success");
    json_array_insert_new(operations, json_array_size(operations) - 1, operation);
}

void transaction_put(json_t *transaction, const struct etcd_keys *keys, const char *name,
                     struct slice value, int64_t lease)
{
    add_before_read(transaction,
                    json_pack("{s{sososo}}", "request_put", "key", full_name(keys, name), "value",
                              etcd_from_bytes(value), "lease", etcd_from_integer(lease)));
}

void transaction_delete(json_t *transaction, const struct etcd_keys *keys, const char *name)
{
    add_before_read(transaction,
                    json_pack("{s{so}}", "request_delete_range", "key", full_name(keys, name)));
}
