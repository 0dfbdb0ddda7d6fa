#include "broker/replication/mesh_interest.h"

#include <stdlib.h>

#include "store/ds/glob.h"
#include "store/ds/glob_index.h"

enum { SWEPT_PER_STEP = 2000 };

struct remote_topic {
    struct link link;
    enum topic_kind kind;
    struct glob_entry *glob; /* for a pattern */
    struct table_node node;
};

void interest_init(struct interest *interest)
{
    *interest = (struct interest){.patterns = glob_index_new()};
    chain_init(&interest->current);
    chain_init(&interest->doubted);
}

void interest_close(struct interest *interest)
{
    interest_doubt(interest);
    while (interest_sweep(interest))
        continue;
    glob_index_free(interest->patterns);
}

static void forget(struct interest *interest, struct remote_topic *topic)
{
    if (topic->glob)
        glob_index_remove(interest->patterns, topic->glob);
    table_remove(&interest->topics[topic->kind], &topic->node);
    free(topic);
}

static struct remote_topic *add(struct interest *interest, enum topic_kind kind, struct slice name)
{
    struct remote_topic *topic = TABLE_ENTRY_NEW(struct remote_topic, node, name);
    topic->kind = kind;
    table_add(&interest->topics[kind], &topic->node);
    if (kind == TOPIC_PATTERN)
        topic->glob = glob_index_add(interest->patterns, table_key(&topic->node), topic);
    return topic;
}

bool interest_set(struct interest *interest, enum topic_kind kind, struct slice name,
                  bool is_wanted)
{
    size_t most_bytes = kind == TOPIC_PATTERN ? GLOB_MAX_BYTES : CHANNEL_MAX_BYTES;
    if (kind > TOPIC_EVERYTHING || name.size > most_bytes)
        return false;
    struct table_node *node = table_find(&interest->topics[kind], name);
    struct remote_topic *topic = node ? CONTAINER_OF(node, struct remote_topic, node) : NULL;
    if (topic)
        link_remove(&topic->link);
    if (is_wanted)
        chain_append(&interest->current, &(topic ? topic : add(interest, kind, name))->link);
    else if (topic)
        forget(interest, topic);
    return true;
}

bool interest_covers(struct interest *interest, const struct message *message)
{
    if (interest->topics[TOPIC_EVERYTHING].count > 0 ||
        table_find(&interest->topics[message->kind], message->channel))
        return true;
    if (message->kind == TOPIC_SHARD || interest->topics[TOPIC_PATTERN].count == 0)
        return false;
    struct glob_values found;
    return !glob_index_match(interest->patterns, message->channel, MATCH_MAX_STEPS, &found) ||
           found.count > 0;
}

void interest_doubt(struct interest *interest)
{
    chain_splice(&interest->doubted, &interest->current);
}

bool interest_sweep(struct interest *interest)
{
    struct link *link;
    for (int count = 0; count < SWEPT_PER_STEP && (link = chain_shift(&interest->doubted)); count++)
        forget(interest, CONTAINER_OF(link, struct remote_topic, link));
    return !chain_is_empty(&interest->doubted);
}
