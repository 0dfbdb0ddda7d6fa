/* Decides, from what etcd shows, what part a node has in its shard. It does no I/O. */
#pragma once

#include "broker/etcd/registry.h"
#include "broker/replication/identity.h"

struct candidate {
    struct identity identity;
    const char *shard;
    uint64_t run;
    bool has_data;
    size_t min_in_sync;
    uint64_t leading_epoch;  /* 0 unless it leads now */
    uint64_t last_led_epoch; /* by this process, of this shard */
    bool is_proven;          /* as in its record */
};

enum part {
    PART_NONE,
    PART_FOUNDER,  /* it should propose a new shard */
    PART_CLAIMANT, /* it should propose itself, once it may */
    PART_FOLLOWER,
    PART_LEADER,
};

struct verdict {
    enum part part;
    struct identity identity;         /* to be saved before it is acted on */
    const struct shard_view *shard;   /* NULL if etcd has none */
    const struct node_record *leader; /* for a follower */
    const char *trouble;              /* what an operator has to mend, or NULL */
};

struct verdict election_judge(const struct candidate *candidate, const struct cluster_view *view);

bool election_has_newer_log(const struct node_record *one, const struct node_record *other);

/* For a founder or a claimant, whose own record is `self`. */
struct proposal election_proposal(const struct candidate *candidate, const struct verdict *verdict,
                                  const struct cluster_view *view, const struct node_record *self);
