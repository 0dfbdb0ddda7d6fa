/* Finding keys without knowing their names. One whose time is up, or whose slot has left, is never
 * shown. */
#include "broker/commands/commands.h"
#include "broker/commands/scan.h"
#include "broker/core/router.h"
#include "store/ds/glob.h"
#include "store/keyspace/expiry.h"
#include "store/keyspace/ledger.h"
#include "store/keyspace/value.h"

static void offer_key(struct table_node *node, void *context)
{
    struct scan *scan = context;
    const struct key *key = key_of(node);
    const struct database *database = scan->call->database;
    /* A key's deadline often lies in another cache line than its name. */
    if (scan_offer(scan, key_name(key)) &&
        !(database->expiring.weight > 0 && key_is_expired(database->keyspace, key)) &&
        (!scan->type || slice_is(*scan->type, key_kind(key)->name)) &&
        !name_is_absent(scan->call->broker, key_name(key)))
        scan_add(scan, key_name(key));
}

static uint64_t step(struct scan *scan, UNUSED struct key *key, uint64_t cursor)
{
    return table_scan(&scan->call->database->keys, cursor, offer_key, scan);
}

static void run_scan(struct call *call)
{
    scan_keyspace(call, step);
}

static void run_keys(struct call *call)
{
    struct scan scan = {.call = call};
    /* A lone star lets the empty name through too, which as a glob it would not. */
    if (!slice_equal(call->argv[1], SLICE("*"))) {
        scan.glob = call_glob(call, 1);
        if (!scan.glob)
            return;
    }
    table_each(&call->database->keys, offer_key, &scan);
    reply_bulks(call, AGGREGATE_ARRAY, &scan.found);
    buffer_close(&scan.found);
    if (scan.glob)
        glob_free(scan.glob);
}

/* For when nearly all keys are of slots that have left. */
static void reply_key_of_random_slot(struct call *call)
{
    const struct router *router = call->broker->router;
    uint64_t first = random_below(&call->database->keyspace->random, SLOT_COUNT);
    struct buffer keys = {0};
    for (unsigned i = 0; i < SLOT_COUNT && buffer_size(&keys) == 0; i++) {
        unsigned slot = (unsigned)((first + i) % SLOT_COUNT);
        if (router->presence(router, slot) != PRESENCE_ABSENT)
            slot_list_keys(call->database, slot, 1, &keys);
    }
    if (buffer_size(&keys) > 0)
        reply_bulk(call, key_name(*(struct key **)buffer_begin(&keys)));
    else
        reply_null(call);
    buffer_close(&keys);
}

static void run_randomkey(struct call *call)
{
    enum { MOST_KEPT = 100 };
    struct database *database = call->database;
    int kept = 0, absent = 0;
    for (struct table_node *node;
         (node = table_random(&database->keys, &database->keyspace->random));) {
        if (name_is_absent(call->broker, table_key(node))) {
            if (++absent == MOST_KEPT)
                return reply_key_of_random_slot(call);
            continue;
        }
        /* During a pause they may all have expired, and none can be deleted. */
        if (!key_is_expired(database->keyspace, key_of(node)) || kept == MOST_KEPT)
            return reply_bulk(call, table_key(node));
        if (database->keyspace->keeps_expired || !name_is_served(call->broker, table_key(node)))
            kept++;
        else
            key_expire(database, key_of(node));
    }
    reply_null(call);
}

const struct command key_search_commands[] = {
    {"scan", run_scan, -2, COMMAND_READONLY, CATEGORY_KEYSPACE,
     .syntax = "cursor [MATCH pattern] [COUNT count] [TYPE type]",
     .summary = "Lists the keys, a few at a time."},
    {"keys", run_keys, 2, COMMAND_READONLY, CATEGORY_KEYSPACE | CATEGORY_DANGEROUS,
     .syntax = "pattern", .summary = "Lists all the keys that match a glob."},
    {"randomkey", run_randomkey, 1, COMMAND_READONLY, CATEGORY_KEYSPACE, .syntax = "",
     .summary = "Names a key chosen at random."},
    {0},
};
