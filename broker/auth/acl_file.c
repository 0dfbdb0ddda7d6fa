#include "broker/auth/acl_file.h"

#include <stdlib.h>

#include "broker/core/config_text.h"
#include "broker/resp/words.h"
#include "store/base/file_replace.h"

static bool read_line(struct slice line, acl_line_visitor *visit, void *context,
                      struct error *error)
{
    struct slice first = words_take(&line);
    if (!first.size || first.data[0] == '#')
        return true;
    if (!slice_is(first, "user"))
        return error_set(error, "a line must begin with 'user' and a name");
    struct buffer words = {0};
    for (struct slice word; (word = words_take(&line)).size;)
        *BUFFER_PUSH(&words, struct slice) = word;
    bool was_read = visit(context, buffer_begin(&words), BUFFER_COUNT(&words, struct slice), error);
    buffer_close(&words);
    return was_read;
}

bool acl_file_read(const char *path, acl_line_visitor *visit, void *context, struct error *error)
{
    struct buffer text = {0};
    bool was_read = config_text_read(path, &text, error);
    struct slice rest = slice_without_byte_order_mark(buffer_slice(&text));
    for (size_t number = 1; was_read && rest.size; number++)
        was_read = read_line(config_text_take_line(&rest).text, visit, context, error) ||
                   error_wrap(error, "%s, line %zu", path, number);
    buffer_close(&text);
    return was_read;
}

bool acl_file_write(const char *path, struct slice text, struct error *error)
{
    if (text.size > CONFIG_FILE_MAX_BYTES)
        return error_set(error, "the users take over 1 MiB, too much for %s", path);
    char *target = realpath(path, NULL); /* a link stays a link */
    bool was_written = file_replace_privately(target ? target : path, text, error);
    free(target);
    return was_written;
}
