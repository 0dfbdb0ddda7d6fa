#include "broker/core/slowlog.h"

#include "broker/core/call.h"
#include "broker/core/secrets.h"
#include "store/base/varint.h"

/* With `left_out`, says so as Redis does. */
static void add_word(struct buffer *words, struct slice word, size_t left_out, const char *unit)
{
    char note[64];
    size_t note_size =
        left_out ? (size_t)snprintf(note, sizeof note, "... (%zu more %s)", left_out, unit) : 0;
    char *out = buffer_reserve(words, VARINT_MAX_BYTES + word.size + note_size);
    out = slice_write(varint_write(out, word.size + note_size), word);
    buffer_commit(words, slice_write(out, (struct slice){note, note_size}));
}

static void add_arguments(struct slow_entry *entry, const struct call *call)
{
    const struct monitoring_config *config = &call->broker->config->monitoring;
    entry->argc = MIN_OF(call->argc, (size_t)config->slowlog_max_arguments);
    size_t kept = entry->argc - (entry->argc < call->argc);
    for (size_t i = 0; i < kept; i++) {
        bool is_secret = argument_is_secret(call->argv, call->argc, i);
        struct slice word = is_secret ? SLICE(REDACTED) : call->argv[i];
        size_t size = MIN_OF(word.size, (size_t)config->slowlog_max_argument_bytes);
        add_word(&entry->words, (struct slice){word.data, size}, word.size - size, "bytes");
    }
    if (kept < call->argc)
        add_word(&entry->words, SLICE(""), call->argc - kept, "arguments");
}

void slowlog_add(const struct call *call, int64_t took_us)
{
    struct broker *broker = call->broker;
    struct slowlog *slowlog = &broker->slowlog;
    const struct client *client = client_principal(call->client);
    struct slow_entry entry = {slowlog->next_id++, call->now_ms / 1000, .took_us = took_us};
    add_arguments(&entry, call);
    add_word(&entry.words, slice_of(client_origin(client)), 0, "");
    add_word(&entry.words, slice_of(client->name ? client->name : ""), 0, "");
    *BUFFER_PUSH(&slowlog->entries, struct slow_entry) = entry;
    slowlog_trim(slowlog, (size_t)broker->config->monitoring.slowlog_max_entries);

    struct broker_stats *stats = &broker->stats;
    stats->slow_commands++;
    stats->slow_total_us += (uint64_t)took_us;
    stats->slow_longest_us = MAX_OF(stats->slow_longest_us, (uint64_t)took_us);
}

void slowlog_trim(struct slowlog *slowlog, size_t most)
{
    while (slowlog_length(slowlog) > most) {
        struct slow_entry *oldest = buffer_begin(&slowlog->entries);
        buffer_close(&oldest->words);
        buffer_consume(&slowlog->entries, sizeof *oldest);
    }
}
