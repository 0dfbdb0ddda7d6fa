#include "broker/core/admission.h"

#include <stdlib.h>

#include "broker/core/access.h"
#include "broker/core/command_name.h"
#include "broker/core/disk_room.h"
#include "broker/core/eviction.h"
#include "broker/core/router.h"
#include "broker/core/secrets.h"
#include "broker/core/short_form.h"
#include "broker/core/transaction.h"
#include "store/base/inlining.h"

/* A pipeline mostly repeats the command that is being timed. */
static inline struct command_entry *find_command(const struct broker *broker, struct slice name)
{
    struct command_entry *last = broker->timed;
    if (last && command_is_named(last, name) && !command_is_subcommand(last))
        return last;
    return command_find(&broker->commands, name);
}

OUT_OF_LINE static enum resolution resolve_short_form(struct call *call)
{
    struct command_entry *shows =
        short_form_taking(&call->broker->commands, call->entry, call->argc);
    if (!shows)
        return WRONG_ARITY;
    call->entry = shows;
    return RESOLVED;
}

static inline enum resolution resolve(struct call *call)
{
    call->entry = find_command(call->broker, call->argv[0]);
    if (UNLIKELY(!call->entry))
        return UNKNOWN_COMMAND;
    if (UNLIKELY(call->entry->subcommands && call->argc > 1)) {
        call->entry = command_find_sub(call->entry, call->argv[1]);
        if (!call->entry)
            return UNKNOWN_SUBCOMMAND;
    }
    const struct command *command = &call->entry->command;
    return LIKELY(command_takes(command, call->argc) && command->run) ? RESOLVED
                                                                      : resolve_short_form(call);
}

enum resolution call_resolve(struct call *call)
{
    return resolve(call);
}

unsigned call_flags(const struct call *call)
{
    unsigned flags = call->entry->command.flags;
    if (UNLIKELY(flags & COMMAND_EXECUTES_QUEUE) && call->client->transaction)
        flags |=
            call->client->transaction->flags & (COMMAND_WRITE | COMMAND_MAY_WRITE | COMMAND_GROWS);
    return flags;
}

/* A WEIR.REDRIVE is admitted anew for each step, and an error would say that it had moved nothing.
 * Its progress begins with how many entries it has. */
static bool answer_if_partly_done(struct call *call)
{
    struct client *client = call->client;
    const uint64_t *handed = client->load_waits > 0 ? client->progress : NULL;
    if (!handed || !call->entry || strcmp(call->entry->full_name, "weir.redrive") != 0 || !*handed)
        return false;
    reply_integer(call, (int64_t)*handed);
    free(client->progress);
    client->progress = NULL;
    return true;
}

/* A refused EXEC ends its transaction; any other refusal makes the EXEC to come fail. */
PRINTF_LIKE(2) static bool reject(struct call *call, const char *format, ...)
{
    if (answer_if_partly_done(call))
        return false;
    struct buffer message = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);

    struct client *client = call->client;
    if (call->entry)
        call->entry->stats.rejected++;
    if (call->entry && (call->entry->command.flags & COMMAND_EXECUTES_QUEUE)) {
        transaction_free(call->broker, transaction_take(client));
        size_t code_size = strncmp(message.data, "ERR ", 4) == 0 ? 4 : 0;
        reply_errorf(call, "EXECABORT Transaction discarded because of: %s",
                     message.data + code_size);
    } else {
        if (client->transaction)
            client->transaction->doomed = true;
        reply_error(call, message.data);
    }
    buffer_close(&message);
    return false;
}

/* Errors end up in logs, and a stranger's unknown command may well be a misspelt AUTH. */
static bool reject_unknown(struct call *call)
{
    struct slice name = name_without_secret(call->argv[0]);
    size_t shown = client_must_authenticate(call->client) ? 1 : call->argc;
    struct buffer quoted = {0};
    for (size_t i = 1; i < shown && quoted.end < QUOTED_MAX_BYTES; i++) {
        struct slice word =
            argument_is_secret(call->argv, call->argc, i) ? SLICE(REDACTED) : call->argv[i];
        buffer_printf(&quoted, "'%.*s' ", SLICE_FORMAT(word, QUOTED_MAX_BYTES - quoted.end));
    }
    reject(call, "ERR unknown command '%.*s'%s%s", SLICE_FORMAT(name, QUOTED_MAX_BYTES),
           quoted.end ? ", with args beginning with: " : "", quoted.end ? quoted.data : "");
    buffer_close(&quoted);
    return false;
}

OUT_OF_LINE static bool reject_unresolved(struct call *call, enum resolution resolution)
{
    if (resolution == WRONG_ARITY)
        return reject(call, ERR_WRONG_ARITY, call->entry->full_name);
    if (resolution == UNKNOWN_SUBCOMMAND)
        return reject(call, "ERR unknown subcommand '%.*s'. Try %s HELP.",
                      SLICE_FORMAT(call->argv[1], QUOTED_MAX_BYTES),
                      call_upper_case(call, call->argv[0]));
    return reject_unknown(call);
}

OUT_OF_LINE static bool is_permitted(struct call *call)
{
    struct buffer refusal = {0};
    if (call_is_permitted(call, ROUTE_DIRECT, &refusal))
        return true;
    reject(call, "%s", refusal.data);
    buffer_close(&refusal);
    return false;
}

/* Client libraries must see a redirection as it is, even for EXEC. */
OUT_OF_LINE static bool is_routed_here(struct call *call)
{
    struct broker *broker = call->broker;
    const char *error = broker->router->route(broker->router, call);
    if (!error)
        return !call->postponed;
    if (!(call->entry->command.flags & COMMAND_EXECUTES_QUEUE))
        return reject(call, "%s", error);
    call->entry->stats.rejected++;
    transaction_free(broker, transaction_take(call->client));
    return refuse(call, error);
}

bool admit(struct call *call)
{
    enum resolution resolution = resolve(call);
    if (UNLIKELY(resolution != RESOLVED))
        return reject_unresolved(call, resolution);

    struct broker *broker = call->broker;
    const struct client *client = call->client;
    unsigned flags = call_flags(call);
    if (client_must_authenticate(client) && !(flags & COMMAND_NO_AUTH))
        return reject(call, "NOAUTH Authentication required.");
    if (UNLIKELY(client->permissions) && !is_permitted(call))
        return false;
    if (UNLIKELY(flags & COMMAND_NO_TRANSACTION) && client->transaction)
        return reject(call, "ERR Command not allowed inside a transaction");
    if (UNLIKELY(client_is_subscribed(client)) && client->format == FORMAT_RESP2 &&
        !(flags & COMMAND_WHILE_SUBSCRIBED))
        return reject(
            call,
            "ERR Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT "
            "/ RESET are allowed in this context",
            call->entry->full_name);
    if (UNLIKELY(broker->current))
        return (flags & COMMAND_WHILE_BUSY) || reject(call, ERR_BUSY);
    if (UNLIKELY(broker->standing.is_guarded)) {
        if (broker->router && !is_routed_here(call))
            return false;
        const char *refusal = standing_refusal(&broker->standing, flags);
        if (refusal || broker->standing.follows)
            return !refusal || reject(call, "%s", refusal);
    }
    /* A script is judged at its first write, but keys are evicted for it now or not at all. */
    if (flags & (COMMAND_GROWS | COMMAND_MAY_WRITE)) {
        broker->out_of_memory = !broker_has_room(broker);
        if (UNLIKELY(broker->out_of_memory) && (flags & COMMAND_GROWS))
            return reject(call, ERR_OUT_OF_MEMORY);
    }
    if (flags & (COMMAND_WRITE | COMMAND_MAY_WRITE)) {
        enum space_verdict verdict = disk_room_for_call(call);
        if (UNLIKELY(verdict == SPACE_REFUSED))
            return reject(call, ERR_DISK_FULL);
        call->awaits_room = verdict == SPACE_COMING;
    }
    return true;
}
