#include "broker/etcd/mirror.h"

#include "store/base/clock.h"

enum { CHECK_EVERY_US = 250000, RELOAD_PAUSE_US = 100000, TIMEOUT_MS = 2000 };

static void stop_watching(struct mirror *mirror)
{
    if (mirror->watch)
        exchange_cancel(mirror->watch);
    mirror->watch = NULL;
}

static void confirm(struct mirror *mirror)
{
    mirror->confirmed_us = system_clock.steady_us(&system_clock);
    *mirror->failure.message = '\0';
}

static bool is_other_cluster(const struct mirror *mirror, const json_t *header)
{
    return etcd_integer(header, "cluster_id") != mirror->keys.cluster_id;
}

/* A linearizable reply is never older than what was known when it was asked for. */
static bool has_gone_back(const struct mirror_request *request, const json_t *header)
{
    return request->known_revision && (is_other_cluster(request->mirror, header) ||
                                       etcd_integer(header, "revision") < request->known_revision);
}

static bool take_keys(const struct mirror_request *request, const json_t *body, struct error *error)
{
    struct mirror *mirror = request->mirror;
    const json_t *header = json_object_get(body, "header");
    bool is_rewound = has_gone_back(request, header);
    if (request->rewinds != mirror->rewinds)
        return error_set(error, "it has been replaced meanwhile");
    if (is_rewound || etcd_integer(header, "revision") >= mirror->keys.revision) {
        if (!etcd_keys_load(&mirror->keys, body))
            return error_set(error, "its answer lacks the keys that were asked for");
        mirror->changes++;
    }
    if (is_rewound) {
        mirror->rewinds++;
        stop_watching(mirror);
    }
    confirm(mirror);
    return true;
}

static void take_outcome(void *context, const struct etcd_reply *given)
{
    struct mirror_request *request = context;
    struct etcd_reply reply = *given;
    request->call = NULL;
    if (reply.body && !take_keys(request, reply.body, &reply.error))
        reply.body = NULL;
    request->done(request->context, &reply);
    request->mirror->on_news(request->mirror);
}

static void ask(struct mirror *mirror, struct mirror_request *request, const char *path,
                json_t *body, etcd_done *done)
{
    request->mirror = mirror;
    request->known_revision = mirror->keys.revision;
    request->rewinds = mirror->rewinds;
    request->call = etcd_call(mirror->etcd, path, body, TIMEOUT_MS, done, request);
}

void mirror_transact(struct mirror *mirror, struct mirror_request *request, json_t *transaction)
{
    ask(mirror, request, "kv/txn", transaction, take_outcome);
}

/* Compaction, a lost leader and a stale token all end or cancel a watch. */
static void take_events(void *context, const struct etcd_reply *reply)
{
    struct mirror *mirror = context;
    if (!reply->body)
        mirror->watch = NULL;
    else if (json_is_true(json_object_get(reply->body, "canceled")) ||
             is_other_cluster(mirror, json_object_get(reply->body, "header")))
        stop_watching(mirror);
    else
        mirror->changes += etcd_keys_apply(&mirror->keys, json_object_get(reply->body, "events"));
    mirror->on_news(mirror);
}

static void start_watching(void *context, const struct etcd_reply *reply)
{
    struct mirror *mirror = context;
    if (!reply->body) {
        mirror->failure = reply->error;
        return;
    }
    json_t *range = etcd_keys_range(&mirror->keys);
    json_object_set_new(range, "start_revision", etcd_from_integer(mirror->keys.revision + 1));
    mirror->watched = etcd_member(mirror->etcd);
    mirror->watch = etcd_stream(mirror->etcd, "watch", json_pack("{so}", "create_request", range),
                                take_events, mirror);
}

/* The check lists the keys that have changed, and counts them all, which shows a deletion. */
static bool is_current(const struct mirror *mirror, const json_t *body)
{
    const json_t *header = json_object_get(body, "header"), *changed = json_object_get(body, "kvs");
    if (mirror->read.rewinds != mirror->rewinds || has_gone_back(&mirror->read, header))
        return false;
    if (etcd_integer(header, "revision") < mirror->keys.revision)
        return true;
    for (size_t i = 0; i < json_array_size(changed); i++)
        if (etcd_integer(json_array_get(changed, i), "mod_revision") > mirror->keys.revision)
            return false;
    return (size_t)etcd_integer(body, "count") == etcd_keys_count(&mirror->keys);
}

static void take_check(void *context, const struct etcd_reply *reply)
{
    struct mirror *mirror = ((struct mirror_request *)context)->mirror;
    mirror->read.call = NULL;
    if (!reply->body)
        mirror->failure = reply->error;
    if (reply->body && mirror->watch && mirror->watched == etcd_member(mirror->etcd) &&
        is_current(mirror, reply->body))
        confirm(mirror);
    else
        stop_watching(mirror);
    mirror->on_news(mirror);
}

void mirror_step(struct mirror *mirror, int64_t now_us)
{
    if (mirror->read.call)
        return;
    if (!mirror->watch && now_us - mirror->reloaded_us >= RELOAD_PAUSE_US) {
        mirror->asked_us = mirror->reloaded_us = now_us;
        mirror->read = (struct mirror_request){.done = start_watching, .context = mirror};
        mirror_transact(mirror, &mirror->read, transaction_new(&mirror->keys));
    } else if (mirror->watch && now_us - mirror->asked_us >= CHECK_EVERY_US) {
        mirror->asked_us = now_us;
        json_t *range = etcd_keys_range(&mirror->keys);
        json_object_set_new(range, "keys_only", json_true());
        json_object_set_new(range, "min_mod_revision",
                            etcd_from_integer(mirror->keys.revision + 1));
        ask(mirror, &mirror->read, "kv/range", range, take_check);
    }
}

void mirror_close(struct mirror *mirror)
{
    etcd_cancel(mirror->read.call);
    stop_watching(mirror);
    etcd_keys_close(&mirror->keys);
}
