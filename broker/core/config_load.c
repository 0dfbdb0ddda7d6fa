/* Start-up: the configuration file, then the environment, then the flags. */
#include <ctype.h>
#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "broker/core/config_text.h"
#include "broker/resp/words.h"
#include "store/base/memory.h"

enum { SHOWN_NAME_BYTES = 64, PLACE_MAX_BYTES = 512, INCLUDE_DEPTH_MAX = 16, FILES_MAX = 1000 };

/* A file that is being read. */
struct reading {
    const struct reading *includer;
    size_t depth;
    struct stat status;
    const char *path;
    size_t line;
};

struct loader {
    struct config *config;
    const struct reading *reading; /* NULL for the flags */
    bool is_located;               /* the error names its line already */
};

static bool apply_file(struct loader *loader, const char *path, struct error *error);

/* Directives. */

static void note_origin(struct loader *loader, const struct setting *setting, bool is_kept_apart)
{
    const struct reading *reading = loader->reading;
    struct setting_origin *origin = setting_origin(setting, loader->config);
    *origin = (struct setting_origin){
        .kind = reading ? ORIGIN_FILE : ORIGIN_FLAG,
        .is_included = origin->is_included || (reading && reading->includer),
        .is_kept_apart = is_kept_apart,
        .path = reading ? reading->path : NULL,
        .line = reading ? reading->line : 0,
    };
}

/* The error shows no more than could be a name, lest it show a password. */
static bool refuse_name(struct slice word, struct error *error)
{
    struct slice name = config_text_name(word);
    if (!name.size)
        return error_set(error, "expected the name of a setting");
    return error_set(
        error, name.size < word.size ? "expected a space after '%.*s'" : "unknown setting '%.*s'",
        SLICE_FORMAT(name, SHOWN_NAME_BYTES));
}

static bool check_values(const struct setting *setting, const struct slice *values, size_t count,
                         struct error *error)
{
    if (count == 0)
        return error_set(error, "needs a value");
    for (size_t i = 1; i < count; i++)
        if (values[i].size && values[i].data[0] == '#' && !setting->type->add_line)
            return error_set(error, "a comment needs a line of its own");
    return count == 1 || setting->type->many_words ||
           error_set(error, "takes one value; put quotes around one that has spaces");
}

static bool check_no_nul(struct slice value, struct error *error)
{
    return !memchr(value.data, '\0', value.size) ||
           error_set(error, "argument must not contain a NUL byte");
}

static bool add_line(struct loader *loader, const struct setting *setting,
                     const struct slice *values, size_t count, struct error *error)
{
    for (size_t i = 0; i < count; i++)
        if (!check_no_nul(values[i], error))
            return false;
    char place[PLACE_MAX_BYTES] = "command line";
    if (loader->reading)
        snprintf(place, sizeof place, "%s, line %zu", loader->reading->path, loader->reading->line);
    setting->type->add_line(loader->config, values, count, place);
    return true;
}

static bool apply_values(struct loader *loader, const struct setting *setting,
                         const struct slice *values, size_t count, struct error *error)
{
    if (setting->type->add_line)
        return add_line(loader, setting, values, count, error);
    struct buffer value = {0};
    bool is_repeated = setting_origin(setting, loader->config)->kind != ORIGIN_DEFAULT;
    if (is_repeated && setting->flags & SETTING_ACCUMULATES && values[0].size)
        setting->type->format(setting, loader->config, &value);
    for (size_t i = 0; i < count; i++) {
        if (buffer_size(&value))
            buffer_append(&value, SLICE(" "));
        buffer_append(&value, values[i]);
    }
    bool applied = setting_parse(setting, loader->config, buffer_slice(&value), error);
    buffer_close(&value);
    return applied;
}

static int stop_unless_missing(const char *folder UNUSED, int code)
{
    return code != ENOENT && code != ENOTDIR;
}

/* As in Redis, a pattern may match nothing, while a plain name must exist. */
static bool include(struct loader *loader, const char *pattern, struct error *error)
{
    if (!strpbrk(pattern, "*?["))
        return apply_file(loader, pattern, error);
    glob_t found;
    int status = glob(pattern, 0, stop_unless_missing, &found);
    bool applied =
        status == 0 || status == GLOB_NOMATCH || error_from_errno(error, "cannot list %s", pattern);
    for (size_t i = 0; applied && i < found.gl_pathc; i++)
        applied = apply_file(loader, found.gl_pathv[i], error);
    globfree(&found);
    return applied;
}

/* For `include`, and for the NAME-file of a secret. */
static bool apply_path(struct loader *loader, const struct setting *setting, struct slice value,
                       struct error *error)
{
    if (!check_no_nul(value, error))
        return false;
    char *path = memory_text(value);
    bool applied = setting->type == &setting_include
                       ? include(loader, path, error)
                       : config_read_secret(setting, loader->config, path, error);
    free(path);
    return applied;
}

/* `directive` holds struct slice: the name, then the values. */
static bool apply_directive(struct loader *loader, const struct buffer *directive,
                            struct error *error)
{
    const struct slice *words = buffer_begin(directive);
    size_t count = BUFFER_COUNT(directive, struct slice);
    if (count == 0)
        return true;
    const struct setting *secret = setting_find_by_secret_file(words[0]);
    const struct setting *setting = secret ? secret : setting_find(words[0]);
    if (!setting)
        return refuse_name(words[0], error);
    bool applied = check_values(setting, words + 1, count - 1, error) &&
                   (secret || setting->type == &setting_include
                        ? apply_path(loader, setting, words[1], error)
                        : apply_values(loader, setting, words + 1, count - 1, error));
    if (applied)
        note_origin(loader, setting, secret != NULL);
    else if (!loader->is_located)
        error_wrap(error, "'%s%s'", setting->name, secret ? SECRET_FILE_SUFFIX : "");
    return applied;
}

/* Files. */

static bool apply_line(struct loader *loader, struct slice line, struct error *error)
{
    struct slice name = config_text_name(line);
    if (name.data == line.data + line.size || name.data[0] == '#')
        return true;
    char *unquoted = memory_text(line);
    struct buffer directive = {0};
    bool applied =
        words_split(unquoted, line.size, &directive)
            ? apply_directive(loader, &directive, error)
            : error_set(error, "'%.*s': unbalanced quotes", SLICE_FORMAT(name, SHOWN_NAME_BYTES));
    buffer_close(&directive);
    free(unquoted);
    return applied;
}

static bool apply_lines(struct loader *loader, struct reading *reading, struct slice text,
                        struct error *error)
{
    bool applied = true;
    loader->reading = reading;
    for (text = slice_without_byte_order_mark(text); applied && text.size;) {
        reading->line++;
        applied = apply_line(loader, config_text_take_line(&text).text, error);
    }
    loader->reading = reading->includer;
    if (!applied && !loader->is_located)
        error_wrap(error, "%s, line %zu", reading->path, reading->line);
    loader->is_located = !applied;
    return applied;
}

static bool begin_reading(struct loader *loader, const char *path, struct reading *reading,
                          struct error *error)
{
    const struct reading *includer = loader->reading;
    *reading = (struct reading){includer, .depth = includer ? includer->depth + 1 : 0};
    if (stat(path, &reading->status) < 0)
        return error_from_errno(error, "cannot open %s", path);
    for (const struct reading *above = includer; above; above = above->includer)
        if (above->status.st_dev == reading->status.st_dev &&
            above->status.st_ino == reading->status.st_ino)
            return error_set(error, "%s is being read already, so the files form a cycle", path);
    if (reading->depth > INCLUDE_DEPTH_MAX)
        return error_set(error, "files are nested more than %d deep", INCLUDE_DEPTH_MAX);
    if (loader->config->files.count == FILES_MAX)
        return error_set(error, "there are more than %d files", FILES_MAX);
    reading->path = words_add(&loader->config->files, slice_of(path));
    return true;
}

static bool apply_file(struct loader *loader, const char *path, struct error *error)
{
    struct reading reading;
    struct buffer text = {0};
    bool applied = begin_reading(loader, path, &reading, error) &&
                   config_text_read(path, &text, error) &&
                   apply_lines(loader, &reading, buffer_slice(&text), error);
    buffer_close(&text);
    return applied;
}

/* The environment. */

/* An empty variable counts as unset, since that is how compose passes on a missing one. */
static const char *variable_value(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool apply_variable(const struct setting *setting, struct config *config,
                           struct error *error)
{
    char name[128], file_name[sizeof name + sizeof "_FILE"];
    snprintf(name, sizeof name, "WEIR_%s", setting->name);
    for (char *letter = name; *letter; letter++)
        *letter = (char)(*letter == '-' ? '_' : toupper((uint8_t)*letter));
    snprintf(file_name, sizeof file_name, "%s_FILE", name);

    const char *secret = variable_value(name), *path = variable_value(file_name);
    if (!secret && !path)
        return true;
    if (secret && path)
        return error_set(error, "set %s or %s, not both", name, file_name);
    *setting_origin(setting, config) =
        (struct setting_origin){ORIGIN_ENVIRONMENT, .is_kept_apart = true};
    return (secret ? setting_parse(setting, config, slice_of(secret), error)
                   : config_read_secret(setting, config, path, error)) ||
           error_wrap(error, "%s", secret ? name : file_name);
}

static bool apply_environment(struct config *config, struct error *error)
{
    for (size_t i = 0; i < setting_count(); i++)
        if (setting_is_single_secret(setting_at(i)) &&
            !apply_variable(setting_at(i), config, error))
            return false;
    return true;
}

/* The flags. */

static bool is_flag(const char *argument)
{
    return strncmp(argument, "--", 2) == 0;
}

static bool names_setting(const char *flag)
{
    struct slice name = config_text_name(slice_of(flag + 2));
    return setting_find(name) || setting_find_by_secret_file(name);
}

/* Reads the flag at `argv[0]`, and its values, into `directive`. Returns how many arguments that
 * took. */
static int read_flag(struct buffer *directive, int argc, char **argv)
{
    const char *name = argv[0] + 2;
    size_t name_size = strcspn(name, "= ");
    buffer_clear(directive);
    *BUFFER_PUSH(directive, struct slice) = (struct slice){name, name_size};

    int taken = 1;
    if (name[name_size])
        *BUFFER_PUSH(directive, struct slice) = slice_of(name + name_size + 1);
    /* A first value may start with dashes, as a password can, unless it names a setting. */
    else if (argc > 1 && is_flag(argv[1]) && !names_setting(argv[1]))
        *BUFFER_PUSH(directive, struct slice) = slice_of(argv[taken++]);
    while (taken < argc && !is_flag(argv[taken]))
        *BUFFER_PUSH(directive, struct slice) = slice_of(argv[taken++]);
    return taken;
}

static bool apply_flags(struct loader *loader, int argc, char **argv, struct error *error)
{
    if (argc > 0 && !is_flag(argv[0]))
        return error_set(error, "command line: only --name value may follow the file");
    struct buffer directive = {0};
    bool applied = true;
    for (int at = 0; applied && at < argc;) {
        at += read_flag(&directive, argc - at, argv + at);
        applied = apply_directive(loader, &directive, error) || error_wrap(error, "command line");
    }
    buffer_close(&directive);
    return applied;
}

static int count_files(int argc, char **argv)
{
    return argc > 0 && !is_flag(argv[0]);
}

bool config_read(struct config *config, int argc, char **argv, struct error *error)
{
    struct loader loader = {.config = config};
    int flags_at = count_files(argc, argv);
    if (flags_at) {
        char *absolute = realpath(argv[0], NULL); /* a pipe has none */
        config->file = absolute ? absolute : memory_text(slice_of(argv[0]));
    }
    return (!flags_at || apply_file(&loader, argv[0], error)) && apply_environment(config, error) &&
           apply_flags(&loader, argc - flags_at, argv + flags_at, error) &&
           config_check(config, error);
}

void config_wipe_secrets(int argc, char **argv)
{
    struct buffer directive = {0};
    for (int at = count_files(argc, argv); at < argc;) {
        at += read_flag(&directive, argc - at, argv + at);
        const struct slice *words = buffer_begin(&directive);
        const struct setting *setting = setting_find(words[0]);
        if (setting && setting->flags & SETTING_SECRET)
            for (size_t i = 1; i < BUFFER_COUNT(&directive, struct slice); i++)
                memset((char *)words[i].data, 0, words[i].size);
    }
    buffer_close(&directive);
}

void config_log_ignored(const struct config *config, struct logger *logger)
{
    struct buffer names = {0};
    for (size_t i = 0; i < setting_count(); i++)
        if (setting_at(i)->type == &setting_ignored && config->origins[i].kind != ORIGIN_DEFAULT)
            buffer_printf(&names, " %s", setting_at(i)->name);
    if (buffer_size(&names))
        logger_write(logger, LEVEL_NOTICE, "Ignoring settings that only tune Redis:%.*s",
                     (int)buffer_size(&names), names.data);
    buffer_close(&names);
}

bool config_load(struct config *config, int argc, char **argv, struct logger *logger,
                 struct error *error)
{
    if (!config_read(config, argc, argv, error))
        return false;
    logger->level = (enum log_level)config->loglevel;
    config_log_ignored(config, logger);
    return true;
}
