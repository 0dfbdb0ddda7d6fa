#include "broker/core/dispatch.h"

#include "broker/core/blocking.h"
#include "broker/core/output.h"
#include "broker/core/refund.h"

#define UNCOMMITTED_MAX_BYTES (64 * MIB)
#define RECORD_TARGET_BYTES MIB

enum { FAST_CALLS_PER_CLOCK_READ = 32, QUOTED_MAX_BYTES = 128 };

static void refuse_unknown(struct call *call)
{
    struct buffer quoted = {0};
    for (size_t i = 1; i < call->argc && quoted.end < QUOTED_MAX_BYTES; i++)
        buffer_printf(&quoted, "'%.*s' ",
                      SLICE_FORMAT(call->argv[i], QUOTED_MAX_BYTES - quoted.end));
    reply_errorf(call, "ERR unknown command '%.*s'%s%s",
                 SLICE_FORMAT(call->argv[0], QUOTED_MAX_BYTES),
                 quoted.end ? ", with args beginning with: " : "", quoted.end ? quoted.data : "");
    buffer_close(&quoted);
}

/* Sets `call->entry`. Replies and returns false if there is no such command, or not of that arity.
 */
static bool resolve(struct call *call)
{
    call->entry = command_find(&call->broker->commands, call->argv[0]);
    if (UNLIKELY(!call->entry)) {
        refuse_unknown(call);
        return false;
    }
    if (UNLIKELY(call->entry->subcommands && call->argc > 1)) {
        call->entry = command_find_sub(call->entry, call->argv[1]);
        if (!call->entry) {
            reply_errorf(call, "ERR unknown subcommand '%.*s'. Try %s HELP.",
                         SLICE_FORMAT(call->argv[1], QUOTED_MAX_BYTES),
                         call_upper_case(call, call->argv[0]));
            return false;
        }
    }
    if (UNLIKELY(!command_takes(&call->entry->command, call->argc) || !call->entry->command.run)) {
        reply_wrong_arity(call);
        return false;
    }
    return true;
}

/* Replies and returns false if this client may not run the command now. */
static bool admit(struct call *call)
{
    const struct client *client = call->client;
    unsigned flags = call->entry->command.flags;
    if (UNLIKELY(!client->authenticated) && !(flags & COMMAND_NO_AUTH) &&
        *call->broker->config->requirepass) {
        reply_error(call, "NOAUTH Authentication required.");
        return false;
    }
    if (UNLIKELY(client_is_subscribed(client)) && client->format == FORMAT_RESP2 &&
        !(flags & COMMAND_WHILE_SUBSCRIBED)) {
        reply_errorf(call,
                     "ERR Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT "
                     "/ RESET are allowed in this context",
                     call->entry->full_name);
        return false;
    }
    return true;
}

static bool log_is_behind(const struct broker *broker)
{
    return broker->log.sealed - broker->committed > UNCOMMITTED_MAX_BYTES;
}

static inline void count(const struct call *call)
{
    call->entry->stats.calls += !call->blocked;
    call->entry->stats.failed += call->failed;
    call->broker->stats.commands += !call->blocked;
}

/* Reading the clock costs as much as a fast command, so a run of one fast command is timed whole.
 */
static inline void execute(struct call *call)
{
    struct broker *broker = call->broker;
    struct command_entry *entry = call->entry;
    if (entry != broker->timed || broker->timed_calls >= FAST_CALLS_PER_CLOCK_READ) {
        broker_read_clock(broker);
        broker->timed = entry;
    }
    call->now_ms = broker->now_ms;
    call->client->last_command = entry;
    broker->current = call->client;
    entry->command.run(call);
    broker->current = NULL;
    broker->timed_calls++;
    if (!(entry->command.flags & COMMAND_FAST))
        broker_read_clock(broker);
    count(call);
    if (entry->command.flags & (COMMAND_WRITE | COMMAND_READONLY))
        call->client->depends_on = log_position(&broker->log);
}

/* CLIENT REPLY. Subscription notices are pushes, which it does not silence. */
static void silence(struct call *call, uint64_t offset)
{
    struct client *client = call->client;
    unsigned subscription = COMMAND_PUBSUB | COMMAND_WHILE_SUBSCRIBED;
    if (call->failed || (call->entry->command.flags & subscription) != subscription)
        outbox_truncate(&client->outbox, offset);
    if (client->reply_mode == REPLY_SKIP_NEXT)
        client->reply_mode = REPLY_SKIP;
    else if (client->reply_mode == REPLY_SKIP && !call->blocked)
        client->reply_mode = REPLY_ON;
}

/* Where a client's queues ended when its command began. */
struct marks {
    uint64_t output;
    size_t refunds;
};

static inline struct marks begin(struct call *call, struct client *client, struct slice *argv,
                                 size_t argc)
{
    *call = (struct call){
        .argv = argv,
        .argc = argc,
        .encoder = client->encoder,
        .broker = client->broker,
        .client = client,
        .database = client->database,
        .scratch = &client->broker->scratch,
        .may_block = true,
    };
    return (struct marks){outbox_total(&client->outbox), buffer_size(&client->refunds)};
}

static inline void end_reply(struct call *call, struct marks marks)
{
    struct client *client = call->client;
    client->active_us = call->broker->steady_us;
    if (UNLIKELY(client->reply_mode != REPLY_ON))
        silence(call, marks.output);
    if (buffer_size(&client->refunds) > marks.refunds)
        refunds_seal(client, marks.refunds);
    if (!call->blocked) {
        client_gate(client, marks.output, client->depends_on);
        client_queue_flush(client);
    }
}

static inline void end(struct call *call, struct marks marks)
{
    struct client *client = call->client;
    struct broker *broker = call->broker;
    end_reply(call, marks);
    if (UNLIKELY(buffer_size(&client->deferred) > 0))
        broker->hooks.command_done(client);
    if (UNLIKELY(outbox_unsent(&client->outbox) > OUTPUT_PAUSE_BYTES))
        client->output_paused = true;
    if (broker->scratch.used > 0)
        arena_reset(&broker->scratch);
    if (UNLIKELY(buffer_size(&broker->log.record) > RECORD_TARGET_BYTES))
        log_submit(&broker->log);
}

bool dispatch(struct client *client, struct slice *argv, size_t argc)
{
    struct broker *broker = client->broker;
    struct call call;
    struct marks marks = begin(&call, client, argv, argc);
    if (LIKELY(resolve(&call) && admit(&call))) {
        if ((call.entry->command.flags & COMMAND_WRITE) && UNLIKELY(log_is_behind(broker))) {
            chain_append(&broker->throttled, &client->throttled_link);
            return false;
        }
        execute(&call);
    } else if (call.entry) {
        call.entry->stats.rejected++;
    }
    end(&call, marks);
    if (!chain_is_empty(&broker->changed_keys))
        blocking_serve(broker->blocking);
    return true;
}

bool dispatch_resume(struct client *client, struct command_entry *entry, struct slice *argv,
                     size_t argc)
{
    struct call call;
    struct marks marks = begin(&call, client, argv, argc);
    call.entry = entry;
    execute(&call);
    client->owed_wakeup |= buffer_size(&client->refunds) > marks.refunds;
    end(&call, marks);
    return !call.blocked;
}

void dispatch_answer(struct client *client, struct command_entry *entry,
                     void (*answer)(struct call *))
{
    struct call call;
    struct marks marks = begin(&call, client, NULL, 0);
    call.entry = entry;
    answer(&call);
    count(&call);
    end_reply(&call, marks);
}
