#include "cli/import_source.h"

#include <dirent.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

#include "broker/core/setting.h"
#include "broker/resp/words.h"
#include "store/base/memory.h"

#define MANIFEST_SUFFIX ".manifest"

/* One that is too long is cut, and is then still too long to open. */
struct path {
    char text[PATH_MAX + 1];
};

struct date {
    char text[sizeof "2000-01-01 00:00:00 UTC"];
};

PRINTF_LIKE(1) static struct path path_of(const char *format, ...)
{
    struct path path;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path.text, sizeof path.text, format, arguments);
    va_end(arguments);
    return path;
}

static struct path redis_setting(const struct config *config, const char *name)
{
    const struct setting *setting = setting_find(slice_of(name));
    struct buffer value = {0};
    setting->type->format(setting, config, &value);
    struct path text = path_of("%.*s", SLICE_FORMAT(buffer_slice(&value), PATH_MAX));
    buffer_close(&value);
    return text;
}

static bool ends_with(const char *text, const char *suffix)
{
    size_t size = strlen(text);
    return size >= strlen(suffix) && strcmp(text + size - strlen(suffix), suffix) == 0;
}

static void source_init(struct source *source, const struct config *config)
{
    struct path truncated = redis_setting(config, "aof-load-truncated");
    *source = (struct source){.may_be_truncated = !slice_is(slice_of(truncated.text), "no")};
}

void source_close(struct source *source)
{
    for (size_t i = 0; i < source_count(source); i++)
        free((char *)source_path(source, i));
    buffer_close(&source->paths);
}

static bool add_file(struct source *source, const char *path, struct error *error)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return error_from_errno(error, "cannot open %s", path);
    if (!S_ISREG(status.st_mode))
        return error_set(error, "%s is not a regular file", path);
    *BUFFER_PUSH(&source->paths, char *) = memory_text(slice_of(path));
    source->bytes += (uint64_t)status.st_size;
    return true;
}

/* A line is names and values by turns: `file appendonly.aof.1.base.rdb seq 1 type b`. */
static bool add_listed(struct source *source, const char *folder, const struct buffer *line,
                       struct error *error)
{
    const struct slice *words = buffer_begin(line);
    struct slice name = SLICE(""), type = SLICE("");
    for (size_t i = 0; i + 1 < BUFFER_COUNT(line, struct slice); i += 2) {
        if (slice_is(words[i], "file"))
            name = words[i + 1];
        else if (slice_is(words[i], "type"))
            type = words[i + 1];
    }
    if (slice_is(type, "h")) /* history, which a rewrite has replaced */
        return true;
    if (name.size == 0 || memchr(name.data, '/', name.size) ||
        !(slice_is(type, "i") || slice_is(type, "b")))
        return error_set(error, "expected the name and type of a file");
    if (slice_is(type, "b") && source_count(source) > 0)
        return error_set(error, "the base file must come first");
    return add_file(source, path_of("%s/%.*s", folder, SLICE_FORMAT(name, PATH_MAX)).text, error);
}

static bool add_manifest(struct source *source, const char *path, struct error *error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return error_from_errno(error, "cannot open %s", path);
    struct path copy = path_of("%s", path);
    const char *folder = dirname(copy.text);
    struct buffer words = {0};
    char line[2 * PATH_MAX];
    bool is_sound = true;
    for (size_t number = 1; is_sound && fgets(line, sizeof line, file); number++) {
        if (line[0] == '#')
            continue;
        buffer_clear(&words);
        is_sound =
            (words_split(line, strlen(line), &words) || error_set(error, "unbalanced quotes")) &&
            (buffer_size(&words) == 0 || add_listed(source, folder, &words, error));
        if (!is_sound)
            error_wrap(error, "%s, line %zu", path, number);
    }
    if (is_sound && ferror(file))
        is_sound = error_from_errno(error, "cannot read %s", path);
    fclose(file);
    buffer_close(&words);
    return is_sound && (source_count(source) > 0 || error_set(error, "%s lists no files", path));
}

static bool add_named(struct source *source, const char *path, struct error *error)
{
    return ends_with(path, MANIFEST_SUFFIX) ? add_manifest(source, path, error)
                                            : add_file(source, path, error);
}

/* One that cannot be looked at counts, so that opening it says why. */
static bool exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 || (errno != ENOENT && errno != ENOTDIR);
}

/* An append-only file this much older than the snapshot may be left from when it was turned off. */
enum { STALE_SECONDS = 60 };

static time_t written_at(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_mtime : 0;
}

static struct date last_written(const char *path)
{
    struct date date = {"unknown"};
    struct tm parts;
    time_t written = written_at(path);
    if (written && gmtime_r(&written, &parts))
        strftime(date.text, sizeof date.text, "%F %T UTC", &parts);
    return date;
}

bool source_find(struct source *source, const char *folder, const struct config *config,
                 struct error *error)
{
    source_init(source, config);
    struct path name = redis_setting(config, "appendfilename");
    struct path parts = path_of("%s/%s", folder, redis_setting(config, "appenddirname").text);
    struct path snapshot = path_of("%s/%s", folder, redis_setting(config, "dbfilename").text);
    struct path appended = path_of("%s/%s" MANIFEST_SUFFIX, parts.text, name.text);
    if (!exists(appended.text)) {
        struct path single = path_of("%s/%s", folder, name.text);
        if (exists(single.text))
            appended = single;
        else if (!exists(parts.text))
            return !(source->is_snapshot = exists(snapshot.text)) ||
                   add_file(source, snapshot.text, error);
    }
    if (!add_named(source, appended.text, error))
        return false;
    /* Redis with `appendonly yes` keeps both, and saves a last snapshot as it stops. */
    const char *last_part = source_path(source, source_count(source) - 1);
    return !exists(snapshot.text) ||
           (config->appendonly &&
            written_at(snapshot.text) - written_at(last_part) <= STALE_SECONDS) ||
           error_set(error,
                     "%s holds both a snapshot and an append-only file, and one may be out of "
                     "date. Choose the first if Redis ran with `appendonly yes`, or else the "
                     "second:\n"
                     "  weir import %s --dir %s    # last written %s\n"
                     "  weir import %s --dir %s    # last written %s",
                     folder, appended.text, config->dir, last_written(last_part).text,
                     snapshot.text, config->dir, last_written(snapshot.text).text);
}

static int is_manifest(const struct dirent *entry)
{
    return ends_with(entry->d_name, MANIFEST_SUFFIX) && strncmp(entry->d_name, "temp-", 5) != 0;
}

/* Returns how many there are. */
static int find_manifest(const char *folder, struct path *path)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_manifest, NULL);
    if (count < 0)
        return 0;
    for (int i = 0; i < count; i++) {
        *path = path_of("%s/%s", folder, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return count;
}

static bool open_file(struct source *source, const char *path, struct error *error)
{
    struct path copy = path_of("%s", path), manifest;
    if ((ends_with(path, ".base.rdb") || ends_with(path, ".base.aof") ||
         ends_with(path, ".incr.aof")) &&
        find_manifest(dirname(copy.text), &manifest) > 0)
        return error_set(error, "%s is only a part of the data: import %s", path, manifest.text);
    source->is_snapshot = ends_with(path, ".rdb");
    return add_named(source, path, error);
}

bool source_open(struct source *source, const char *path, const struct config *config,
                 struct error *error)
{
    source_init(source, config);
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISDIR(status.st_mode))
        return open_file(source, path, error);
    struct path manifest;
    int count = find_manifest(path, &manifest);
    if (count > 1)
        return error_set(error, "%s holds several manifests: name the one to import", path);
    if (count == 1)
        return add_manifest(source, manifest.text, error);
    return source_find(source, path, config, error) &&
           (source_count(source) > 0 || error_set(error, "%s holds none of Redis's files", path));
}
