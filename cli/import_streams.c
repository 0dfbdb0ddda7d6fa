/* Stream commands as Redis 8 logs them. It does not log that an idempotent id has expired, so a
 * message that is in the file is no duplicate, whatever is remembered. */
#include "broker/commands/stream_producer.h"
#include "broker/commands/stream_references.h"
#include "cli/import_commands.h"

/* Takes out what the command would refuse or decide anew, and leaves `*at` after the options. */
static bool adapt_options(struct call *call, size_t *at, struct message_name *name)
{
    while (*at + 1 < call->argc) {
        struct slice word = call->argv[*at], *next = &call->argv[*at + 1];
        size_t after = *at;
        if (!parse_message_name(call, &after, name))
            return false;
        if (after > *at) {
            call_remove_arguments(call, *at, after - *at);
        } else if (slice_is(word, "maxlen") || slice_is(word, "minid")) {
            /* Redis logs where a rough trim ended, and that makes its LIMIT moot. */
            if (slice_is(*next, "~"))
                *next = SLICE("=");
            *at += 2 + slice_is(*next, "=");
        } else if (slice_is(word, "limit")) {
            call_remove_arguments(call, *at, 2);
        } else if (slice_is(word, "nomkstream") ||
                   parse_references(word, &(enum references){REFERENCES_UNSTATED})) {
            ++*at;
        } else {
            break;
        }
    }
    return true;
}

static void remember(struct call *call, struct message_name name, struct stream_id entry)
{
    struct key *key = database_peek(call->database, call->argv[1]);
    if (!key || key->type != TYPE_STREAM)
        return reply_error(call, "ERR no such stream");
    call_remember_message(call, key, name, entry);
}

void replay_stream_options(struct call *call)
{
    struct message_name name = {0};
    size_t id_at = 2;
    if (!adapt_options(call, &id_at, &name))
        return;
    if (name.producer.size == 0 || id_at >= call->argc)
        return replay_plainly(call, call->argv, call->argc);
    struct stream_id entry;
    if (!call_id(call, id_at, &entry))
        return;
    complete_message_name(call, id_at + 1, &name);
    replay_plainly(call, call->argv, call->argc);
    remember(call, name, entry);
}

/* XIDMPRECORD key producer id entry, where the entry may be gone. */
void replay_message_record(struct call *call)
{
    struct stream_id entry;
    if (call->argc != 5 || call->argv[2].size == 0 || call->argv[3].size == 0)
        return replay_plainly(call, call->argv, call->argc);
    if (call_id(call, 4, &entry))
        remember(call, (struct message_name){call->argv[2], call->argv[3]}, entry);
}
