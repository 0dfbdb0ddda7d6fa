#include "broker/core/shedding.h"

#include "broker/core/refund.h"

/* A backlog that grows by this much while it is being shed has outrun the shedding. */
#define OUTRUN_BYTES (64 * MIB)
#define STEP_BYTES (64 * KIB)

enum { TURN_US = 1000, STEP_RANGES = 256, REFILLS_PER_FLUSH = 16 };

static const char *const mode_names[SLOW_MODES] = {
    [SLOW_DISCONNECT] = "disconnect", [SLOW_DROP] = "drop", [SLOW_LATEST] = "latest"};

bool slow_mode_parse(struct slice name, enum slow_mode *mode)
{
    for (*mode = 0; *mode < SLOW_MODES; ++*mode)
        if (slice_is(name, mode_names[*mode]))
            return true;
    return false;
}

const char *slow_mode_name(enum slow_mode mode)
{
    return mode_names[mode];
}

size_t shedding_backlog(const struct shedding *shedding)
{
    /* Without the start of a range that is partly gone, or a limit below the size of a chunk could
     * be met only by dropping the newest messages too. */
    const struct outbox *outbox = &shedding->client->outbox;
    size_t backlog = outbox_backlog(outbox);
    return backlog - MIN_OF(backlog, outbox->first_sent) + sieve_pinned(&shedding->sieve);
}

/* What it kept under an earlier mode is older than anything else. */
static bool must_drop_kept(const struct shedding *shedding)
{
    return shedding->mode == SLOW_DROP && shedding->sieve.latest.count > 0;
}

static size_t sheddable_bytes(const struct shedding *shedding)
{
    if (shedding->mode == SLOW_DISCONNECT)
        return 0;
    return outbox_sendable(&shedding->client->outbox) +
           (must_drop_kept(shedding) ? shedding->sieve.kept_bytes : 0);
}

/* Returns false when there is no more to do. */
static bool step(struct shedding *shedding)
{
    struct client *client = shedding->client;
    struct outbox *outbox = &client->outbox;
    uint64_t end = outbox->sent + STEP_BYTES;
    for (int count = 0; count < STEP_RANGES && outbox->sent < end; count++) {
        size_t backlog = shedding_backlog(shedding), target = shedding->target_bytes;
        uint64_t dropped = 1;
        if (must_drop_kept(shedding))
            sieve_drop_kept(&shedding->sieve);
        else if (backlog > target && sheddable_bytes(shedding) > 0)
            /* Whole ranges where the limit allows, since other subscribers have the same. */
            dropped = sieve_sift(&shedding->sieve, outbox, MAX_OF(backlog - target, target / 4),
                                 shedding->mode == SLOW_LATEST);
        else
            return false;
        shedding->dropped += dropped;
        client->broker->stats.messages_dropped += dropped;
    }
    return true;
}

/* Returns false if nobody has anything to shed. */
static bool step_next(struct shedder *shedder)
{
    struct link *link = chain_shift(&shedder->due);
    if (!link)
        return false;
    struct shedding *shedding = CONTAINER_OF(link, struct shedding, due_link);
    struct client *client = shedding->client;
    /* During a slow script, its client's reply is neither whole nor gated. */
    if (client->state == CLIENT_OPEN && client != client->broker->current && step(shedding))
        chain_append(&shedder->due, link);
    client_queue_flush(client);
    return true;
}

static void shed(struct task *task)
{
    struct shedder *shedder = CONTAINER_OF(task, struct shedder, task);
    const struct clock *clock = shedder->broker->clock;
    int64_t now_us = clock->steady_us(clock);
    /* However busy the publishers are, it gets as long as they took. */
    int64_t end_us = now_us + TURN_US + (shedder->paused_us ? now_us - shedder->paused_us : 0);
    bool has_work = true;
    for (; has_work && now_us < end_us; now_us = clock->steady_us(clock)) {
        has_work = sieves_tidy(&shedder->sieves);
        has_work |= step_next(shedder);
    }
    surveys_forget(&shedder->sieves.surveys);
    shedder->paused_us = has_work ? clock->steady_us(clock) : 0;
    if (has_work)
        chain_append(&shedder->broker->after_flush, &task->link);
}

static void wake(struct shedder *shedder)
{
    chain_append(&shedder->broker->after_flush, &shedder->task.link);
}

static bool aim_at(struct shedding *shedding, size_t target_bytes)
{
    size_t backlog = shedding_backlog(shedding);
    if (link_is_chained(&shedding->due_link)) {
        shedding->target_bytes = MIN_OF(shedding->target_bytes, target_bytes);
        return backlog < shedding->began_bytes + OUTRUN_BYTES;
    }
    shedding->target_bytes = target_bytes;
    shedding->began_bytes = backlog;
    chain_append(&shedding->shedder->due, &shedding->due_link);
    wake(shedding->shedder);
    return true;
}

bool shedding_get_under(struct shedding *shedding, size_t limit_bytes)
{
    return sheddable_bytes(shedding) > 0 &&
           (sieve_pinned(&shedding->sieve) < limit_bytes || must_drop_kept(shedding)) &&
           aim_at(shedding, limit_bytes - limit_bytes / 8 - 1);
}

bool shedding_give_up(struct shedding *shedding, size_t bytes)
{
    const struct client *client = shedding->client;
    const struct sieves *all = &shedding->shedder->sieves;
    /* What subscribers keep is no longer shared, so that sifting can also take more memory. */
    bool keeps_too_much =
        !must_drop_kept(shedding) &&
        all->kept_bytes > (size_t)client->broker->config->maxmemory_clients_bytes / 2 &&
        shedding->sieve.kept_bytes >= all->kept_bytes / all->keeping_count;
    size_t sheddable = sheddable_bytes(shedding), backlog = shedding_backlog(shedding);
    if (client->state != CLIENT_OPEN || keeps_too_much ||
        sheddable <= client_memory_bytes(client) / 8)
        return false;
    return aim_at(shedding, backlog - MIN_OF(backlog, bytes));
}

/* Where a popped job stands is known only within one refill, so that one has to be written first.
 */
static bool refill(struct shedding *shedding)
{
    struct client *client = shedding->client;
    refunds_settle(client);
    bool is_tracked = buffer_size(&client->refunds) > 0;
    if (is_tracked && client->unconfirmed_bytes > 0)
        return false;
    sieve_refill(&shedding->sieve, &client->outbox, MIN_OF(STEP_BYTES, shedding->target_bytes / 16),
                 is_tracked);
    return true;
}

bool shedding_send(struct shedding *shedding)
{
    struct client *client = shedding->client;
    struct outbox *front = &shedding->sieve.front;
    for (int count = 0; count < REFILLS_PER_FLUSH; count++) {
        if (outbox_unsent(front) == 0 && !refill(shedding))
            return false;
        if (outbox_unsent(front) == 0)
            return !shedding->sieve.is_ahead;
        uint64_t sent = front->sent;
        client->transport->send(client);
        client->broker->stats.output_bytes += front->sent - sent;
        if (client->state == CLIENT_CLOSED || outbox_unsent(front) > 0)
            return false;
    }
    client_queue_flush(client);
    return false;
}

void shedding_set_mode(struct shedder *shedder, struct client *client, enum slow_mode mode,
                       const struct frame_syntax *syntax)
{
    if (!client->shedding) {
        client->shedding = memory_alloc(sizeof *client->shedding);
        *client->shedding = (struct shedding){.client = client, .shedder = shedder};
        sieve_init(&client->shedding->sieve, &shedder->sieves, syntax);
    }
    client->shedding->mode = mode;
}

void shedding_close(struct shedding *shedding)
{
    link_remove(&shedding->due_link);
    sieve_close(&shedding->sieve);
    wake(shedding->shedder); /* for the litter */
}

void shedder_init(struct shedder *shedder, struct broker *broker)
{
    *shedder = (struct shedder){
        .broker = broker, .sieves.meter = &broker->client_memory, .task.run = shed};
    chain_init(&shedder->sieves.litter);
    chain_init(&shedder->due);
}

void shedder_close(struct shedder *shedder)
{
    link_remove(&shedder->task.link);
    while (sieves_tidy(&shedder->sieves))
        continue;
}
