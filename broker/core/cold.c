#include "broker/core/cold.h"

#include "store/keyspace/list_changes.h"
#include "store/types/stream.h"

/* One for the blocks that hold a range's ids, one for the range, and two to spare. After that the
 * cache is too contested to hold them, or a block is unreadable. */
enum { WAITS_MAX = 4 };

/* The blocks are in memory beside the reply, or beside a copy and its log record. */
static size_t limit_bytes(const struct broker *broker)
{
    size_t for_clients = (size_t)broker->config->maxmemory_clients_bytes;
    return for_clients ? MAX_OF(for_clients / 4, broker->keyspace.backlog.limit_bytes)
                       : SIZE_MAX / 4;
}

struct cold_blocks call_survey(const struct call *call)
{
    return (struct cold_blocks){.limit_bytes = limit_bytes(call->broker)};
}

bool call_fits(struct call *call, size_t bytes)
{
    size_t limit = limit_bytes(call->broker);
    if (bytes > limit)
        reply_errorf(call,
                     "ERR this would bring more than %zu bytes into memory, which is the limit for "
                     "one command (a quarter of 'maxmemory-clients', or 'backlog-memory' if that "
                     "is more). Ask for a smaller range",
                     limit);
    return bytes <= limit;
}

/* Not inside a transaction or a script, and not for a waiter, which would lose its place. */
static bool can_wait(const struct call *call)
{
    return call->may_block && !call->client->waiter && call->client->load_waits < WAITS_MAX;
}

static void postpone(struct call *call, struct pages *pages, const struct cold_blocks *cold)
{
    struct client *client = call->client;
    /* Large reads take turns, or together they could fill the memory. */
    bool has_room =
        pages->loading_bytes == 0 || pages->loading_bytes + cold->bytes <= cold->limit_bytes;
    struct page **each = buffer_begin(&cold->pages);
    for (size_t i = 0; has_room && i < BUFFER_COUNT(&cold->pages, struct page *); i++)
        page_prefetch(pages, each[i]);
    client->awaited_load = pages_last_load(pages);
    client->load_waits++;
    chain_append(&call->broker->throttled, &client->throttled_link);
    call->blocked = call->postponed = true;
}

void call_yield(struct call *call, bool has_changed)
{
    struct client *client = call->client;
    client->load_waits = 1;
    call->blocked = call->postponed = true;
    if (has_changed)
        chain_append(&call->broker->throttled, &client->throttled_link);
    else
        client_queue_input(client);
}

static bool load_now(struct call *call, struct pages *pages, struct page *page)
{
    struct error error;
    if (page->memory || page_load(pages, page, &error))
        return true;
    if (!page->unreadable)
        logger_write(call->broker->logger, LEVEL_WARNING,
                     "Commands that need this block are refused: %s. Run `weir check %s`",
                     error.message, pages->disk->path);
    page->unreadable = true;
    reply_errorf(call, "ERR stored data cannot be read: %s", error.message);
    return false;
}

static bool load(struct call *call, const struct cold_blocks *cold)
{
    struct pages *pages = &call->broker->keyspace.backlog.pages;
    if (cold_blocks_are_too_many(cold))
        return call_fits(call, cold->bytes);
    if (can_wait(call)) {
        postpone(call, pages, cold);
        return false;
    }
    call->loaded_blocks = true;
    struct page **each = buffer_begin(&cold->pages);
    for (size_t i = 0; i < BUFFER_COUNT(&cold->pages, struct page *); i++)
        if (!load_now(call, pages, each[i]))
            return false;
    return true;
}

bool call_load(struct call *call, struct cold_blocks *cold)
{
    if (cold->bytes == 0)
        return true;
    bool loaded = load(call, cold);
    buffer_close(&cold->pages);
    return loaded;
}

bool call_survey_and_load(struct call *call, struct sequence *sequence, uint64_t index,
                          uint64_t count)
{
    struct cold_blocks cold = call_survey(call);
    sequence_survey(sequence, index, count, &cold);
    return call_load(call, &cold);
}

bool call_load_value(struct call *call, const struct key *key)
{
    if (key->type != TYPE_LIST && key->type != TYPE_STREAM)
        return true;
    struct sequence *body =
        key->type == TYPE_LIST ? list_of(key) : &((struct stream *)key->value)->entries;
    return call_load_range(call, body, 0, body->length);
}
