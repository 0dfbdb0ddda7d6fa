#include "store/checkpoint/saver.h"

#include <stdlib.h>

#include "store/base/memory.h"
#include "store/keyspace/history.h"
#include "store/keyspace/key_effects.h"
#include "store/keyspace/lease_clock.h"
#include "store/keyspace/ledger.h"
#include "store/keyspace/reclaim.h"

enum { BUCKETS_PER_STEP = 16 };

struct queued {
    struct remainder remainder;
    struct link link;
    unsigned database;
    char *name;
    size_t name_size;
    struct table_node node; /* keyed by the address of the live key */
};

static struct saver *saver_of(struct keyspace_saver *hooks)
{
    return CONTAINER_OF(hooks, struct saver, hooks);
}

static void save_key(struct keyspace_saver *hooks, unsigned database, struct key *key)
{
    static value_saver *const savers[TYPE_LIMIT] = {
        [TYPE_LIST] = save_list,         [TYPE_STREAM] = save_stream,
        [TYPE_STRING] = save_string,     [TYPE_HASH] = save_collection,
        [TYPE_SET] = save_collection,    [TYPE_ZSET] = save_collection,
        [TYPE_SCHEDULE] = save_schedule,
    };
    struct saver *saver = saver_of(hooks);
    key->generation = saver->keyspace->generation;
    struct slice name = key_name(key);
    effect_write(&saver->out, &create_effect, (uint64_t[]){database, key->type}, &name);
    if (key->expires_ms)
        effect_write(&saver->out, &expiry_effect, (uint64_t[]){(uint64_t)key->expires_ms}, NULL);
    savers[key->type](saver, database, key);
}

static bool take_step(struct saver *saver, struct remainder *remainder)
{
    if (remainder->step(saver, remainder))
        return true;
    if (buffer_size(&remainder->trailer) > 0) {
        buffer_append(&saver->out, buffer_slice(&remainder->trailer));
        buffer_close(&remainder->trailer);
    }
    return false;
}

void saver_continue(struct saver *saver, unsigned database, const struct key *key,
                    struct remainder remainder)
{
    if (!take_step(saver, &remainder))
        return;
    struct queued *queued = TABLE_ENTRY_NEW(struct queued, node, POINTER_KEY(remainder.key));
    queued->remainder = remainder;
    queued->database = database;
    queued->name = memory_text(key_name(key));
    queued->name_size = key_name(key).size;
    chain_append(&saver->remainders, &queued->link);
    if (remainder.key) {
        remainder.key->is_being_saved = true;
        table_add(&saver->by_key, &queued->node);
    }
}

static void queued_free(struct saver *saver, struct queued *queued)
{
    if (queued->remainder.key) {
        queued->remainder.key->is_being_saved = false;
        table_remove(&saver->by_key, &queued->node);
    }
    btree_snapshot_close(&queued->remainder.snapshot);
    buffer_close(&queued->remainder.trailer);
    link_remove(&queued->link);
    free(queued->name);
    free(queued);
}

/* What is left of a deleted value does not matter: the log deletes it too. */
static void key_moved(struct keyspace_saver *hooks, struct key *key, struct key *moved)
{
    struct saver *saver = saver_of(hooks);
    struct table_node *node = table_find(&saver->by_key, POINTER_KEY(key));
    struct queued *queued = CONTAINER_OF(node, struct queued, node);
    if (!moved)
        return queued_free(saver, queued);
    table_remove(&saver->by_key, node);
    queued->remainder.key = moved;
    slice_write((char *)(node + 1), POINTER_KEY(moved));
    table_add(&saver->by_key, node);
}

void saver_begin(struct saver *saver, struct keyspace *keyspace)
{
    *saver = (struct saver){.hooks = {save_key, key_moved}, .keyspace = keyspace};
    chain_init(&saver->remainders);
    keyspace->saver = &saver->hooks;
    keyspace->recipe_bytes = 0;
    keyspace->generation = (keyspace->generation + 1) & KEY_GENERATION_MASK;
    for (unsigned i = 0; i < keyspace_saved_total(keyspace); i++)
        keyspace->databases[i].saving =
            (struct database_saving){.origin = keyspace->databases[i].index};
    history_write(keyspace, &saver->out);
    ledger_write(keyspace, &saver->out);
    if (keyspace->last_serial || keyspace->lease_clock.recorded_ms)
        lease_clock_write(keyspace, &saver->out);
    pages_begin_retaining(&keyspace->backlog.pages);
}

void saver_end(struct saver *saver)
{
    for (struct link *link; (link = chain_shift(&saver->remainders));)
        queued_free(saver, CONTAINER_OF(link, struct queued, link));
    buffer_close(&saver->out);
    saver->keyspace->saver = NULL;
    pages_end_retaining(&saver->keyspace->backlog.pages);
}

static void visit_key(struct table_node *node, void *context)
{
    struct database *database = context;
    key_preserve(database->keyspace, database->saving.origin, key_of(node));
}

/* SWAPDB may put a database that is not yet scanned behind `next_database`, so this goes round. */
static struct database *unscanned_database(struct saver *saver)
{
    struct keyspace *keyspace = saver->keyspace;
    for (unsigned tried = 0; tried < keyspace_saved_total(keyspace); tried++) {
        struct database *database = &keyspace->databases[saver->next_database];
        if (!database->saving.is_scanned)
            return database;
        saver->next_database = (saver->next_database + 1) % keyspace_saved_total(keyspace);
    }
    return NULL;
}

bool saver_step(struct saver *saver)
{
    struct link *link = chain_first(&saver->remainders);
    if (link) {
        struct queued *queued = CONTAINER_OF(link, struct queued, link);
        struct slice name = {queued->name, queued->name_size};
        effect_write(&saver->out, &select_effect, (uint64_t[]){queued->database}, &name);
        if (!take_step(saver, &queued->remainder))
            queued_free(saver, queued);
        return true;
    }
    struct database *database = unscanned_database(saver);
    /* Flushed keys are saved as they are freed. */
    if (!database)
        return keyspace_reclaim(saver->keyspace) || !chain_is_empty(&saver->remainders);
    struct database_saving *saving = &database->saving;
    for (int i = 0; i < BUCKETS_PER_STEP && !saving->is_scanned; i++) {
        saving->cursor = table_scan(&database->keys, saving->cursor, visit_key, database);
        saving->is_scanned = saving->cursor == 0;
    }
    return true;
}
