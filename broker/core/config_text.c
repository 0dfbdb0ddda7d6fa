#include "broker/core/config_text.h"

#include <ctype.h>

bool config_text_read(const char *path, struct buffer *text, struct error *error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return error_from_errno(error, "cannot open %s", path);
    char *room = buffer_reserve(text, CONFIG_FILE_MAX_BYTES + 1);
    size_t size = fread(room, 1, CONFIG_FILE_MAX_BYTES + 1, file);
    buffer_commit(text, room + size);
    bool was_read = !ferror(file) || error_from_errno(error, "cannot read %s", path);
    fclose(file);
    if (!was_read)
        return false;
    if (size > CONFIG_FILE_MAX_BYTES)
        return error_set(error, "%s is over 1 MiB, too large for a configuration file", path);
    return !memchr(room, '\0', size) ||
           error_set(error, "%s has NUL bytes, as UTF-16 does: save it as UTF-8", path);
}

static bool is_line_end(char letter)
{
    return letter == '\r' || letter == '\n';
}

struct config_line config_text_take_line(struct slice *rest)
{
    size_t size = 0;
    while (size < rest->size && !is_line_end(rest->data[size]))
        size++;
    size_t end = size;
    end += end < rest->size && rest->data[end] == '\r';
    end += end < rest->size && rest->data[end] == '\n';
    struct config_line line = {{rest->data, size}, {rest->data + size, end - size}};
    *rest = slice_skip(*rest, end);
    return line;
}

struct slice config_text_name(struct slice text)
{
    while (text.size && isspace((uint8_t)text.data[0]))
        text = slice_skip(text, 1);
    size_t size = 0;
    while (size < text.size &&
           (isalnum((uint8_t)text.data[size]) || text.data[size] == '-' || text.data[size] == '_'))
        size++;
    return (struct slice){text.data, size};
}

static bool parse_secret(const struct setting *setting, struct config *config, const char *path,
                         struct slice text, struct error *error)
{
    while (text.size && is_line_end(text.data[text.size - 1]))
        text.size--;
    if (!text.size)
        return error_set(error, "%s is empty", path);
    struct slice secret = config_text_take_line(&text).text;
    if (text.size)
        return error_set(error, "%s must hold only the secret, and has several lines", path);
    return setting_parse(setting, config, secret, error);
}

bool config_read_secret(const struct setting *setting, struct config *config, const char *path,
                        struct error *error)
{
    struct buffer text = {0};
    bool is_set = config_text_read(path, &text, error) &&
                  parse_secret(setting, config, path,
                               slice_without_byte_order_mark(buffer_slice(&text)), error);
    buffer_close(&text);
    return is_set;
}
