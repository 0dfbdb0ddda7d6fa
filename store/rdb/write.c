#include "store/rdb/write.h"

#include <stdio.h>

#include "store/blocks/sequence_blocks.h"
#include "store/keyspace/expiry.h"
#include "store/keyspace/list_changes.h"
#include "store/keyspace/string_changes.h"
#include "store/keyspace/zset_changes.h"
#include "store/rdb/format.h"
#include "store/types/dictionary.h"

uint8_t rdb_type_of(const struct key *key)
{
    /* The plain forms: Redis packs what is small as it loads. */
    static const uint8_t types[TYPE_LIMIT] = {
        [TYPE_STRING] = RDB_STRING, [TYPE_LIST] = RDB_LIST, [TYPE_SET] = RDB_SET,
        [TYPE_HASH] = RDB_HASH,     [TYPE_ZSET] = RDB_ZSET,
    };
    return key->type == TYPE_STREAM ? rdb_stream_type(key->value) : types[key->type];
}

unsigned rdb_version_of(const struct key *key)
{
    return rdb_type_of(key) >= RDB_STREAM_WITH_PRODUCERS ? RDB_VERSION_NEWEST_REDIS
                                                         : RDB_VERSION_WRITTEN;
}

static void raise_version(struct table_node *node, void *context)
{
    unsigned *version = context;
    *version = MAX_OF(*version, rdb_version_of(key_of(node)));
}

unsigned rdb_file_version(const struct keyspace *keyspace)
{
    unsigned version = RDB_VERSION_WRITTEN;
    for (unsigned i = 0; i < keyspace->database_count; i++)
        table_each(&keyspace->databases[i].keys, raise_version, &version);
    return version;
}

struct list_output {
    struct rdb_output *output;
    struct pages *pages;
};

static bool write_block(const struct block *block, void *context)
{
    struct rdb_output *output = ((struct list_output *)context)->output;
    struct slice frames = block_frames(block);
    for (const char *at = frames.data; at < frames.data + frames.size;) {
        struct slice element = frame_read(at);
        rdb_put_string(output, element);
        at = frame_end(element);
    }
    pages_shed(((struct list_output *)context)->pages);
    return !output->failed;
}

static void write_list(struct rdb_output *output, struct sequence *list)
{
    rdb_put_length(output, list->length);
    sequence_each_block(list, write_block, &(struct list_output){output, &list->backlog->pages});
}

static void write_member(const struct dictionary_entry *entry, void *output)
{
    rdb_put_string(output, entry->name);
}

static void write_field(const struct dictionary_entry *entry, void *output)
{
    rdb_put_string(output, entry->name);
    rdb_put_string(output, entry->value);
}

/* From the top down, which is the order that Redis loads fastest. */
static void write_zset(struct rdb_output *output, struct zset *zset)
{
    rdb_put_length(output, zset_size(zset));
    struct zset_cursor cursor;
    for (bool more = zset_seek(zset, zset_size(zset) - 1, &cursor); more;
         more = zset_previous(&cursor)) {
        rdb_put_string(output, cursor.entry.member);
        rdb_put_64(output, zset_score_bits(cursor.entry.score));
    }
}

void rdb_write_value(struct rdb_output *output, const struct key *key)
{
    switch (key->type) {
    case TYPE_STRING:
        return rdb_put_string(output, string_of(key));
    case TYPE_LIST:
        return write_list(output, list_of(key));
    case TYPE_STREAM:
        return rdb_write_stream(output, key->value);
    case TYPE_ZSET:
        return write_zset(output, zset_of(key));
    default:
        rdb_put_length(output, dictionary_count(key->value));
        dictionary_each(key->value, key->type == TYPE_SET ? write_member : write_field, output);
    }
}

struct saver {
    struct rdb_output *output;
    struct keyspace *keyspace;
    uint64_t count;
};

static void write_key(struct table_node *node, void *context)
{
    struct saver *saver = context;
    struct rdb_output *output = saver->output;
    const struct key *key = key_of(node);
    if (key_is_expired(saver->keyspace, key))
        return;
    if (key->expires_ms) {
        rdb_put_byte(output, RDB_DEADLINE_MS);
        rdb_put_64(output, (uint64_t)key->expires_ms);
    }
    rdb_put_byte(output, rdb_type_of(key));
    rdb_put_string(output, key_name(key));
    rdb_write_value(output, key);
    saver->count++;
}

static void write_database(struct saver *saver, struct database *database)
{
    struct rdb_output *output = saver->output;
    rdb_put_byte(output, RDB_SELECT);
    rdb_put_length(output, database->index);
    rdb_put_byte(output, RDB_DATABASE_SIZES);
    rdb_put_length(output, database->keys.count);
    rdb_put_length(output, database->expiring.weight);
    uint64_t cursor = 0;
    do
        cursor = table_scan(&database->keys, cursor, write_key, saver);
    while (cursor && !output->failed);
}

uint64_t rdb_write_file(struct rdb_output *output, struct keyspace *keyspace)
{
    char header[RDB_HEADER_BYTES + 1];
    snprintf(header, sizeof header, "REDIS%04u", (uint8_t)rdb_file_version(keyspace));
    rdb_put(output, slice_of(header));
    struct saver saver = {output, keyspace, 0};
    for (unsigned i = 0; i < keyspace->database_count; i++)
        if (keyspace->databases[i].keys.count > 0)
            write_database(&saver, &keyspace->databases[i]);
    rdb_put_byte(output, RDB_END);
    rdb_output_finish(output);
    return saver.count;
}
