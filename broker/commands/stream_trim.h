/* Trimming, for XTRIM and XADD. As in call.h, a function that returns false has replied with an
 * error, or has postponed the command. */
#pragma once

#include "broker/commands/stream_references.h"

enum trim_strategy { TRIM_NONE, TRIM_MAXLEN, TRIM_MINID };

struct trim {
    enum trim_strategy strategy;
    enum references references;
    bool approximate;
    bool limit_given;
    int64_t limit; /* 0 for none */
    int64_t max_length;
    struct stream_id min_id;
};

/* Reads trimming options from `*at` on, and leaves it on the first argument that is none. */
bool parse_trim_options(struct call *call, size_t *at, struct trim *trim);
bool check_trim(struct call *call, const struct trim *trim, bool needs_strategy);

/* An entry that is about to be added. */
struct newcomer {
    struct stream_id id;
    size_t size;
};

/* All zeroes removes nothing. */
struct trim_plan {
    enum references references;
    uint64_t count;        /* from the start */
    struct stream_id last; /* with DELREF: of those, as far as they are in the stream yet */
    bool reaches_newcomer; /* with ACKED or DELREF */
    struct buffer runs;    /* with ACKED: of struct entry_run */
};

/* Decides what goes, and loads the blocks for it. `key` is NULL if the newcomer will create it. */
bool plan_trim(struct call *call, const struct key *key, const struct trim *trim,
               const struct newcomer *newcomer, struct trim_plan *plan);

/* Call once the newcomer is in. Closes the plan, and returns how many entries went. */
uint64_t apply_trim(struct call *call, struct key *key, struct trim_plan *plan);
