/* WEIR.POLICY. The work that a policy calls for is in delivery/policies.c. */
#include "broker/commands/commands.h"
#include "broker/commands/fields.h"
#include "broker/commands/stream_arguments.h"
#include "broker/commands/stream_redrive.h"
#include "store/keyspace/policy_changes.h"

enum { OPTIONS_AT = 3 };

static bool parse_backoff(struct call *call, size_t at, struct policy_terms *terms)
{
    return call_integer_in(call, at, 1, POLICY_MAX_MS, &terms->backoff_base_ms,
                           "ERR the base of BACKOFF must be from 1 to 2^40 milliseconds") &&
           call_integer_in(call, at + 1, terms->backoff_base_ms, POLICY_MAX_MS,
                           &terms->backoff_max_ms,
                           "ERR the maximum of BACKOFF must be from its base to 2^40 milliseconds");
}

/* Reads the option at `*at`, and leaves that on its last argument. */
static bool parse_option(struct call *call, size_t *at, struct policy_terms *terms)
{
    struct slice word = call->argv[*at];
    if (++*at == call->argc)
        return refuse(call, ERR_SYNTAX);
    if (slice_is(word, "timeout") && !terms->timeout_ms)
        return call_integer_in(call, *at, 1, POLICY_MAX_MS, &terms->timeout_ms,
                               "ERR TIMEOUT must be from 1 to 2^40 milliseconds");
    if (slice_is(word, "backoff") && !terms->backoff_base_ms && *at + 1 < call->argc)
        return parse_backoff(call, (*at)++, terms);
    if (slice_is(word, "deadletter") && !terms->dead_letter_key.data) {
        terms->dead_letter_key = call->argv[*at];
        return !slice_equal(call->argv[*at], call->argv[1]) ||
               refuse(call, "ERR a stream cannot be its own DEADLETTER key");
    }
    if (!slice_is(word, "maxdeliver") || terms->max_deliveries)
        return refuse(call, ERR_SYNTAX);
    int64_t most;
    if (!call_integer_in(call, *at, 1, INT32_MAX, &most,
                         "ERR MAXDELIVER must be from 1 to 2147483647"))
        return false;
    terms->max_deliveries = (uint32_t)most;
    return true;
}

static bool parse_terms(struct call *call, struct policy_terms *terms)
{
    for (size_t at = OPTIONS_AT; at < call->argc; at++)
        if (!parse_option(call, &at, terms))
            return false;
    if (!terms->max_deliveries != !terms->dead_letter_key.data)
        return refuse(call, "ERR MAXDELIVER and DEADLETTER must be given together");
    if (!terms->max_deliveries) {
        terms->dead_letter_key = SLICE("");
        return true;
    }
    struct key *target = call_lookup(call, terms->dead_letter_key);
    return !target || target->type == TYPE_STREAM ||
           refuse(call, "WRONGTYPE the DEADLETTER key holds something other than a stream");
}

/* Steps over options as parse_option does. */
static void find_policy_keys(const struct slice *argv, size_t argc, struct buffer *indexes)
{
    *BUFFER_PUSH(indexes, size_t) = 1;
    for (size_t at = OPTIONS_AT; at + 1 < argc; at += slice_is(argv[at], "backoff") ? 3 : 2)
        if (slice_is(argv[at], "deadletter"))
            *BUFFER_PUSH(indexes, size_t) = at + 1;
}

static void reply_setting(struct call *call, const char *name, int64_t value)
{
    reply_string(call, name);
    if (value)
        reply_integer(call, value);
    else
        reply_null(call);
}

static void reply_text(struct call *call, const char *name, struct slice text)
{
    reply_string(call, name);
    if (text.data)
        reply_bulk(call, text);
    else
        reply_null(call);
}

static void show(struct call *call)
{
    struct group_place place;
    if (!call_require_group(call, &place))
        return;
    const struct group *group = place.group;
    const struct policy *policy = group->policy;
    if (!policy)
        return reply_null(call);
    const struct policy_terms *terms = &policy->terms;
    const struct slice none = {0};
    reply_map(call, 9);
    reply_setting(call, "timeout", terms->timeout_ms);
    reply_setting(call, "backoff-base", terms->backoff_base_ms);
    reply_setting(call, "backoff-max", terms->backoff_max_ms);
    reply_setting(call, "maxdeliver", terms->max_deliveries);
    reply_text(call, "deadletter", terms->max_deliveries ? terms->dead_letter_key : none);
    reply_count_field(call, "waiting", group->pending.nobody.pending_count);
    reply_count_field(call, "held", group->pending.bodies.count);
    reply_count_field(call, "dead-lettered", policy->dead_lettered);
    reply_text(call, "deadletter-error", policy->obstacle ? slice_of(policy->obstacle) : none);
}

static void policy(struct call *call)
{
    struct policy_terms terms = {0};
    struct group_place place;
    bool turns_off = call->argc == OPTIONS_AT + 1 && slice_is(call->argv[OPTIONS_AT], "off");
    if ((!turns_off && !parse_terms(call, &terms)) || !call_require_group(call, &place))
        return;
    if (!turns_off)
        group_set_policy(&place, &terms);
    else if (place.group->policy)
        group_remove_policy(&place);
    reply_ok(call);
}

const struct command stream_policy_commands[] = {
    {"weir.policy", policy, -4, COMMAND_WRITE | COMMAND_FAST | COMMAND_DELETES, CATEGORY_STREAM,
     .syntax = "key group [OFF | [TIMEOUT ms] [BACKOFF base-ms max-ms] [MAXDELIVER count "
               "DEADLETTER key]]",
     .summary = "Has a group retry the entries that fail, and at last make dead letters of them.",
     .find_keys = find_policy_keys},
    {"weir.policy_ro", show, 3, COMMAND_READONLY | COMMAND_FAST, CATEGORY_STREAM,
     KEYS_BETWEEN(1, 1), .syntax = "key group",
     .summary = "Shows a group's policy, as WEIR.POLICY does without options."},
    {"weir.redrive", command_redrive, -2, COMMAND_WRITE | COMMAND_GROWS, CATEGORY_STREAM,
     KEYS_BETWEEN(1, 1), .syntax = "deadletter-key [COUNT count]",
     .summary = "Hands dead letters back to the groups that they failed in."},
    {0},
};
