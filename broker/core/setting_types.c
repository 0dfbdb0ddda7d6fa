/* How each type of setting is read and written. The errors are those of Redis's CONFIG SET. */
#include <inttypes.h>
#include <stdlib.h>

#include "broker/core/setting.h"
#include "broker/resp/words.h"
#include "store/base/machine.h"
#include "store/base/memory.h"
#include "store/base/number.h"

#define FIELD_OF(type) ((type *)((char *)config + setting->offset))

static size_t count_words(struct slice text)
{
    size_t count = 0;
    while (words_take(&text).size)
        count++;
    return count;
}

static void append_word(struct buffer *out, size_t index, struct slice word)
{
    buffer_append(out, index ? SLICE(" ") : SLICE(""));
    buffer_append(out, word);
}

static void replace_text(char **field, struct slice text)
{
    char *copy = memory_text(text);
    free(*field);
    *field = copy;
}

/* Numbers. */

static bool store_in_bounds(const struct setting *setting, struct config *config, int64_t value,
                            struct error *error)
{
    if (value < setting->min || value > setting->max)
        return error_set(error, "argument must be between %" PRId64 " and %" PRId64 " inclusive",
                         setting->min, setting->max);
    *FIELD_OF(int64_t) = value;
    return true;
}

static bool parse_integer(const struct setting *setting, struct config *config, struct slice text,
                          struct error *error)
{
    int64_t value;
    if (!number_parse(text, &value))
        return error_set(error, "argument couldn't be parsed into an integer");
    return store_in_bounds(setting, config, value, error);
}

static bool parse_bytes(const struct setting *setting, struct config *config, struct slice text,
                        struct error *error)
{
    int64_t value;
    if (!number_parse_bytes(text, &value))
        return error_set(error, "argument must be a memory value");
    return store_in_bounds(setting, config, value, error);
}

static void format_integer(const struct setting *setting, const struct config *config,
                           struct buffer *out)
{
    buffer_printf(out, "%" PRId64, *FIELD_OF(int64_t));
}

const struct setting_type setting_integer = {.parse = parse_integer, .format = format_integer};
const struct setting_type setting_bytes = {.parse = parse_bytes, .format = format_integer};

/* The other cores are for the log, the gateway and the kernel's own network work. */
static bool parse_threads(const struct setting *setting, struct config *config, struct slice text,
                          struct error *error)
{
    enum { AUTO_MAX = 8 };
    int64_t count;
    if (slice_is(text, "auto"))
        count = MIN_OF(MAX_OF(machine_core_count() / 2, 1), AUTO_MAX);
    else if (!number_parse(text, &count))
        return error_set(error, "argument must be 'auto' or an integer");
    return store_in_bounds(setting, config, count, error);
}

const struct setting_type setting_threads = {.parse = parse_threads, .format = format_integer};

static bool parse_octal(const struct setting *setting, struct config *config, struct slice text,
                        struct error *error)
{
    int64_t value = 0;
    bool valid = text.size > 0;
    for (size_t i = 0; valid && i < text.size; i++) {
        value = value * 8 + (text.data[i] - '0');
        valid = text.data[i] >= '0' && text.data[i] <= '7' && value <= setting->max;
    }
    if (!valid)
        return error_set(error, "argument must be an octal number up to %" PRIo64, setting->max);
    *FIELD_OF(int64_t) = value;
    return true;
}

static void format_octal(const struct setting *setting, const struct config *config,
                         struct buffer *out)
{
    buffer_printf(out, "%" PRIo64, *FIELD_OF(int64_t));
}

const struct setting_type setting_octal = {.parse = parse_octal, .format = format_octal};

static bool read_share(struct slice text, int64_t *limit_bytes, int64_t *limit_percent,
                       struct error *error)
{
    int64_t bytes = 0;
    uint64_t percent = 0;
    bool is_share = text.size && text.data[text.size - 1] == '%';
    if (is_share ? !number_parse_unsigned((struct slice){text.data, text.size - 1}, &percent)
                 : !number_parse_bytes(text, &bytes))
        return error_set(error, "argument must be a memory or percent value");
    if (percent > 100)
        return error_set(error, "percentage argument must be less or equal to 100");
    *limit_percent = (int64_t)percent;
    *limit_bytes = is_share ? (int64_t)(memory_available() * percent / 100) : bytes;
    return true;
}

static bool parse_client_memory(UNUSED const struct setting *setting, struct config *config,
                                struct slice text, struct error *error)
{
    return read_share(text, &config->maxmemory_clients_bytes, &config->maxmemory_clients_percent,
                      error);
}

static void format_client_memory(UNUSED const struct setting *setting, const struct config *config,
                                 struct buffer *out)
{
    if (config->maxmemory_clients_percent)
        buffer_printf(out, "%" PRId64 "%%", config->maxmemory_clients_percent);
    else
        buffer_printf(out, "%" PRId64, config->maxmemory_clients_bytes);
}

const struct setting_type setting_client_memory = {.parse = parse_client_memory,
                                                   .format = format_client_memory};

/* Choices. */

static bool parse_boolean(const struct setting *setting, struct config *config, struct slice text,
                          struct error *error)
{
    if (!slice_is(text, "yes") && !slice_is(text, "no"))
        return error_set(error, "argument must be 'yes' or 'no'");
    *FIELD_OF(bool) = slice_is(text, "yes");
    return true;
}

static void format_boolean(const struct setting *setting, const struct config *config,
                           struct buffer *out)
{
    buffer_append(out, *FIELD_OF(bool) ? SLICE("yes") : SLICE("no"));
}

const struct setting_type setting_boolean = {.parse = parse_boolean, .format = format_boolean};

static bool parse_choice(const struct setting *setting, struct config *config, struct slice text,
                         struct error *error)
{
    for (int i = 0; setting->choices[i]; i++) {
        if (slice_is(text, setting->choices[i])) {
            *FIELD_OF(int) = i;
            return true;
        }
    }
    struct buffer list = {0};
    for (int i = 0; setting->choices[i]; i++)
        buffer_printf(&list, "%s%s", i ? ", " : "", setting->choices[i]);
    error_set(error, "argument(s) must be one of the following: %.*s",
              SLICE_FORMAT(buffer_slice(&list), sizeof error->message));
    buffer_close(&list);
    return false;
}

static void format_choice(const struct setting *setting, const struct config *config,
                          struct buffer *out)
{
    buffer_append(out, slice_of(setting->choices[*FIELD_OF(int)]));
}

const struct setting_type setting_choice = {.parse = parse_choice, .format = format_choice};

/* Text. */

static bool parse_text(const struct setting *setting, struct config *config, struct slice text,
                       struct error *error)
{
    if (text.size < (size_t)setting->min)
        return error_set(error, "argument must not be empty");
    replace_text(FIELD_OF(char *), text);
    return true;
}

static void format_text(const struct setting *setting, const struct config *config,
                        struct buffer *out)
{
    buffer_append(out, slice_of(*FIELD_OF(char *)));
}

static void close_text(const struct setting *setting, struct config *config)
{
    free(*FIELD_OF(char *));
}

const struct setting_type setting_text = {parse_text, format_text, close_text, .many_words = false};

static void close_words(const struct setting *setting, struct config *config)
{
    words_close(FIELD_OF(struct words));
}

static bool parse_words(const struct setting *setting, struct config *config, struct slice text,
                        UNUSED struct error *error)
{
    struct words words = {.count = count_words(text)};
    words.items = memory_alloc(words.count * sizeof *words.items);
    for (size_t i = 0; i < words.count; i++)
        words.items[i] = memory_text(words_take(&text));
    close_words(setting, config);
    *FIELD_OF(struct words) = words;
    return true;
}

static void format_words(const struct setting *setting, const struct config *config,
                         struct buffer *out)
{
    const struct words *words = FIELD_OF(struct words);
    for (size_t i = 0; i < words->count; i++)
        append_word(out, i, slice_of(words->items[i]));
}

const struct setting_type setting_words = {parse_words, format_words, close_words,
                                           .many_words = true};

/* rename-command. Its two words arrive with a space between them, and the second must be empty. */
static bool parse_disabled_command(const struct setting *setting, struct config *config,
                                   struct slice text, struct error *error)
{
    struct slice name = words_take(&text);
    if (!slice_equal(text, SLICE(" ")))
        return error_set(error, "weir can turn a command off, given \"\" as its new name, but "
                                "cannot rename one: keep it from a user with an ACL rule, such as "
                                "`user default ... -config`");
    words_add(FIELD_OF(struct words), name);
    return true;
}

const struct setting_type setting_disabled_commands = {parse_disabled_command, format_words,
                                                       close_words, .many_words = true};

const struct setting_type setting_include = {.many_words = false};

/* Pairs of seconds and changes. */
static bool parse_save_points(const struct setting *setting, struct config *config,
                              struct slice text, struct error *error)
{
    size_t count = count_words(text);
    bool valid = count % 2 == 0;
    struct buffer points = {0};
    for (size_t i = 0; valid && i < count; i++) {
        struct slice word = words_take(&text);
        int64_t number;
        valid = number_parse(word, &number) && number >= (i % 2 ? 0 : 1);
        append_word(&points, i, word);
    }
    if (valid)
        replace_text(FIELD_OF(char *), buffer_slice(&points));
    buffer_close(&points);
    return valid || error_set(error, "Invalid save parameters");
}

const struct setting_type setting_save_points = {parse_save_points, format_text, close_text,
                                                 .many_words = true};

/* Output limits. Classes that the text does not name keep theirs. */

static const char *const class_names[CLASS_COUNT] = {
    [CLASS_NORMAL] = "normal", [CLASS_REPLICA] = "slave", [CLASS_PUBSUB] = "pubsub"};

static enum client_class find_class(struct slice name)
{
    if (slice_is(name, "replica"))
        return CLASS_REPLICA;
    enum client_class found = 0;
    while (found < CLASS_COUNT && !slice_is(name, class_names[found]))
        found++;
    return found;
}

static bool parse_output_limits(UNUSED const struct setting *setting, struct config *config,
                                struct slice text, struct error *error)
{
    if (count_words(text) % 4)
        return error_set(error, "Wrong number of arguments in buffer limit configuration.");
    struct output_limit limits[CLASS_COUNT];
    memcpy(limits, config->output_limits, sizeof limits);
    for (struct slice name; (name = words_take(&text)).size;) {
        enum client_class client_class = find_class(name);
        if (client_class == CLASS_COUNT)
            return error_set(error,
                             "Invalid client class specified in buffer limit configuration.");
        struct output_limit *limit = &limits[client_class];
        if (!number_parse_bytes(words_take(&text), &limit->hard_bytes) ||
            !number_parse_bytes(words_take(&text), &limit->soft_bytes) ||
            !number_parse(words_take(&text), &limit->soft_seconds) || limit->soft_seconds < 0 ||
            limit->soft_seconds > INT32_MAX)
            return error_set(
                error,
                "Error in hard, soft or soft_seconds setting in buffer limit configuration.");
    }
    memcpy(config->output_limits, limits, sizeof limits);
    return true;
}

static void format_output_limits(UNUSED const struct setting *setting, const struct config *config,
                                 struct buffer *out)
{
    for (size_t i = 0; i < CLASS_COUNT; i++) {
        const struct output_limit *limit = &config->output_limits[i];
        append_word(out, i, slice_of(class_names[i]));
        buffer_printf(out, " %" PRId64 " %" PRId64 " %" PRId64, limit->hard_bytes,
                      limit->soft_bytes, limit->soft_seconds);
    }
}

const struct setting_type setting_output_limits = {parse_output_limits, format_output_limits,
                                                   .many_words = true};

/* Redis's settings that weir does not act on. */

static char **ignored_value(const struct setting *setting, const struct config *config)
{
    return &config->ignored_values[setting - ignored_settings.items];
}

static bool parse_ignored(const struct setting *setting, struct config *config, struct slice text,
                          UNUSED struct error *error)
{
    replace_text(ignored_value(setting, config), text);
    return true;
}

static void format_ignored(const struct setting *setting, const struct config *config,
                           struct buffer *out)
{
    buffer_append(out, slice_of(*ignored_value(setting, config)));
}

static void close_ignored(const struct setting *setting, struct config *config)
{
    free(*ignored_value(setting, config));
}

const struct setting_type setting_ignored = {parse_ignored, format_ignored, close_ignored,
                                             .many_words = true};

static bool parse_unsupported(const struct setting *setting, UNUSED struct config *config,
                              struct slice text, struct error *error)
{
    if (!setting->initial)
        return error_set(error, "weir does not support %s", setting->description);
    int64_t bytes;
    if (number_parse_bytes(text, &bytes) && bytes == 0)
        text = SLICE("0");
    return slice_is(text, setting->initial) ||
           error_set(error, "weir does not support %s, so the only value it takes is \"%s\"",
                     setting->description, setting->initial);
}

static void format_unsupported(const struct setting *setting, UNUSED const struct config *config,
                               struct buffer *out)
{
    buffer_append(out, slice_of(setting->initial ? setting->initial : ""));
}

const struct setting_type setting_unsupported = {parse_unsupported, format_unsupported,
                                                 .many_words = true};

static bool parse_data_memory(const struct setting *setting, struct config *config,
                              struct slice text, struct error *error)
{
    return read_share(text, FIELD_OF(int64_t), &(int64_t){0}, error);
}

/* Always shown in bytes: monitoring tools take it for a number. */
const struct setting_type setting_data_memory = {.parse = parse_data_memory,
                                                 .format = format_integer};
