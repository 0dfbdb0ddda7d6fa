#include "cli/export_extras.h"

#include <inttypes.h>

#include "broker/delivery/leases.h"
#include "store/keyspace/expiry.h"
#include "store/keyspace/schedule_changes.h"
#include "store/types/dead_letter.h"
#include "store/types/stream.h"

/* Held entries pass through this stream. Redis, which cannot redrive them, leaves them there. */
#define HELD_STREAM "weir:held-entries"

struct writer {
    FILE *file;
    struct database *database, *selected;
    struct buffer words; /* of struct slice: the command under way */
    struct arena arena;
    struct extra_counts counts;
};

static void return_jobs(struct table_node *node, void *database)
{
    for (struct parcel lease; schedule_first(schedule_of(key_of(node)), PARCEL_LEASED, &lease);)
        lease_end(database, key_of(node), &lease, false);
}

uint64_t extras_return_leased_jobs(struct keyspace *keyspace)
{
    uint64_t count = keyspace_parcel_count(keyspace, PARCEL_LEASED);
    for (unsigned i = 0; i < keyspace->database_count; i++)
        table_each(&database_schedules(&keyspace->databases[i])->keys, return_jobs,
                   &keyspace->databases[i]);
    return count;
}

static void add(struct writer *writer, struct slice word)
{
    *BUFFER_PUSH(&writer->words, struct slice) = word;
}

static void add_number(struct writer *writer, uint64_t number)
{
    char text[sizeof "18446744073709551615"];
    snprintf(text, sizeof text, "%" PRIu64, number);
    add(writer, arena_copy(&writer->arena, slice_of(text)));
}

/* Unless it is 0. */
static void add_option(struct writer *writer, const char *name, uint64_t number)
{
    if (number) {
        add(writer, slice_of(name));
        add_number(writer, number);
    }
}

static void put_command(FILE *file, const struct buffer *words)
{
    size_t count = BUFFER_COUNT(words, struct slice);
    fprintf(file, "*%zu\r\n", count);
    for (const struct slice *word = buffer_begin(words); count > 0; word++, count--) {
        fprintf(file, "$%zu\r\n", word->size);
        fwrite(word->data, 1, word->size, file);
        fputs("\r\n", file);
    }
}

static void end_command(struct writer *writer)
{
    if (writer->file && writer->selected != writer->database)
        fprintf(writer->file, "SELECT %u\r\n", writer->database->index);
    if (writer->file)
        put_command(writer->file, &writer->words);
    writer->selected = writer->database;
    buffer_clear(&writer->words);
    arena_reset(&writer->arena);
}

static void write_messages(struct table_node *node, void *context)
{
    struct writer *writer = context;
    struct schedule *schedule = schedule_of(key_of(node));
    uint64_t count = schedule_state_rank(schedule, PARCEL_LEASED);
    struct parcel message;
    for (uint64_t rank = 0; rank < count && schedule_at(schedule, rank, &message); rank++) {
        add(writer, SLICE("WEIR.DELAY"));
        add(writer, SLICE("AT"));
        add_number(writer, (uint64_t)message.due);
        if (message.id.size > 0) {
            add(writer, SLICE("ID"));
            add(writer, message.id);
        }
        parcel_command(&message, key_name(key_of(node)), &writer->words);
        end_command(writer);
    }
    writer->counts.delayed += count;
}

static void write_policy(struct writer *writer, const struct key *key, const struct group *group)
{
    const struct policy_terms *terms = &group->policy->terms;
    add(writer, SLICE("WEIR.POLICY"));
    add(writer, key_name(key));
    add(writer, group->member.name);
    add_option(writer, "TIMEOUT", (uint64_t)terms->timeout_ms);
    add_option(writer, "BACKOFF", (uint64_t)terms->backoff_base_ms);
    if (terms->backoff_base_ms)
        add_number(writer, (uint64_t)terms->backoff_max_ms);
    add_option(writer, "MAXDELIVER", terms->max_deliveries);
    if (terms->max_deliveries) {
        add(writer, SLICE("DEADLETTER"));
        add(writer, terms->dead_letter_key);
    }
    end_command(writer);
    writer->counts.policies++;
}

static void write_held_entries(struct writer *writer, const struct key *key, struct group *group)
{
    struct bodies *bodies = &group->pending.bodies;
    struct dead_letter_origin origin = {key_name(key), group->member.name, STREAM_ID_ZERO};
    for (bool more = true; more && bodies_next_id(bodies, &origin.id);
         more = stream_id_increment(&origin.id)) {
        struct slice body = bodies_read(bodies, origin.id, &writer->arena);
        struct fields_reader letter =
            fields_open(dead_letter_pack(body, &origin, 0, &writer->arena));
        add(writer, SLICE("XADD"));
        add(writer, SLICE(HELD_STREAM));
        add(writer, SLICE("*"));
        for (uint64_t i = 0; i < letter.count; i++)
            add(writer, fields_next(&letter));
        end_command(writer);
        /* The RDB file has it as pending, without its fields. */
        struct stream_id_writer id = {0};
        add(writer, SLICE("XACK"));
        add(writer, origin.stream);
        add(writer, origin.group);
        add(writer, stream_id_write(&id, origin.id));
        end_command(writer);
        add(writer, SLICE("WEIR.REDRIVE"));
        add(writer, SLICE(HELD_STREAM));
        end_command(writer);
    }
    writer->counts.held_entries += bodies->count;
}

static void write_stream(struct table_node *node, void *context)
{
    struct writer *writer = context;
    const struct key *key = key_of(node);
    if (key->type != TYPE_STREAM || key_is_expired(writer->database->keyspace, key))
        return;
    struct stream *stream = key->value;
    struct btree_cursor cursor;
    for (struct group *group = roster_first(&stream->groups, &cursor); group;
         group = roster_next(&cursor)) {
        if (group->policy)
            write_policy(writer, key, group);
        write_held_entries(writer, key, group);
    }
    if (retention_is_set(stream->retention)) {
        add(writer, SLICE("WEIR.RETAIN"));
        add(writer, key_name(key));
        add_option(writer, "MAXAGE", stream->retention.max_age_ms);
        add_option(writer, "MAXBYTES", stream->retention.max_bytes);
        end_command(writer);
        writer->counts.retentions++;
    }
}

struct extra_counts extras_write(struct keyspace *keyspace, FILE *file)
{
    struct writer writer = {.file = file};
    for (unsigned i = 0; i < keyspace->database_count; i++) {
        writer.database = &keyspace->databases[i];
        table_each(&writer.database->keys, write_stream, &writer);
        table_each(&database_schedules(writer.database)->keys, write_messages, &writer);
    }
    buffer_close(&writer.words);
    arena_close(&writer.arena);
    return writer.counts;
}
