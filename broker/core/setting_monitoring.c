#include "broker/core/setting.h"
#include "store/base/number.h"

static bool parse_percentiles(UNUSED const struct setting *setting, struct config *config,
                              struct slice text, struct error *error)
{
    struct percentiles parsed = {0};
    while (text.size > 0) {
        const char *space = memchr(text.data, ' ', text.size);
        struct slice word = {text.data, space ? (size_t)(space - text.data) : text.size};
        text = slice_skip(text, word.size + (space != NULL));
        if (word.size == 0)
            continue;
        double value;
        if (!number_parse_double(word, &value) || value < 0 || value > 100)
            return error_set(error, "each percentile must be a number from 0 to 100");
        if (parsed.count == PERCENTILES_MAX)
            return error_set(error, "there may be at most %d percentiles", PERCENTILES_MAX);
        parsed.items[parsed.count++] = value;
    }
    config->monitoring.latency_percentiles = parsed;
    return true;
}

static void format_percentiles(UNUSED const struct setting *setting, const struct config *config,
                               struct buffer *out)
{
    const struct percentiles *percentiles = &config->monitoring.latency_percentiles;
    for (size_t i = 0; i < percentiles->count; i++)
        buffer_printf(out, "%s%.15g", i ? " " : "", percentiles->items[i]);
}

static const struct setting_type setting_percentiles = {
    .parse = parse_percentiles, .format = format_percentiles, .many_words = true};

static const struct setting rows[] = {
    {"slowlog-log-slower-than", &setting_integer, "10000",
     "Microseconds from which a command enters SLOWLOG; 0 for every command, -1 for none.",
     FIELD(monitoring.slowlog_threshold_us), CHANGEABLE, .min = -1, .max = INT64_MAX,
     .alias = "commandlog-execution-slower-than"},
    {"slowlog-max-len", &setting_integer, "128", "Entries that SLOWLOG keeps.",
     FIELD(monitoring.slowlog_max_entries), CHANGEABLE, .max = INT64_MAX,
     .alias = "commandlog-slow-execution-max-len"},
    {"slowlog-entry-max-argc", &setting_integer, "32", "Arguments that a SLOWLOG entry keeps.",
     FIELD(monitoring.slowlog_max_arguments), CHANGEABLE, .min = 2, .max = INT32_MAX},
    {"slowlog-entry-max-string-len", &setting_bytes, "128",
     "Bytes of each argument that a SLOWLOG entry keeps.",
     FIELD(monitoring.slowlog_max_argument_bytes), CHANGEABLE, .min = 1, .max = INT32_MAX},
    {"latency-monitor-threshold", &setting_integer, "0",
     "Milliseconds from which LATENCY records an event; 0 turns that off.",
     FIELD(monitoring.latency_threshold_ms), CHANGEABLE, .max = INT64_MAX},
    {"latency-tracking", &setting_boolean, "yes",
     "Whether each command's times are kept, for LATENCY HISTOGRAM and INFO latencystats.",
     FIELD(monitoring.latency_tracking), CHANGEABLE},
    {"latency-tracking-info-percentiles", &setting_percentiles, "50 99 99.9",
     "The percentiles that INFO latencystats reports.", CHANGEABLE},
    {"metrics-max-names", &setting_integer, "100",
     "How many lists, streams, groups and schedules /metrics names, of each kind, largest first.",
     FIELD(monitoring.metrics_max_names), CHANGEABLE, .max = 1000},
};

const struct setting_list monitoring_settings = {rows, COUNT_OF(rows)};
