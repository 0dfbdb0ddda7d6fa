#include "store/keyspace/zset_changes.h"

#include <math.h>

#include "store/keyspace/effect_run.h"

/* A score is logged as its bits with the bytes reversed, which makes a round one a short varint. */
uint64_t score_to_operand(double score)
{
    return __builtin_bswap64(zset_score_bits(score));
}

double score_from_operand(uint64_t operand)
{
    return zset_score_from_bits(__builtin_bswap64(operand));
}

/* | score | member | */
static bool replay_put(struct database *database, struct key *key, const struct operands *operands)
{
    double score = score_from_operand(operands->numbers[0]);
    if (isnan(score) || operands->strings[0].size > UINT32_MAX)
        return false;
    struct zset_place place;
    zset_find(zset_of(key), operands->strings[0], &place);
    zset_put(database, key, &place, score);
    return true;
}

/* | member | */
static bool replay_remove(struct database *database, struct key *key,
                          const struct operands *operands)
{
    zset_remove(database, key, operands->strings[0]);
    return true;
}

/* Neither wakes anyone: clients wait only for a sorted set that does not exist yet. */
const struct effect zset_put_effect = {112, 1, 1, 0, TYPE_ZSET, "zset-put", replay_put};
static const struct effect remove_effect = {113, 0, 1, 0, TYPE_ZSET, "zset-remove", replay_remove};

const struct effect *const zset_effects[] = {&zset_put_effect, &remove_effect, NULL};

static inline void record_put(struct effect_run *run, struct zset_entry entry)
{
    effect_run_record(run, &zset_put_effect, (uint64_t[]){score_to_operand(entry.score)},
                      &entry.member);
}

void zset_put(struct database *database, struct key *key, const struct zset_place *place,
              double score)
{
    record_put(&(struct effect_run){database, .key = key},
               (struct zset_entry){place->member, .score = score});
    struct zset *zset = zset_of(key);
    zset_set(&zset, place, score);
    key->value = zset;
}

bool zset_remove(struct database *database, struct key *key, struct slice member)
{
    struct zset *zset = zset_of(key);
    struct zset_place place;
    if (!zset_find(zset, member, &place))
        return false;
    effect_record(database, key, &remove_effect, NULL, &member);
    zset_delete(&zset, &place);
    key->value = zset;
    return true;
}

static void record_removal(struct zset_entry entry, void *run)
{
    effect_run_record(run, &remove_effect, NULL, &entry.member);
}

void zset_remove_ranks(struct database *database, struct key *key, uint64_t first, uint64_t count)
{
    /* The first effect comes when the set is no longer fit to be saved. */
    key_preserve(database->keyspace, database->saving.origin, key);
    struct zset *zset = zset_of(key);
    zset_delete_ranks(&zset, first, count, record_removal,
                      &(struct effect_run){database, .key = key});
    key->value = zset;
}

void zset_adopt(struct database *database, struct key *key, struct zset *zset)
{
    struct effect_run run = {database, .key = key};
    struct zset_cursor cursor;
    if (effects_are_followed(database->keyspace))
        for (bool more = zset_seek(zset, 0, &cursor); more; more = zset_next(&cursor))
            record_put(&run, cursor.entry);
    zset_free(zset_of(key));
    key->value = zset;
}
