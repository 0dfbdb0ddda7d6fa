#include "broker/etcd/registry.h"

#include <assert.h>
#include <stdlib.h>

#include "broker/etcd/agent.h"
#include "broker/net/bell.h"
#include "broker/net/loop.h"
#include "store/base/memory.h"
#include "store/base/thread.h"

/* From the keyspace thread. */
struct orders {
    bool has_record, has_proposal, stops;
    struct node_record record;
    struct proposal proposal;
    struct proposal_basis basis;
};

/* Each thread leaves only its latest word for the other. */
struct registrar {
    struct registry shown; /* the keyspace thread's */
    char shard[SHARD_NAME_MAX_BYTES];
    uint64_t proposals_made;

    pthread_mutex_t lock;
    struct orders orders;
    struct registry news;
    bool has_new_view;
    uint64_t proposals_decided;
    atomic_bool has_news;
    struct waker *waker;
    struct bell bell;

    pthread_t thread;
    struct event_base *base; /* from here on, that thread's */
    struct agent agent;
    uint64_t proposals_taken, told_view_changes;
};

static struct registrar *registrar_of(struct registry *registry)
{
    return CONTAINER_OF(registry, struct registrar, shown);
}

/* On the registry's thread. */

static void copy_view(struct cluster_view *to, const struct cluster_view *from)
{
    cluster_view_close(to);
    buffer_append(&to->shards, buffer_slice(&from->shards));
    buffer_append(&to->nodes, buffer_slice(&from->nodes));
    to->slot_map = from->slot_map ? slot_map_copy(from->slot_map) : NULL;
}

/* An outcome is told together with the view that shows it. */
static void tell(struct agent *agent)
{
    struct registrar *registrar = CONTAINER_OF(agent, struct registrar, agent);
    struct registry *news = &registrar->news;
    uint64_t decided = registrar->proposals_taken - (agent->phase != PROPOSAL_NONE);
    bool has_new_view = registrar->told_view_changes != agent->view_changes;
    if (!has_new_view && decided == registrar->proposals_decided &&
        news->is_connected == agent->is_connected && strcmp(news->trouble, agent->trouble) == 0)
        return;
    registrar->told_view_changes = agent->view_changes;
    pthread_mutex_lock(&registrar->lock);
    if (has_new_view)
        copy_view(&news->view, &agent->view);
    registrar->has_new_view |= has_new_view;
    registrar->proposals_decided = decided;
    news->is_connected = agent->is_connected;
    news->is_registered = agent->is_registered;
    memcpy(news->trouble, agent->trouble, sizeof news->trouble);
    registrar->has_news = true;
    pthread_mutex_unlock(&registrar->lock);
    registrar->waker->wake(registrar->waker);
}

static void take_orders(evutil_socket_t descriptor UNUSED, short events UNUSED, void *context)
{
    struct registrar *registrar = context;
    pthread_mutex_lock(&registrar->lock);
    struct orders orders = registrar->orders;
    registrar->orders = (struct orders){0};
    pthread_mutex_unlock(&registrar->lock);
    if (orders.has_record)
        agent_describe(&registrar->agent, &orders.record);
    if (orders.has_proposal) {
        registrar->proposals_taken++;
        agent_propose(&registrar->agent, &orders.proposal, orders.basis);
    }
    if (orders.stops)
        agent_stop(&registrar->agent);
    agent_step(&registrar->agent);
}

static void *run(void *context)
{
    struct registrar *registrar = context;
    agent_step(&registrar->agent);
    event_base_dispatch(registrar->base);
    return NULL;
}

/* On the keyspace thread. */

static void registrar_free(struct registrar *registrar)
{
    agent_close(&registrar->agent);
    if (registrar->bell.event)
        bell_close(&registrar->bell);
    if (registrar->base)
        event_base_free(registrar->base);
    cluster_view_close(&registrar->news.view);
    cluster_view_close(&registrar->shown.view);
    pthread_mutex_destroy(&registrar->lock);
    free(registrar);
}

static bool start(struct registrar *registrar, const struct config *config, struct error *error)
{
    registrar->base = loop_base_new(error);
    return registrar->base &&
           bell_open(&registrar->bell, registrar->base, take_orders, registrar, error) &&
           agent_open(&registrar->agent, registrar->base, config, error) &&
           thread_start(&registrar->thread, "weir-etcd", run, registrar, error);
}

struct registry *registry_start(const struct config *config, const struct node_record *self,
                                struct logger *logger, struct waker *waker, struct error *error)
{
    struct registrar *registrar = memory_zeroed(sizeof *registrar);
    pthread_mutex_init(&registrar->lock, NULL);
    registrar->waker = waker;
    memcpy(registrar->shard, self->shard, sizeof registrar->shard);
    registrar->agent = (struct agent){logger, tell, .self = *self};
    if (start(registrar, config, error))
        return &registrar->shown;
    registrar_free(registrar);
    return NULL;
}

static struct orders *begin_orders(struct registrar *registrar)
{
    pthread_mutex_lock(&registrar->lock);
    return &registrar->orders;
}

static void send_orders(struct registrar *registrar)
{
    pthread_mutex_unlock(&registrar->lock);
    registrar->bell.waker.wake(&registrar->bell.waker);
}

void registry_stop(struct registry *registry)
{
    struct registrar *registrar = registrar_of(registry);
    begin_orders(registrar)->stops = true;
    send_orders(registrar);
    pthread_join(registrar->thread, NULL);
    registrar_free(registrar);
}

bool registry_collect(struct registry *registry)
{
    struct registrar *registrar = registrar_of(registry);
    struct registry *news = &registrar->news;
    if (!registrar->has_news)
        return false;
    pthread_mutex_lock(&registrar->lock);
    if (registrar->has_new_view) {
        cluster_view_close(&registry->view);
        registry->view = news->view;
        news->view = (struct cluster_view){0};
    }
    registry->is_connected = news->is_connected;
    registry->is_registered = news->is_registered;
    registry->is_proposing = registrar->proposals_decided != registrar->proposals_made;
    memcpy(registry->trouble, news->trouble, sizeof registry->trouble);
    registrar->has_new_view = false;
    registrar->has_news = false;
    pthread_mutex_unlock(&registrar->lock);
    return true;
}

void registry_describe(struct registry *registry, const struct node_record *self)
{
    struct orders *orders = begin_orders(registrar_of(registry));
    orders->has_record = true;
    orders->record = *self;
    send_orders(registrar_of(registry));
}

void registry_propose(struct registry *registry, const struct proposal *proposal)
{
    struct registrar *registrar = registrar_of(registry);
    assert(!registry->is_proposing);
    const struct shard_view *shard = cluster_view_shard(&registry->view, registrar->shard);
    const struct shard_view *owner = cluster_view_shard(&registry->view, proposal->transfer.owner);
    registry->is_proposing = true;
    registrar->proposals_made++;
    struct orders *orders = begin_orders(registrar);
    orders->has_proposal = true;
    orders->proposal = *proposal;
    orders->basis = (struct proposal_basis){shard ? shard->digest : 0, owner ? owner->digest : 0};
    send_orders(registrar);
}
