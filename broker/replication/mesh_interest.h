/* The topics that another node has subscribers for. */
#pragma once

#include "broker/pubsub/pubsub.h"

/* A kind of topic, with an empty name, that all messages match. */
#define TOPIC_EVERYTHING TOPIC_KINDS

struct interest {
    struct table topics[TOPIC_EVERYTHING + 1];
    struct glob_index *patterns;
    struct chain current, doubted;
};

void interest_init(struct interest *interest);
void interest_close(struct interest *interest);

/* Returns false if there can be no such topic. */
bool interest_set(struct interest *interest, enum topic_kind kind, struct slice name,
                  bool is_wanted);

/* In doubt, it does. */
bool interest_covers(struct interest *interest, const struct message *message);

/* Marks all topics, until each is set again. They count for as long as they are not swept. */
void interest_doubt(struct interest *interest);

/* Forgets some of the marked ones. Returns whether any are left. */
bool interest_sweep(struct interest *interest);
