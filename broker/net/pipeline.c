#include "broker/net/pipeline.h"

/* A pipeline that names no key, or the same one over and over, is passed over this far. */
#define SKIPPED_BYTES (16 * KIB)

/* Returns whether the command names a key that the one before did not. */
static bool add_keys(struct lookahead *lookahead, const struct command_entry *entry,
                     const struct request *request)
{
    struct positions keys = entry ? entry->command.keys : (struct positions){0};
    size_t before = lookahead->count;
    for (size_t i = keys.first;
         keys.first && i < request->argc && i <= positions_last(keys, request->argc) &&
         lookahead->count < LOOKAHEAD_NAMES;
         i += keys.step)
        if (before == 0 || !slice_equal(request->argv[i], lookahead->names[before - 1]))
            lookahead->names[lookahead->count++] = request->argv[i];
    return lookahead->count > before;
}

size_t pipeline_prefetch(struct client *client, struct request *scratch, struct slice input,
                         struct prepared prepared, struct request_limits limits)
{
    enum { FRUITLESS_MAX = 3 };
    struct lookahead *lookahead = &client->broker->keyspace.lookahead;
    lookahead->count = 0;
    size_t passed = 0;
    int fruitless = 0;
    /* An inline command's words would not stay where they are. */
    while (passed < input.size && input.data[passed] == '*' && lookahead->count < LOOKAHEAD_NAMES &&
           fruitless < FRUITLESS_MAX &&
           prepared_take(&prepared, scratch, &(struct request_progress){0},
                         slice_skip(input, passed), limits) == REQUEST_COMPLETE) {
        passed += scratch->size;
        const struct command_entry *entry =
            scratch->argc > 1 ? command_find(&client->broker->commands, scratch->argv[0]) : NULL;
        fruitless = add_keys(lookahead, entry, scratch) ? 0 : fruitless + 1;
    }
    if (lookahead->count < 2) {
        lookahead->count = 0;
        return passed + SKIPPED_BYTES;
    }
    lookahead_prefetch(lookahead, &client->database->keys);
    return passed;
}
