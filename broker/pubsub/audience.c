#include "broker/pubsub/audience.h"

#include "broker/pubsub/topics.h"

static uint64_t client_hash(const struct client *client)
{
    return random_next(&(struct random){client->id});
}

void audience_join(struct audience *audience, struct client *client, struct seat *seat)
{
    struct section *section = &audience->sections[client->format];
    seat->place = BUFFER_COUNT(&section->attendees, struct attendee);
    *BUFFER_PUSH(&section->attendees, struct attendee) = (struct attendee){client, seat};
    section->hash ^= client_hash(client);
    section->gated_for = 0;
    audience->count++;
}

void audience_leave(struct audience *audience, struct client *client, struct seat *seat)
{
    struct section *section = &audience->sections[client->format];
    struct attendee *attendees = buffer_begin(&section->attendees);
    size_t last = BUFFER_COUNT(&section->attendees, struct attendee) - 1;
    attendees[seat->place] = attendees[last];
    attendees[last].seat->place = seat->place;
    section->attendees.end -= sizeof *attendees;
    section->hash ^= client_hash(client);
    if (last == 0)
        buffer_close(&section->attendees);
    audience->count--;
}

static void deliver(struct pubsub *pubsub, struct section *section, const struct framing *framing,
                    const struct message *message, uint64_t depends_on)
{
    struct chunk *chunk = chunks_reserve(&pubsub->chunks, section->hash, framing->measure(message));
    struct blob *blob = chunk->blob;
    char *frame = blob->data + chunk->used;
    size_t size = (size_t)(framing->write(message, frame) - frame);
    chunk->used += size;

    const struct attendee *attendees = buffer_begin(&section->attendees);
    size_t count = BUFFER_COUNT(&section->attendees, struct attendee);
    if (depends_on > pubsub->broker->committed && depends_on > section->gated_for) {
        section->gated_for = depends_on;
        for (size_t i = 0; i < count; i++)
            client_gate(attendees[i].client, outbox_total(&attendees[i].client->outbox),
                        depends_on);
    }
    for (size_t i = 0; i < count; i++) {
        struct client *client = attendees[i].client;
        outbox_share(&client->outbox, blob, frame, size);
        client_queue_flush(client);
    }

    if (blob->capacity > CHUNK_MAX_BYTES)
        chunk_release(&pubsub->chunks, chunk);
    else if (UNLIKELY(!pubsub->sweep.due_us))
        pubsub_sweep_later(pubsub);
}

void audience_deliver(struct pubsub *pubsub, struct audience *audience,
                      const struct message *message, uint64_t depends_on)
{
    for (size_t format = 0, left = audience->count; left > 0; format++) {
        struct section *section = &audience->sections[format];
        if (!section->attendees.data)
            continue;
        left -= BUFFER_COUNT(&section->attendees, struct attendee);
        deliver(pubsub, section, pubsub->framings[format], message, depends_on);
    }
}

void client_deliver(struct client *client, const struct message *message, uint64_t depends_on)
{
    const struct framing *framing = client->broker->pubsub->framings[client->format];
    struct outbox *outbox = &client->outbox;
    client_gate(client, outbox_total(outbox), depends_on);
    outbox_commit(outbox,
                  framing->write(message, outbox_reserve(outbox, framing->measure(message))));
    client_queue_flush(client);
}
