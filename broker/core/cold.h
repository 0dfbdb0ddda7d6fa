/* Brings in the blocks that a command will read, while other clients carry on.
 *
 * A handler makes these checks before its first change or reply, and returns if one is false: the
 * command has then been refused, or will be dispatched again once its blocks are in memory. Blocks
 * that have passed a check stay there until the command ends. */
#pragma once

#include "broker/core/call.h"
#include "store/blocks/sequence.h"

/* If not, there is nothing to survey. */
static inline bool call_may_read_disk(const struct call *call)
{
    return backlog_has_cold_blocks(&call->broker->keyspace.backlog);
}

/* An empty survey, with the limit on what one command may bring in. */
struct cold_blocks call_survey(const struct call *call);

/* Loads what was surveyed, and closes `cold`. */
bool call_load(struct call *call, struct cold_blocks *cold);

bool call_survey_and_load(struct call *call, struct sequence *sequence, uint64_t index,
                          uint64_t count);

/* For `count` elements from `index`; any past the end are ignored. */
static inline bool call_load_range(struct call *call, struct sequence *sequence, uint64_t index,
                                   uint64_t count)
{
    return LIKELY(!call_may_read_disk(call)) || call_survey_and_load(call, sequence, index, count);
}

/* Call before loading the range. If it carries on from what was lately read, starts loading what
 * lies beyond it. */
static inline void call_read_ahead(struct call *call, struct sequence *sequence, uint64_t index,
                                   uint64_t count, bool backward)
{
    uint64_t before = index - 1, after = index + count; /* either may be out of range */
    if (UNLIKELY(call_may_read_disk(call)) && call->client->load_waits == 0 &&
        !call->loaded_blocks && sequence_has_in_memory(sequence, backward ? after : before))
        sequence_read_ahead(sequence, backward ? before : after, backward);
}

/* For all of a value, of any type. */
bool call_load_value(struct call *call, const struct key *key);

/* Refuses a command that needs more memory than that limit. */
bool call_fits(struct call *call, size_t bytes);

/* For a command that works in steps, and `may_block`: postpones it as a wait for blocks does. What
 * it has changed is committed first. */
void call_yield(struct call *call, bool has_changed);

/* A postponed command's lookups are counted at its first attempt only. One that looks up more keys
 * after its last check calls this in between. */
static inline void call_end_loading(struct call *call)
{
    call->client->load_waits = 0;
    call->broker->keyspace.usage_frozen = call->client->no_touch;
}

/* Whether the client's next command would only have to wait again. */
static inline bool client_awaits_blocks(const struct client *client)
{
    return UNLIKELY(client->load_waits > 0) &&
           client->broker->keyspace.backlog.pages.loads_done < client->awaited_load;
}
