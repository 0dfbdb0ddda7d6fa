/* All of etcd's keys under a prefix as of one revision, and transactions on them. Names are given
 * without the prefix. */
#pragma once

#include "broker/etcd/reply.h"

struct etcd_key {
    struct buffer name, value;
    int64_t revision; /* at which it last changed */
    int64_t lease;    /* 0 for none */
};

/* The most broken-up slot map fits twice in etcd's largest request, to be compared and replaced. */
enum { ETCD_NAME_MAX_BYTES = 128, ETCD_VALUE_MAX_BYTES = 512 * KIB };

struct etcd_keys {
    char prefix[ETCD_NAME_MAX_BYTES]; /* ends with '/' */
    struct buffer items;              /* of struct etcd_key, by name */
    int64_t cluster_id, revision;     /* 0 until they have been read */
};

void etcd_keys_close(struct etcd_keys *keys);

static inline size_t etcd_keys_count(const struct etcd_keys *keys)
{
    return BUFFER_COUNT(&keys->items, struct etcd_key);
}

static inline struct etcd_key *etcd_keys_at(const struct etcd_keys *keys, size_t index)
{
    return (struct etcd_key *)buffer_begin(&keys->items) + index;
}

/* NULL if there is none. */
const struct etcd_key *etcd_keys_find(const struct etcd_keys *keys, const char *name);

/* The `key` and `range_end` of a request for them all. */
json_t *etcd_keys_range(const struct etcd_keys *keys);

/* Replaces them with what a transaction has read. Returns false, changing nothing, if the reply
 * does not hold that. */
bool etcd_keys_load(struct etcd_keys *keys, const json_t *reply);

/* Applies the events of a watch's message, which are whole revisions, but for those that the keys
 * have already. Returns whether there were any. */
bool etcd_keys_apply(struct etcd_keys *keys, const json_t *events);

/* A request for kv/txn. Whether it succeeds or not, it ends by reading all the keys, so its reply
 * shows its outcome. With nothing added, it is a linearizable read. */
json_t *transaction_new(const struct etcd_keys *keys);

/* Makes it fail unless that key is still as `keys` has it, or still absent. The value is compared
 * too, since an etcd that has been wiped or restored uses its revisions again. */
void transaction_expect(json_t *transaction, const struct etcd_keys *keys, const char *name);

void transaction_put(json_t *transaction, const struct etcd_keys *keys, const char *name,
                     struct slice value, int64_t lease);
void transaction_delete(json_t *transaction, const struct etcd_keys *keys, const char *name);
