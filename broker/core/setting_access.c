/* The settings for users. auth/acl.c acts on them. */
#include <stdlib.h>

#include "broker/core/setting.h"
#include "store/base/memory.h"

static void add_user_line(struct config *config, const struct slice *words, size_t count,
                          const char *origin)
{
    struct user_line line = {.origin = memory_text(slice_of(origin))};
    for (size_t i = 0; i < count; i++)
        *BUFFER_PUSH(&line.words, struct slice) =
            (struct slice){memory_text(words[i]), words[i].size};
    *BUFFER_PUSH(&config->access.user_lines, struct user_line) = line;
}

static void close_user_lines(UNUSED const struct setting *setting, struct config *config)
{
    struct user_line *lines = buffer_begin(&config->access.user_lines);
    for (size_t i = 0; i < BUFFER_COUNT(&config->access.user_lines, struct user_line); i++) {
        const struct slice *words = buffer_begin(&lines[i].words);
        for (size_t j = 0; j < BUFFER_COUNT(&lines[i].words, struct slice); j++)
            free((void *)words[j].data);
        buffer_close(&lines[i].words);
        free(lines[i].origin);
    }
    buffer_close(&config->access.user_lines);
}

static const struct setting_type user_lines = {
    .close = close_user_lines, .many_words = true, .add_line = add_user_line};

static const char *const default_channels[] = {
    [CHANNELS_NONE] = "resetchannels", [CHANNELS_ALL] = "allchannels", NULL};

static const struct setting rows[] = {
    {"user", &user_lines, NULL, "A user's name and rules, as for ACL SETUSER. One line for each.",
     .flags = SETTING_SECRET},
    {"aclfile", &setting_text, "",
     "File of user lines, for ACL LOAD and ACL SAVE. Use this or user, not both.",
     FIELD(access.file)},
    {"acl-pubsub-default", &setting_choice, "resetchannels",
     "The channels that a new user has: resetchannels for none, or allchannels.",
     FIELD(access.default_channels), CHANGEABLE, .choices = default_channels},
    {"acllog-max-len", &setting_integer, "128", "Entries that ACL LOG keeps.",
     FIELD(access.log_max_entries), CHANGEABLE, .max = INT64_MAX},
    {"auth-timeout", &setting_integer, "30000",
     "Milliseconds in which a Redis client that needs a password must give it; 0 for no limit.",
     FIELD(access.auth_timeout_ms), CHANGEABLE, .max = INT32_MAX},
};

const struct setting_list access_settings = {rows, COUNT_OF(rows)};
