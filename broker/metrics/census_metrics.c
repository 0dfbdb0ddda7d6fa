/* Each fact is two metrics: one with a series for each name, and its total, "all_" and that name,
 * which is kept apart so that a sum over the first never counts anything twice. */
#include <stdio.h>

#include "broker/metrics/exposition.h"
#include "broker/metrics/metrics.h"

static const struct {
    const char *name, *label, *help;
} subjects[SUBJECT_COUNT] = {
    [SUBJECT_LIST] = {"queues", "queue", "Lists."},
    [SUBJECT_STREAM] = {"streams", "stream", "Streams."},
    [SUBJECT_GROUP] = {"groups", "stream", "Consumer groups."},
    [SUBJECT_SCHEDULE] = {"schedules", "name", "Names that have delayed messages or leases."},
};

static const struct {
    enum subject subject;
    const char *name, *help;
} facts[FACT_COUNT] = {
    [FACT_LIST_DEPTH] = {SUBJECT_LIST, "queue_depth", "Elements in the list."},
    [FACT_LIST_BYTES] = {SUBJECT_LIST, "queue_bytes", "The size of the list's elements."},
    [FACT_STREAM_LENGTH] = {SUBJECT_STREAM, "stream_length", "Entries in the stream."},
    [FACT_STREAM_BYTES] = {SUBJECT_STREAM, "stream_bytes", "The size of the stream's entries."},
    [FACT_GROUP_LAG] = {SUBJECT_GROUP, "group_lag", "Entries not yet delivered to the group."},
    [FACT_GROUP_PENDING] = {SUBJECT_GROUP, "group_pending",
                            "Entries delivered and not acknowledged."},
    [FACT_GROUP_OLDEST_PENDING_MS] = {SUBJECT_GROUP, "group_oldest_pending_seconds",
                                      "The longest that a consumer has held a pending entry."},
    [FACT_GROUP_CONSUMERS] = {SUBJECT_GROUP, "group_consumers", "Consumers in the group."},
    [FACT_GROUP_RELEASED] = {SUBJECT_GROUP, "group_retrying",
                             "Pending entries that wait to be delivered again."},
    [FACT_GROUP_DEAD_LETTERED] = {SUBJECT_GROUP, "group_dead_letters",
                                  "Entries that the group's policy has given up on."},
    [FACT_GROUP_OBSTRUCTED] = {SUBJECT_GROUP, "group_dead_letters_blocked",
                               "1 while the group's dead letters cannot be moved."},
    [FACT_SCHEDULE_DELAYED] = {SUBJECT_SCHEDULE, "delayed_messages", "Messages not yet due."},
    [FACT_SCHEDULE_LEASED] = {SUBJECT_SCHEDULE, "leased_jobs", "Jobs that are out on a lease."},
    [FACT_SCHEDULE_FAILED] = {SUBJECT_SCHEDULE, "failed_messages",
                              "Delayed messages that could not be delivered."},
};

struct series {
    const struct census_item *item;
    struct buffer labels;
};

/* Returns a buffer of struct series. */
static struct buffer choose_series(const struct snapshot *snapshot, enum subject subject,
                                   const struct client *reader)
{
    const struct buffer *largest = &snapshot->rankings[subject].largest;
    struct census_item **items = buffer_begin(largest);
    struct buffer chosen = {0};
    for (size_t i = 0; i < BUFFER_COUNT(largest, struct census_item *); i++) {
        if (!permissions_allow(reader->permissions, RIGHT_READ, items[i]->name))
            continue;
        struct series series = {items[i], {0}};
        buffer_printf(&series.labels, "db=\"%u\"", items[i]->database);
        exposition_label(&series.labels, subjects[subject].label, items[i]->name);
        if (subject == SUBJECT_GROUP)
            exposition_label(&series.labels, "group", items[i]->group);
        *BUFFER_PUSH(&chosen, struct series) = series;
    }
    return chosen;
}

static void write_value(struct buffer *out, const char *name, struct slice labels, enum fact fact,
                        uint64_t value)
{
    if (fact == FACT_GROUP_OLDEST_PENDING_MS)
        exposition_seconds(out, name, labels, value * 1000);
    else
        exposition_sample(out, name, labels, value);
}

static void write_fact(struct buffer *out, enum fact fact, uint64_t total,
                       const struct series *series, size_t count)
{
    char name[64], help[96];
    snprintf(name, sizeof name, "all_%s", facts[fact].name);
    snprintf(help, sizeof help, "weir_%s over all there are, named or not.", facts[fact].name);
    exposition_family(out, name, "gauge", help);
    write_value(out, name, SLICE(""), fact, total);

    exposition_family(out, facts[fact].name, "gauge", facts[fact].help);
    for (size_t i = 0; i < count; i++)
        write_value(out, facts[fact].name, buffer_slice(&series[i].labels), fact,
                    series[i].item->facts[fact]);
}

/* Returns how many it has named. */
static size_t write_subject(struct buffer *out, const struct snapshot *snapshot,
                            enum subject subject, const struct client *reader)
{
    struct buffer chosen = choose_series(snapshot, subject, reader);
    struct series *series = buffer_begin(&chosen);
    size_t count = BUFFER_COUNT(&chosen, struct series);
    exposition_gauge(out, subjects[subject].name, snapshot->rankings[subject].count,
                     subjects[subject].help);
    for (enum fact fact = 0; fact < FACT_COUNT; fact++)
        if (facts[fact].subject == subject)
            write_fact(out, fact, snapshot->totals[fact], series, count);
    for (size_t i = 0; i < count; i++)
        buffer_close(&series[i].labels);
    buffer_close(&chosen);
    return count;
}

void metrics_write_census(struct buffer *out, const struct snapshot *snapshot,
                          const struct client *reader)
{
    size_t named[SUBJECT_COUNT];
    for (enum subject subject = 0; subject < SUBJECT_COUNT; subject++)
        named[subject] = write_subject(out, snapshot, subject, reader);

    exposition_family(out, "names_omitted", "gauge", "How many have no series of their own.");
    for (enum subject subject = 0; subject < SUBJECT_COUNT; subject++)
        exposition_choice(out, "names_omitted", "kind", subjects[subject].name,
                          snapshot->rankings[subject].count - named[subject]);
    exposition_duration(out, "census_age_seconds", reader->broker->steady_us - snapshot->began_us,
                        "Time since the counting of lists, streams, groups and schedules began.");
}
