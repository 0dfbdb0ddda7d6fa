#include "broker/core/refund.h"

#include <stdalign.h>

#include "broker/core/blocking.h"
#include "broker/core/router.h"
#include "broker/core/shedding.h"

/* In `client->refunds`, each note is followed by the key's name and the element, and padded. Only
 * a command's first note has the name, which may be far longer than its elements. */
struct note {
    uint64_t reply_end; /* in the outbox */
    refund_restore *restore;
    struct database *database;
    uint64_t detail;
    uint32_t name_size, element_size;
    bool is_first;
    uint16_t slot; /* in a cluster */
};

struct payment {
    const struct note *note;
    struct slice name;
};

static size_t note_size(size_t name_size, size_t element_size)
{
    size_t size = sizeof(struct note) + name_size + element_size;
    return (size + alignof(struct note) - 1) & ~(alignof(struct note) - 1);
}

static struct note *note_at(const struct client *client, size_t offset)
{
    if (offset == buffer_size(&client->refunds))
        return NULL;
    return (struct note *)((char *)buffer_begin(&client->refunds) + offset);
}

static size_t note_end(const struct note *note, size_t offset)
{
    return offset + note_size(note->name_size, note->element_size);
}

void refund_note(struct call *call, refund_restore *restore, struct slice name,
                 struct slice element, uint64_t detail)
{
    enum { FIRST_CAPACITY = 1024 };
    if (!call->may_block)
        return;
    struct buffer *refunds = &call->client->refunds;
    if (!refunds->data)
        buffer_reserve(refunds, FIRST_CAPACITY);
    struct router *router = call->broker->router;
    uint16_t slot = 0;
    if (UNLIKELY(router)) {
        slot = (uint16_t)slot_of(name);
        router->unsent_jobs[slot]++;
    }
    bool is_first = !call->noted_refund;
    call->noted_refund = true;
    name.size = is_first ? name.size : 0;
    struct note *note = buffer_extend(refunds, note_size(name.size, element.size));
    *note =
        (struct note){0, restore, call->database, detail, name.size, element.size, is_first, slot};
    slice_write(slice_write((char *)(note + 1), name), element);
}

void refunds_seal(struct client *client, size_t from)
{
    for (struct note *note; (note = note_at(client, from)); from = note_end(note, from))
        note->reply_end = outbox_total(&client->outbox);
}

void refunds_transfer(struct client *from, struct client *to)
{
    if (buffer_size(&from->refunds) == 0)
        return;
    size_t own = buffer_size(&to->refunds);
    buffer_append(&to->refunds, buffer_slice(&from->refunds));
    buffer_close(&from->refunds);
    refunds_seal(to, own);
}

/* Of the notes in the first `size` bytes, which are about to go. */
static void uncount(struct client *client, size_t size)
{
    struct router *router = client->broker->router;
    for (size_t offset = 0; UNLIKELY(router) && offset < size;) {
        const struct note *note = note_at(client, offset);
        router->unsent_jobs[note->slot]--;
        offset = note_end(note, offset);
    }
}

void refunds_forget(struct client *client)
{
    uncount(client, buffer_size(&client->refunds));
    buffer_close(&client->refunds);
}

static void follow_swap(struct client *client, struct database *one, struct database *other)
{
    size_t offset = 0;
    for (struct note *note; (note = note_at(client, offset)); offset = note_end(note, offset))
        if (note->database == one || note->database == other)
            note->database = note->database == one ? other : one;
    chain_each (link, &client->children)
        follow_swap(CONTAINER_OF(link, struct client, child_link), one, other);
}

void refunds_follow_swap(struct broker *broker, struct database *one, struct database *other)
{
    for (struct client *at = client_after(broker, 0); at; at = client_after(broker, at->id))
        follow_swap(at, one, other);
    struct chain *closed[] = {&broker->closed, &broker->pause.departed};
    for (size_t i = 0; i < COUNT_OF(closed); i++)
        chain_each (link, closed[i])
            follow_swap(CONTAINER_OF(link, struct client, flush_link), one, other);
}

bool refunds_are_among(const struct client *client, const struct slot_set *slots)
{
    size_t offset = 0;
    for (struct note *note; (note = note_at(client, offset)); offset = note_end(note, offset))
        if (slot_set_has(slots, note->slot))
            return true;
    return false;
}

bool refunds_must_wait(const struct client *client)
{
    const struct broker *broker = client->broker;
    const struct router *router = broker->router;
    if (buffer_size(&client->refunds) == 0)
        return false;
    if (broker->pause.level || !router || broker->stopping)
        return broker->pause.level;
    size_t offset = 0;
    for (struct note *note; (note = note_at(client, offset)); offset = note_end(note, offset)) {
        enum slot_presence presence = router->presence(router, note->slot);
        if (presence == PRESENCE_HELD || presence == PRESENCE_DISPUTED)
            return true;
    }
    return false;
}

void refunds_settle(struct client *client)
{
    size_t settled = 0;
    for (struct note *note; (note = note_at(client, settled)); settled = note_end(note, settled))
        if (note->reply_end + client->unconfirmed_bytes > client_sent(client))
            break;
    uncount(client, settled);
    buffer_consume(&client->refunds, settled);
    if (buffer_size(&client->refunds) == 0)
        client->owed_wakeup = false;
}

void refunds_pay(struct client *client)
{
    struct broker *broker = client->broker;
    refunds_settle(client);
    struct buffer order = {0};
    size_t offset = 0;
    struct slice name = SLICE("");
    for (struct note *note; (note = note_at(client, offset)); offset = note_end(note, offset)) {
        if (note->is_first)
            name = (struct slice){(const char *)(note + 1), note->name_size};
        *BUFFER_PUSH(&order, struct payment) = (struct payment){note, name};
    }

    const struct payment *payments = buffer_begin(&order);
    for (size_t i = BUFFER_COUNT(&order, struct payment); i-- > 0;) {
        const struct note *note = payments[i].note;
        struct slice element = {(const char *)(note + 1) + note->name_size, note->element_size};
        name = payments[i].name;
        bool is_absent = name_is_absent(broker, name);
        if (!is_absent && note->restore(note->database, name, element, note->detail))
            broker->stats.jobs_returned++;
        else
            logger_write(broker->logger, LEVEL_WARNING,
                         "Could not return an undelivered job to '%.*s': %s",
                         SLICE_FORMAT(logger_user_data(broker->logger, name), 128),
                         is_absent ? "its slot has left" : "the key has changed type");
    }
    buffer_close(&order);
    refunds_forget(client);
    blocking_serve(broker->blocking);
}
