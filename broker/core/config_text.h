/* What reading a configuration file and rewriting one share. */
#pragma once

#include "broker/core/setting.h"

enum { CONFIG_FILE_MAX_BYTES = 1024 * 1024 };

/* Appends the whole file to the empty `text`, which the caller closes even after a failure. */
bool config_text_read(const char *path, struct buffer *text, struct error *error);

struct config_line {
    struct slice text;
    struct slice ending; /* LF, CRLF or CR; empty on a last line that has none */
};

/* Takes the first line off `rest`, which is not empty. */
struct config_line config_text_take_line(struct slice *rest);

/* As much of `text`, after any indent, as could be the name of a setting. */
struct slice config_text_name(struct slice text);

/* Sets a secret to what the file holds, less a byte-order mark and line ends. */
bool config_read_secret(const struct setting *setting, struct config *config, const char *path,
                        struct error *error);
