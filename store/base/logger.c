#include "store/base/logger.h"

#include <stdint.h>
#include <syslog.h>
#include <time.h>
#include <unistd.h>

#include "store/base/buffer.h"
#include "store/base/utf8.h"

static const struct {
    const char *name;
    int priority;
} levels[] = {
    [LEVEL_DEBUG] = {"debug", LOG_DEBUG},
    [LEVEL_VERBOSE] = {"verbose", LOG_INFO},
    [LEVEL_NOTICE] = {"notice", LOG_NOTICE},
    [LEVEL_WARNING] = {"warning", LOG_WARNING},
};

/* The size of the character that `text` begins with, or 0 if it is not fit to print. Terminals obey
 * the control characters from U+0080 to U+009F too. */
static size_t printable_size(struct slice text)
{
    uint8_t first = (uint8_t)text.data[0];
    if (first < 0x80)
        return first >= ' ' && first != 0x7f;
    size_t size = utf8_character_size(text);
    return size && first == 0xc2 && (uint8_t)text.data[1] < 0xa0 ? 0 : size;
}

static void append_escaped(struct buffer *line, struct slice text, bool as_json)
{
    while (text.size) {
        uint8_t first = (uint8_t)text.data[0];
        size_t size = printable_size(text);
        if (as_json && (first == '"' || first == '\\'))
            buffer_append(line, SLICE("\\"));
        if (size)
            buffer_append(line, (struct slice){text.data, size});
        else if (as_json && first < 0x80)
            buffer_printf(line, "\\u%04x", first);
        else
            buffer_printf(line, "%s\\x%02x", as_json ? "\\" : "", first);
        text = slice_skip(text, size ? size : 1);
    }
}

static void append_time(struct buffer *line)
{
    struct timespec now;
    struct tm utc;
    char date[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(date, sizeof date, "%FT%T", gmtime_r(&now.tv_sec, &utc));
    buffer_printf(line, "%s.%03ldZ", date, now.tv_nsec / 1000000);
}

/* Returns where the part for syslog begins, which has a time and a level of its own. */
static size_t append_line(struct buffer *line, enum log_level level, struct slice text,
                          bool as_json)
{
    if (as_json) {
        buffer_append(line, SLICE("{\"time\":\""));
        append_time(line);
        buffer_printf(line, "\",\"level\":\"%s\",\"pid\":%d,\"message\":\"", levels[level].name,
                      (int)getpid());
        append_escaped(line, text, true);
        buffer_append(line, SLICE("\"}\n"));
        return 0;
    }
    append_time(line);
    buffer_printf(line, " %s: ", levels[level].name);
    size_t message_at = buffer_size(line);
    append_escaped(line, text, false);
    buffer_append(line, SLICE("\n"));
    return message_at;
}

void logger_write(struct logger *logger, enum log_level level, const char *format, ...)
{
    if (level < logger->level)
        return;

    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);

    struct buffer line = {0};
    size_t message_at = append_line(&line, level, buffer_slice(&text), logger->writes_json);
    fwrite(line.data, 1, line.end, logger->file);
    fflush(logger->file);
    if (logger->copies_to_syslog)
        syslog(levels[level].priority, "%.*s", (int)(line.end - message_at - 1),
               line.data + message_at);
    buffer_close(&line);
    buffer_close(&text);
}
