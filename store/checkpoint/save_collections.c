/* Saves strings, hashes, sets and sorted sets. A large one is read while it changes: see saver.h.
 */
#include "store/checkpoint/saver.h"
#include "store/keyspace/hash_changes.h"
#include "store/keyspace/set_changes.h"
#include "store/keyspace/string_changes.h"
#include "store/keyspace/zset_changes.h"

/* A table that has lost most of its entries has many buckets that write nothing. */
enum { BUCKETS_PER_STEP = 1024 };

static bool step_string(struct saver *saver, struct remainder *remainder)
{
    struct slice bytes = string_of(remainder->key);
    if (remainder->cursor >= bytes.size)
        return false;
    struct slice piece = slice_skip(bytes, remainder->cursor);
    piece.size = MIN_OF(piece.size, SAVE_STEP_BYTES);
    if (remainder->cursor == 0)
        effect_write(&saver->out, &string_set_effect, NULL, &piece);
    else
        effect_write(&saver->out, &string_write_effect, &remainder->cursor, &piece);
    remainder->cursor += piece.size;
    return remainder->cursor < bytes.size;
}

static void write_field(const struct dictionary_entry *entry, void *out)
{
    effect_write(out, &hash_put_effect, NULL, (struct slice[]){entry->name, entry->value});
}

static void write_member(const struct dictionary_entry *entry, void *out)
{
    effect_write(out, &set_add_effect, NULL, &entry->name);
}

static void write_scored(struct zset_entry entry, void *out)
{
    effect_write(out, &zset_put_effect, (uint64_t[]){score_to_operand(entry.score)}, &entry.member);
}

static uint64_t scan(struct key *key, uint64_t cursor, struct buffer *out)
{
    if (key->type == TYPE_ZSET)
        return zset_scan(key->value, cursor, write_scored, out);
    return dictionary_scan(key->value, cursor, key->type == TYPE_HASH ? write_field : write_member,
                           out);
}

static bool step_collection(struct saver *saver, struct remainder *remainder)
{
    size_t until = saver->out.end + SAVE_STEP_BYTES;
    for (int i = 0; i < BUCKETS_PER_STEP && saver->out.end < until; i++) {
        remainder->cursor = scan(remainder->key, remainder->cursor, &saver->out);
        if (remainder->cursor == 0)
            return false;
    }
    return true;
}

void save_string(struct saver *saver, unsigned database, struct key *key)
{
    saver_continue(saver, database, key, (struct remainder){step_string, .key = key});
}

void save_collection(struct saver *saver, unsigned database, struct key *key)
{
    saver_continue(saver, database, key, (struct remainder){step_collection, .key = key});
}
