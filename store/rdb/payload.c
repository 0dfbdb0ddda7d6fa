#include "store/rdb/payload.h"

#include "store/base/bytes.h"
#include "store/keyspace/string_changes.h"
#include "store/keyspace/value.h"
#include "store/rdb/format.h"
#include "store/rdb/read.h"
#include "store/rdb/write.h"
#include "store/types/dictionary.h"
#include "store/types/zset.h"

enum { VERSION_BYTES = 2, CHECKSUM_BYTES = 8, FOOTER_BYTES = VERSION_BYTES + CHECKSUM_BYTES };

static void measure_entry(const struct dictionary_entry *entry, void *total)
{
    *(uint64_t *)total += entry->name.size + entry->value.size;
}

static void measure_member(struct zset_entry entry, void *total)
{
    *(uint64_t *)total += entry.member.size + sizeof entry.score;
}

bool rdb_payload_may_fit(const struct key *key, uint64_t limit_bytes)
{
    const struct sequence *sequence = key_sequence(key);
    if (sequence)
        return sequence->bytes + sequence->length <= limit_bytes;
    if (key->type == TYPE_STRING)
        return string_of(key).size <= limit_bytes;
    if (key->type == TYPE_ZSET && zset_is_packed(key->value))
        return true; /* too small to be worth measuring first */
    uint64_t total = 0, cursor = 0;
    if (key->type != TYPE_ZSET) {
        dictionary_each(key->value, measure_entry, &total);
        return total <= limit_bytes;
    }
    do
        cursor = zset_scan(key->value, cursor, measure_member, &total);
    while (cursor && total <= limit_bytes);
    return total <= limit_bytes;
}

bool rdb_payload_write(struct buffer *payload, const struct key *key, uint64_t limit_bytes)
{
    struct rdb_output output = {0};
    rdb_put_byte(&output, rdb_type_of(key));
    rdb_write_value(&output, key);
    /* A release that would misread it must refuse it. */
    rdb_put_byte(&output, output.has_disputed_item ? RDB_VERSION_NEWEST_REDIS
                                                   : (uint8_t)rdb_version_of(key));
    rdb_put_byte(&output, 0);
    rdb_output_finish(&output);
    if (buffer_size(&output.bytes) > limit_bytes)
        buffer_close(&output.bytes);
    *payload = output.bytes;
    return buffer_size(payload) > 0;
}

static unsigned version_of(struct slice payload)
{
    const char *footer = payload.data + payload.size - FOOTER_BYTES;
    return (unsigned)rdb_little_endian((struct slice){footer, VERSION_BYTES});
}

bool rdb_payload_is_intact(struct slice payload)
{
    if (payload.size < FOOTER_BYTES || !rdb_version_is_known(version_of(payload)))
        return false;
    payload.size -= CHECKSUM_BYTES;
    return rdb_checksum(0, payload) == get_64(payload.data + payload.size);
}

bool rdb_payload_unpack(struct unpacked *unpacked, struct slice payload, uint64_t limit_bytes,
                        struct error *error)
{
    struct rdb_input input = {{payload.data, payload.size - FOOTER_BYTES},
                              error,
                              version_of(payload),
                              .allowance = limit_bytes};
    keyspace_init(&unpacked->keyspace, 1, 0);
    uint8_t type;
    if (!rdb_take_byte(&input, &type))
        return false;
    struct key *key = rdb_read_value(&input, type, unpacked->keyspace.databases, SLICE(""));
    unpacked->key = key;
    if (!key)
        return false;
    if (key_kind(key)->is_spent && key_kind(key)->is_spent(key->value))
        return rdb_damaged(&input, "the collection is empty");
    return input.rest.size == 0 || rdb_damaged(&input, "something follows the value");
}

void *unpacked_take(struct unpacked *unpacked)
{
    void *value = unpacked->key->value;
    unpacked->key->value = key_kind(unpacked->key)->create(&unpacked->keyspace);
    return value;
}

void unpacked_close(struct unpacked *unpacked)
{
    keyspace_close(&unpacked->keyspace);
}
