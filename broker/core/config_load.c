/* Start-up: the configuration file, the flags and --help. */
#include <ctype.h>
#include <stdlib.h>

#include "broker/core/setting.h"
#include "broker/resp/words.h"
#include "store/base/memory.h"

enum { FILE_MAX_BYTES = 1024 * 1024, SHOWN_NAME_BYTES = 64 };

struct loader {
    struct config *config;
    struct buffer given; /* of const struct setting *, each once */
    struct buffer words; /* of struct slice: the directive being read, name first */
    struct buffer value;
};

/* Returns whether this is the first time. */
static bool note_given(struct loader *loader, const struct setting *setting)
{
    const struct setting **given = buffer_begin(&loader->given);
    for (size_t i = 0; i < BUFFER_COUNT(&loader->given, const struct setting *); i++)
        if (given[i] == setting)
            return false;
    *BUFFER_PUSH(&loader->given, const struct setting *) = setting;
    return true;
}

/* As much of `word` as could be a name. An error shows no more, lest it show a password. */
static struct slice leading_name(struct slice word)
{
    size_t size = 0;
    while (size < word.size &&
           (isalnum((uint8_t)word.data[size]) || word.data[size] == '-' || word.data[size] == '_'))
        size++;
    return (struct slice){word.data, size};
}

static bool refuse_name(struct slice word, struct error *error)
{
    struct slice name = leading_name(word);
    if (!name.size)
        return error_set(error, "expected the name of a setting");
    return error_set(
        error, name.size < word.size ? "expected a space after '%.*s'" : "unknown setting '%.*s'",
        SLICE_FORMAT(name, SHOWN_NAME_BYTES));
}

static bool apply_values(struct loader *loader, const struct setting *setting,
                         const struct slice *values, size_t count, struct error *error)
{
    if (count == 0)
        return error_set(error, "needs a value");
    for (size_t i = 1; i < count; i++)
        if (values[i].size && values[i].data[0] == '#')
            return error_set(error, "a comment needs a line of its own");
    if (count > 1 && !setting->type->many_words)
        return error_set(error, "takes one value; put quotes around one that has spaces");

    struct buffer *value = &loader->value;
    buffer_clear(value);
    bool repeated = !note_given(loader, setting);
    if (repeated && setting->flags & SETTING_ACCUMULATES && values[0].size)
        setting->type->format(setting, loader->config, value);
    for (size_t i = 0; i < count; i++) {
        if (buffer_size(value))
            buffer_append(value, SLICE(" "));
        buffer_append(value, values[i]);
    }
    return setting_parse(setting, loader->config, buffer_slice(value), error);
}

static bool apply_words(struct loader *loader, struct error *error)
{
    const struct slice *words = buffer_begin(&loader->words);
    size_t count = BUFFER_COUNT(&loader->words, struct slice);
    if (count == 0)
        return true;
    const struct setting *setting = setting_find(words[0]);
    if (!setting)
        return refuse_name(words[0], error);
    return apply_values(loader, setting, words + 1, count - 1, error) ||
           error_wrap(error, "'%s'", setting->name);
}

/* The file. */

static bool apply_line(struct loader *loader, char *line, size_t size, struct error *error)
{
    size_t indent = strspn(line, " \t");
    if (line[indent] == '#')
        return true;
    struct slice name = leading_name((struct slice){line + indent, size - indent});
    buffer_clear(&loader->words);
    if (!words_split(line, size, &loader->words))
        return error_set(error, "'%.*s': unbalanced quotes", SLICE_FORMAT(name, SHOWN_NAME_BYTES));
    return apply_words(loader, error);
}

static bool apply_lines(struct loader *loader, const char *path, char *text, struct error *error)
{
    text += slice_without_byte_order_mark(slice_of(text)).data - text;
    for (size_t number = 1; *text; number++) {
        size_t size = strcspn(text, "\r\n");
        if (!apply_line(loader, text, size, error))
            return error_wrap(error, "%s, line %zu", path, number);
        text += size;
        text += *text == '\r';
        text += *text == '\n';
    }
    return true;
}

/* Fills `text`, which has room for FILE_MAX_BYTES and a NUL. */
static bool read_text(const char *path, char *text, struct error *error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return error_from_errno(error, "cannot open %s", path);
    size_t size = fread(text, 1, FILE_MAX_BYTES + 1, file);
    bool was_read = !ferror(file) || error_from_errno(error, "cannot read %s", path);
    fclose(file);
    if (!was_read)
        return false;
    if (size > FILE_MAX_BYTES)
        return error_set(error, "%s is over 1 MiB, too large for a configuration file", path);
    if (memchr(text, '\0', size))
        return error_set(error, "%s has NUL bytes, as UTF-16 does: save it as UTF-8", path);
    text[size] = '\0';
    return true;
}

static bool apply_file(struct loader *loader, const char *path, struct error *error)
{
    char *text = memory_zeroed(FILE_MAX_BYTES + 1);
    bool applied = read_text(path, text, error) && apply_lines(loader, path, text, error);
    free(text);
    char *absolute = realpath(path, NULL); /* a pipe has none */
    loader->config->file = absolute ? absolute : memory_text(slice_of(path));
    return applied;
}

/* The flags. */

static bool is_flag(const char *argument)
{
    return strncmp(argument, "--", 2) == 0;
}

/* Reads the flag at `argv[0]`, and its values, into the loader's words. Returns how many arguments
 * that took. */
static int read_flag(struct loader *loader, int argc, char **argv)
{
    struct buffer *words = &loader->words;
    const char *name = argv[0] + 2;
    size_t name_size = strcspn(name, "= ");
    buffer_clear(words);
    *BUFFER_PUSH(words, struct slice) = (struct slice){name, name_size};

    int taken = 1;
    if (name[name_size])
        *BUFFER_PUSH(words, struct slice) = slice_of(name + name_size + 1);
    /* A first value may start with dashes, as a password can, unless it names a setting. */
    else if (argc > 1 && is_flag(argv[1]) && !setting_find(leading_name(slice_of(argv[1] + 2))))
        *BUFFER_PUSH(words, struct slice) = slice_of(argv[taken++]);
    while (taken < argc && !is_flag(argv[taken]))
        *BUFFER_PUSH(words, struct slice) = slice_of(argv[taken++]);
    return taken;
}

static bool apply_arguments(struct loader *loader, int argc, char **argv, struct error *error)
{
    int at = 0;
    if (argc > 0 && !is_flag(argv[0]) && !apply_file(loader, argv[at++], error))
        return false;
    if (at < argc && !is_flag(argv[at]))
        return error_set(error, "command line: only --name value may follow the file");
    while (at < argc) {
        at += read_flag(loader, argc - at, argv + at);
        if (!apply_words(loader, error))
            return error_wrap(error, "command line");
    }
    return true;
}

static void log_ignored(const struct loader *loader, struct logger *logger)
{
    const struct setting **given = buffer_begin(&loader->given);
    struct buffer names = {0};
    for (size_t i = 0; i < BUFFER_COUNT(&loader->given, const struct setting *); i++)
        if (given[i]->type == &setting_ignored)
            buffer_printf(&names, " %s", given[i]->name);
    if (buffer_size(&names))
        logger_write(logger, LEVEL_NOTICE, "Ignoring settings that only tune Redis:%.*s",
                     (int)buffer_size(&names), names.data);
    buffer_close(&names);
}

bool config_load(struct config *config, int argc, char **argv, struct logger *logger,
                 struct error *error)
{
    struct loader loader = {.config = config};
    bool loaded = apply_arguments(&loader, argc, argv, error) && config_check(config, error);
    if (loaded) {
        logger->level = (enum log_level)config->loglevel;
        log_ignored(&loader, logger);
    }
    buffer_close(&loader.given);
    buffer_close(&loader.words);
    buffer_close(&loader.value);
    return loaded;
}

void config_print_help(FILE *out)
{
    fputs("Usage: weir [FILE.conf] [--name value ...]\n"
          "\n"
          "The file has the syntax of redis.conf, and flags override it.\n"
          "The settings, with their defaults:\n\n",
          out);
    for (size_t i = 0; i < weir_settings.count; i++) {
        const struct setting *setting = &weir_settings.items[i];
        fprintf(out, "  --%s %s\n      %s\n", setting->name,
                *setting->initial ? setting->initial : "\"\"", setting->description);
    }
}
