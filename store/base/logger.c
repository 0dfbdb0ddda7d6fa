#include "store/base/logger.h"

#include <stdint.h>
#include <time.h>

#include "store/base/buffer.h"

void logger_write(struct logger *logger, enum log_level level, const char *format, ...)
{
    static const char *const level_names[] = {"debug", "verbose", "notice", "warning"};
    if (level < logger->level)
        return;

    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);

    struct timespec now;
    struct tm utc;
    char date[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(date, sizeof date, "%FT%T", gmtime_r(&now.tv_sec, &utc));

    struct buffer line = {0};
    buffer_printf(&line, "%s.%03ldZ %s: ", date, now.tv_nsec / 1000000, level_names[level]);
    for (size_t i = 0; i < text.end; i++) {
        uint8_t byte = (uint8_t)text.data[i];
        if (byte < ' ' || byte == 0x7f)
            buffer_printf(&line, "\\x%02x", byte);
        else
            *BUFFER_PUSH(&line, uint8_t) = byte;
    }
    buffer_append(&line, SLICE("\n"));
    fwrite(line.data, 1, line.end, logger->file);
    fflush(logger->file);
    buffer_close(&line);
    buffer_close(&text);
}
