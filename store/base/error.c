#include "store/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void describe(struct error *error, const char *cause, const char *format, va_list arguments)
{
    char message[sizeof error->message];
    size_t size = (size_t)vsnprintf(message, sizeof message, format, arguments);
    if (*cause && size < sizeof message)
        snprintf(message + size, sizeof message - size, ": %.900s", cause);
    memcpy(error->message, message, sizeof message);
}

bool error_set(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error->code = 0;
    describe(error, "", format, arguments);
    va_end(arguments);
    return false;
}

bool error_from_errno(struct error *error, const char *format, ...)
{
    char text[128];
    va_list arguments;
    va_start(arguments, format);
    error->code = errno;
    describe(error, strerror_r(error->code, text, sizeof text), format, arguments);
    va_end(arguments);
    return false;
}

bool error_wrap(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    describe(error, error->message, format, arguments);
    va_end(arguments);
    return false;
}

bool error_mark_unsupported(struct error *error)
{
    error->code = ENOTSUP;
    return false;
}

bool error_is_damage(const struct error *error)
{
    return error->code == 0 || error->code == ENOENT || error->code == EIO;
}
