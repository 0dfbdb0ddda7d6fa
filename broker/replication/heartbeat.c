/* A follower says once who it is. Then its leader sends numbered heartbeats, and it sends each
 * number back. No time crosses the network. */
#include "broker/replication/heartbeat.h"

#include <stdlib.h>

#include "broker/net/bell.h"
#include "broker/net/loop.h"
#include "broker/replication/peer_link.h"
#include "store/base/bytes.h"
#include "store/base/mailbox.h"
#include "store/base/thread.h"

enum beat_frame {
    BEAT_HELLO = 1, /* | node id | epoch | */
    BEAT_CALL,      /* | epoch | number | */
    BEAT_ANSWER,    /* the same */
};

enum {
    BODY_BYTES = 16,
    UNANSWERED_MAX = 32,
    FRAMES_PER_STEP = 4 * UNANSWERED_MAX,
    HELLO_US = 3000000,
    SILENCE_MAX_US = 1000000,
    FIRST_RETRY_US = 2000,
    LAST_RETRY_US = 250000,
    REMEMBERED_US = 60000000,
};

struct duty {
    uint64_t serial; /* tells it from an earlier one that is otherwise the same */
    enum { DUTY_REST, DUTY_LEAD, DUTY_FOLLOW, DUTY_STOP } kind;
    uint64_t epoch;
    struct node_address leader;
};

struct confirmation {
    uint64_t node_id;
    int64_t sent_us;
};

/* A follower's connection, on its leader. */
struct listening {
    struct link link;
    struct peer_link *peer;
    uint64_t node_id;        /* 0 until its hello */
    uint64_t sent, answered; /* the last numbers; the first is 1 */
    int64_t sent_us[UNANSWERED_MAX];
    int64_t due_us; /* of the next heartbeat, or before that of the hello */
};

struct heartbeat {
    struct dialer *dialer;
    uint64_t node_id;
    struct waker *waker;
    struct heir heir;
    pthread_t thread;
    struct bell bell;
    struct mailbox arrivals; /* of struct conduit */

    pthread_mutex_t lock; /* guards these three */
    struct duty ordered;
    struct buffer confirmations;
    int64_t answered_us;

    /* The rest is the thread's. */
    struct duty duty;
    struct event_base *base;
    struct event *alarm;
    struct chain followers;
    struct peer_link *upstream;
    int64_t upstream_due_us; /* to dial, or to give up on a silent leader */
    int64_t retry_us;
};

static int64_t now_us(void)
{
    return system_clock.boot_us(&system_clock);
}

static struct peer_link_options link_options(const struct heartbeat *heartbeat)
{
    return (struct peer_link_options){heartbeat->base, .frame_max_bytes = BODY_BYTES};
}

static void send_pair(struct peer_link *peer, enum beat_frame type, uint64_t first, uint64_t second)
{
    char body[BODY_BYTES];
    put_64(body, first);
    put_64(body + 8, second);
    peer_link_send(peer, type, (struct slice){body, sizeof body}, SLICE(""));
    peer_link_flush(peer);
}

static bool read_pair(struct peer_frame frame, enum beat_frame type, uint64_t *first,
                      uint64_t *second)
{
    if (frame.type != type || frame.body.size != BODY_BYTES)
        return false;
    *first = get_64(frame.body.data);
    *second = get_64(frame.body.data + 8);
    return true;
}

/* Leading. */

/* These two need the lock. */
static struct confirmation *find_confirmation(const struct heartbeat *heartbeat, uint64_t node_id)
{
    struct confirmation *all = buffer_begin(&heartbeat->confirmations);
    for (size_t i = 0; i < BUFFER_COUNT(&heartbeat->confirmations, struct confirmation); i++)
        if (all[i].node_id == node_id)
            return &all[i];
    return NULL;
}

/* A follower without etcd has a new id after each restart, so old entries are used again. */
static struct confirmation *unused_confirmation(struct heartbeat *heartbeat)
{
    struct confirmation *all = buffer_begin(&heartbeat->confirmations);
    for (size_t i = 0; i < BUFFER_COUNT(&heartbeat->confirmations, struct confirmation); i++)
        if (now_us() - all[i].sent_us > REMEMBERED_US)
            return &all[i];
    return BUFFER_PUSH(&heartbeat->confirmations, struct confirmation);
}

static void confirm(struct heartbeat *heartbeat, uint64_t node_id, int64_t sent_us)
{
    pthread_mutex_lock(&heartbeat->lock);
    if (heartbeat->ordered.serial == heartbeat->duty.serial) {
        struct confirmation *known = find_confirmation(heartbeat, node_id);
        if (known)
            known->sent_us = MAX_OF(known->sent_us, sent_us);
        else
            *unused_confirmation(heartbeat) = (struct confirmation){node_id, sent_us};
    }
    pthread_mutex_unlock(&heartbeat->lock);
}

static bool take_hello(const struct heartbeat *heartbeat, struct listening *follower,
                       struct peer_frame frame)
{
    uint64_t epoch;
    follower->due_us = 0;
    return read_pair(frame, BEAT_HELLO, &follower->node_id, &epoch) && follower->node_id &&
           (epoch == 0 || epoch == heartbeat->duty.epoch);
}

static bool take_answer(struct heartbeat *heartbeat, struct listening *follower,
                        struct peer_frame frame)
{
    uint64_t epoch, number;
    if (!read_pair(frame, BEAT_ANSWER, &epoch, &number) || epoch != heartbeat->duty.epoch ||
        number <= follower->answered || number > follower->sent)
        return false;
    confirm(heartbeat, follower->node_id, follower->sent_us[number % UNANSWERED_MAX]);
    if (follower->answered == 0)
        heartbeat->waker->wake(heartbeat->waker);
    follower->answered = number;
    return true;
}

/* Returns false if the connection is to be dropped. */
static bool serve_follower(struct heartbeat *heartbeat, struct listening *follower)
{
    for (struct peer_frame frame; peer_link_receive(follower->peer, &frame);)
        if (!(follower->node_id ? take_answer(heartbeat, follower, frame)
                                : take_hello(heartbeat, follower, frame)))
            return false;
    peer_link_flush(follower->peer);
    int64_t sending_us = now_us();
    if (sending_us >= follower->due_us) {
        /* One more would take the place of a time that may yet be credited. */
        if (!follower->node_id || follower->sent - follower->answered == UNANSWERED_MAX)
            return false;
        follower->sent_us[++follower->sent % UNANSWERED_MAX] = sending_us;
        follower->due_us = sending_us + HEARTBEAT_INTERVAL_US;
        send_pair(follower->peer, BEAT_CALL, heartbeat->duty.epoch, follower->sent);
    }
    return !peer_link_failure(follower->peer);
}

static void drop_follower(struct link *link)
{
    struct listening *follower = CONTAINER_OF(link, struct listening, link);
    link_remove(link);
    peer_link_free(follower->peer);
    free(follower);
}

/* These two return when they are next due. */
static int64_t lead(struct heartbeat *heartbeat)
{
    int64_t due_us = INT64_MAX;
    chain_each (link, &heartbeat->followers) {
        struct listening *follower = CONTAINER_OF(link, struct listening, link);
        if (serve_follower(heartbeat, follower))
            due_us = MIN_OF(due_us, follower->due_us);
        else
            drop_follower(link);
    }
    return due_us;
}

/* Following. */

/* The promise is on record before the answer leaves, and none is made once the duty has changed. */
static bool promise(struct heartbeat *heartbeat)
{
    pthread_mutex_lock(&heartbeat->lock);
    bool still_follows = heartbeat->ordered.serial == heartbeat->duty.serial;
    if (still_follows)
        heartbeat->answered_us = now_us();
    pthread_mutex_unlock(&heartbeat->lock);
    return still_follows;
}

/* Returns false if the connection is to be dropped. */
static bool serve_leader(struct heartbeat *heartbeat)
{
    struct peer_link *peer = heartbeat->upstream;
    if (peer_link_is_dialling(peer))
        return true;
    if (heartbeat->upstream_due_us == INT64_MAX)
        heartbeat->upstream_due_us = now_us() + SILENCE_MAX_US;
    struct peer_frame frame;
    for (int count = 0; peer_link_receive(peer, &frame); count++) {
        uint64_t epoch, number;
        if (count == FRAMES_PER_STEP || !read_pair(frame, BEAT_CALL, &epoch, &number) ||
            (heartbeat->duty.epoch && epoch != heartbeat->duty.epoch) || !promise(heartbeat))
            return false;
        send_pair(peer, BEAT_ANSWER, epoch, number);
        heartbeat->upstream_due_us = now_us() + SILENCE_MAX_US;
        heartbeat->retry_us = FIRST_RETRY_US;
    }
    peer_link_flush(peer);
    return !peer_link_failure(peer) && peer_link_unsent(peer) < KIB &&
           now_us() < heartbeat->upstream_due_us;
}

static void hang_up(struct heartbeat *heartbeat)
{
    peer_link_free(heartbeat->upstream);
    heartbeat->upstream = NULL;
}

static int64_t follow(struct heartbeat *heartbeat)
{
    if (heartbeat->upstream && !serve_leader(heartbeat)) {
        hang_up(heartbeat);
        heartbeat->upstream_due_us = now_us() + heartbeat->retry_us;
        heartbeat->retry_us = MIN_OF(2 * heartbeat->retry_us, (int64_t)LAST_RETRY_US);
    } else if (!heartbeat->upstream && now_us() >= heartbeat->upstream_due_us) {
        struct peer_link_options options = link_options(heartbeat);
        heartbeat->upstream =
            peer_link_dial(&options, heartbeat->dialer, &heartbeat->duty.leader, "heartbeat");
        send_pair(heartbeat->upstream, BEAT_HELLO, heartbeat->node_id, heartbeat->duty.epoch);
        heartbeat->upstream_due_us = INT64_MAX;
    }
    return heartbeat->upstream_due_us;
}

/* The thread. */

static void admit(struct heartbeat *heartbeat, struct conduit conduit)
{
    if (heartbeat->duty.kind != DUTY_LEAD)
        return conduit_close(&conduit);
    struct peer_link_options options = link_options(heartbeat);
    struct listening *follower = memory_alloc(sizeof *follower);
    *follower = (struct listening){.peer = peer_link_adopt(&options, conduit),
                                   .due_us = now_us() + HELLO_US};
    chain_append(&heartbeat->followers, &follower->link);
}

/* The sockets are taken first, so that none is judged by a duty older than itself. */
static void take_orders(struct heartbeat *heartbeat)
{
    struct buffer arrivals = mailbox_take(&heartbeat->arrivals);
    uint64_t old_serial = heartbeat->duty.serial;
    pthread_mutex_lock(&heartbeat->lock);
    heartbeat->duty = heartbeat->ordered;
    pthread_mutex_unlock(&heartbeat->lock);
    if (heartbeat->duty.serial != old_serial) {
        chain_each (link, &heartbeat->followers)
            drop_follower(link);
        hang_up(heartbeat);
        heartbeat->upstream_due_us = 0;
        heartbeat->retry_us = FIRST_RETRY_US;
    }
    const struct conduit *conduits = buffer_begin(&arrivals);
    for (size_t i = 0; i < BUFFER_COUNT(&arrivals, struct conduit); i++)
        admit(heartbeat, conduits[i]);
    buffer_close(&arrivals);
}

static void *run(void *context)
{
    struct heartbeat *heartbeat = context;
    for (take_orders(heartbeat); heartbeat->duty.kind != DUTY_STOP; take_orders(heartbeat)) {
        int64_t due_us = heartbeat->duty.kind == DUTY_FOLLOW ? follow(heartbeat) : lead(heartbeat);
        if (due_us < INT64_MAX) {
            int64_t wait_us = MAX_OF(due_us - now_us(), 0);
            event_add(heartbeat->alarm, &(struct timeval){wait_us / 1000000, wait_us % 1000000});
        }
        event_base_loop(heartbeat->base, EVLOOP_ONCE);
    }
    return NULL;
}

/* The step that follows is all that is wanted. */
static void on_wake(evutil_socket_t descriptor UNUSED, short events UNUSED, void *context UNUSED)
{
}

/* For other threads. */

static void inherit(struct heir *heir, struct conduit conduit)
{
    conduit_post(&CONTAINER_OF(heir, struct heartbeat, heir)->arrivals, conduit);
}

static void order(struct heartbeat *heartbeat, struct duty duty)
{
    pthread_mutex_lock(&heartbeat->lock);
    duty.serial = heartbeat->ordered.serial + 1;
    heartbeat->ordered = duty;
    buffer_clear(&heartbeat->confirmations);
    pthread_mutex_unlock(&heartbeat->lock);
    heartbeat->bell.waker.wake(&heartbeat->bell.waker);
}

void heartbeat_lead(struct heartbeat *heartbeat, uint64_t epoch)
{
    order(heartbeat, (struct duty){.kind = DUTY_LEAD, .epoch = epoch});
}

void heartbeat_follow(struct heartbeat *heartbeat, const struct node_address *leader,
                      uint64_t epoch)
{
    order(heartbeat, (struct duty){.kind = DUTY_FOLLOW, .epoch = epoch, .leader = *leader});
}

void heartbeat_rest(struct heartbeat *heartbeat)
{
    order(heartbeat, (struct duty){.kind = DUTY_REST});
}

int64_t heartbeat_confirmed_us(struct heartbeat *heartbeat, uint64_t node_id)
{
    pthread_mutex_lock(&heartbeat->lock);
    const struct confirmation *known = find_confirmation(heartbeat, node_id);
    int64_t sent_us = known ? known->sent_us : 0;
    pthread_mutex_unlock(&heartbeat->lock);
    return sent_us;
}

int64_t heartbeat_answered_us(struct heartbeat *heartbeat)
{
    pthread_mutex_lock(&heartbeat->lock);
    int64_t answered_us = heartbeat->answered_us;
    pthread_mutex_unlock(&heartbeat->lock);
    return answered_us;
}

struct heir *heartbeat_heir(struct heartbeat *heartbeat)
{
    return &heartbeat->heir;
}

static void heartbeat_free(struct heartbeat *heartbeat)
{
    bell_close(&heartbeat->bell);
    event_free(heartbeat->alarm);
    event_base_free(heartbeat->base);
    mailbox_close(&heartbeat->arrivals);
    buffer_close(&heartbeat->confirmations);
    pthread_mutex_destroy(&heartbeat->lock);
    free(heartbeat);
}

struct heartbeat *heartbeat_start(struct dialer *dialer, uint64_t node_id, struct waker *waker,
                                  struct error *error)
{
    struct event_base *base = loop_base_new(error);
    if (!base)
        return NULL;
    struct heartbeat *heartbeat = memory_alloc(sizeof *heartbeat);
    *heartbeat = (struct heartbeat){
        .dialer = dialer,
        .node_id = node_id,
        .waker = waker,
        .heir = {inherit},
        .base = base,
    };
    if (!bell_open(&heartbeat->bell, base, on_wake, NULL, error)) {
        event_base_free(base);
        free(heartbeat);
        return NULL;
    }
    heartbeat->alarm = evtimer_new(base, on_wake, NULL);
    mailbox_init(&heartbeat->arrivals, &heartbeat->bell.waker);
    pthread_mutex_init(&heartbeat->lock, NULL);
    chain_init(&heartbeat->followers);
    if (thread_start(&heartbeat->thread, "weir-heartbeat", run, heartbeat, error))
        return heartbeat;
    heartbeat_free(heartbeat);
    return NULL;
}

void heartbeat_stop(struct heartbeat *heartbeat)
{
    order(heartbeat, (struct duty){.kind = DUTY_STOP});
    pthread_join(heartbeat->thread, NULL);
    take_orders(heartbeat); /* closes the sockets that came last */
    heartbeat_free(heartbeat);
}
