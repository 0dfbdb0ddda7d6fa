/* Settings and users. An input is a configuration file, apart from the lines that begin with
 *
 *     +   which are of the file that `include` names     @   of the one that `aclfile` names
 *     !   the arguments of a CONFIG SET                  &   of an ACL SETUSER
 *
 * A directive that names a file to be read gets one in a scratch folder, whatever it says. A change
 * that is refused must change nothing, and a start from the rewritten files must give the same. */
#include <assert.h>
#include <stdlib.h>
#include <unistd.h>

#include "broker/auth/acl.h"
#include "broker/core/config_listener.h"
#include "broker/core/config_rewrite.h"
#include "broker/core/config_text.h"
#include "broker/resp/words.h"
#include "store/base/memory.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/lines.h"
#include "tests/unit/support/rig.h"

#define VALUES                                                                                 \
    "yes no 0 1 2 -1 16 777 6379 65536 1kb 5MB 10gb 9223372036854775807 99999999999gb 0% 50% " \
    "auto KEA Ex 99.9 1e-9 nan normal pubsub replica 127.0.0.1 0.0.0.0 -::1 localhost:2379 "   \
    "https://a:1 [::1]:1 one * # #a a#b \"\" \"\\x20\" \"a\\x20\\x20b\" \"a\\nb\" \"\\x20a\" " \
    "\"a\\x20#b\" \"\\x00\" \"\\xef\\xbb\\xbf\" '\"' \"'\" \\ 0123456789abcdef0123456789abcdef"
#define RULES                                                                                    \
    "on off nopass resetpass reset >a <a >\"\" ~* ~a* %R~a %W~b %RW~* ~ ~\"'\" ~a) ~\\ allkeys " \
    "resetkeys &* &a & &a) allchannels resetchannels +@all -@all +@read -@write -@admin +get "   \
    "-get +config|get -config|set -config +select|0 +select|\"'\" -client nocommands (~a (+get " \
    "+set) &b) () (+@all) clearselectors skip-sanitize-payload"
#define TELLING_SETTINGS                                                                     \
    "include aclfile requirepass requirepass requirepass-file acl-pubsub-default bind save " \
    "client-output-buffer-limit rename-command replicaof notify-keyspace-events etcd appendonly"

enum file { FILE_MAIN, FILE_INCLUDED, FILE_USERS, FILE_SECRET, FILE_COUNT };

/* All inputs share these. The broker serves only to hold settings and users. */
static struct rig *rig;
static struct buffer folder, paths[FILE_COUNT];

static void remove_folder(void)
{
    for (enum file file = 0; file < FILE_COUNT; file++)
        unlink(paths[file].data);
    rmdir(folder.data);
}

static void write_file(enum file file, struct slice text)
{
    FILE *stream = fopen(paths[file].data, "we");
    assert(stream);
    fwrite(text.data, 1, text.size, stream);
    fclose(stream);
}

static void prepare(void)
{
    const char *parent = getenv("TMPDIR");
    buffer_printf(&folder, "%s/weir-fuzz-XXXXXX%c", parent ? parent : P_tmpdir, '\0');
    bool is_made = mkdtemp(folder.data) != NULL;
    assert(is_made);
    for (enum file file = 0; file < FILE_COUNT; file++)
        buffer_printf(&paths[file], "%s/%d%c", folder.data, file, '\0');
    atexit(remove_folder);
    write_file(FILE_SECRET, SLICE("0123456789abcdef0123456789abcdef\n"));
    rig = rig_new(NULL);
    rig_must_open(rig);
}

/* Returns the copy that `words` point into. They are none if the quotes do not match. */
static char *split(struct slice line, struct buffer *words)
{
    char *copy = memory_text(line);
    if (!words_split(copy, line.size, words))
        buffer_close(words);
    return copy;
}

/* FILE_MAIN for a directive that reads no file. */
static enum file file_named_by(struct slice name)
{
    if (setting_find_by_secret_file(name))
        return FILE_SECRET;
    if (slice_is(name, "include"))
        return FILE_INCLUDED;
    return slice_is(name, "aclfile") ? FILE_USERS : FILE_MAIN;
}

static void add_directive(struct buffer *text, struct config_line line)
{
    struct buffer words = {0};
    char *copy = split(slice_without_byte_order_mark(line.text), &words);
    const struct slice *name = buffer_begin(&words);
    enum file file = name ? file_named_by(*name) : FILE_MAIN;
    if (file == FILE_MAIN)
        buffer_append(text, line.text);
    else
        buffer_printf(text, "%.*s \"%s\"", (int)name->size, name->data, paths[file].data);
    buffer_append(text, line.ending);
    buffer_close(&words);
    free(copy);
}

static void write_files(struct slice input)
{
    struct buffer texts[FILE_SECRET] = {0};
    while (input.size) {
        char mark = input.data[0];
        struct config_line line = config_text_take_line(&input);
        if (mark == '+' || mark == '@')
            line.text = slice_skip(line.text, 1);
        if (mark == '@')
            buffer_append(&texts[FILE_USERS],
                          (struct slice){line.text.data, line.text.size + line.ending.size});
        else if (mark != '!' && mark != '&')
            add_directive(&texts[mark == '+' ? FILE_INCLUDED : FILE_MAIN], line);
    }
    for (enum file file = 0; file < FILE_SECRET; file++) {
        write_file(file, buffer_slice(&texts[file]));
        buffer_close(&texts[file]);
    }
}

static bool start(struct error *error)
{
    acl_close(&rig->broker);
    config_close(&rig->config);
    config_init(&rig->config);
    return config_read(&rig->config, 1, &paths[FILE_MAIN].data, error) &&
           acl_open(&rig->broker, error);
}

static struct buffer describe(void)
{
    struct buffer text = {0}, listed = {0};
    for (size_t i = 0; i < setting_count(); i++) {
        if (setting_at(i)->initial)
            setting_at(i)->type->format(setting_at(i), &rig->config, &text);
        buffer_append(&text, SLICE("\n"));
    }
    acl_list_users(&rig->broker, &listed);
    struct user **users = buffer_begin(&listed);
    for (size_t i = 0; i < BUFFER_COUNT(&listed, struct user *); i++) {
        user_describe(users[i], true, &text);
        buffer_append(&text, SLICE("\n"));
    }
    buffer_close(&listed);
    return text;
}

static void expect_same(const struct buffer *before)
{
    struct buffer after = describe();
    for (struct slice old = buffer_slice(before), new = buffer_slice(&after);
         old.size || new.size;) {
        assert(old.size && new.size);
        struct slice was = config_text_take_line(&old).text, is = config_text_take_line(&new).text;
        if (!slice_equal(was, is)) {
            fprintf(stderr, "'%.*s' became '%.*s'\n", SLICE_FORMAT(was, 999),
                    SLICE_FORMAT(is, 999));
            abort();
        }
    }
    buffer_close(&after);
}

/* A secret from a file of its own is left alone: no rewrite would save the change. */
static bool set(const struct slice *words, size_t count)
{
    struct config *config = &rig->config;
    for (size_t i = 0; i < count; i += 2)
        if (setting_find(words[i]) && setting_origin(setting_find(words[i]), config)->is_kept_apart)
            return false;
    if (count % 2 ||
        !config_set(config, &rig->broker.config_listeners, words, count / 2, &(struct error){0}))
        return false;
    for (size_t i = 0; i < count; i += 2)
        setting_origin(setting_find(words[i]), config)->is_changed = true;
    return true;
}

static void change(char mark, struct slice arguments, struct buffer *state)
{
    struct buffer split_words = {0};
    char *copy = split(arguments, &split_words);
    const struct slice *words = buffer_begin(&split_words);
    size_t count = BUFFER_COUNT(&split_words, struct slice);
    if (count && (mark == '!' ? set(words, count)
                              : acl_set_user(&rig->broker, words[0], words + 1, count - 1,
                                             &(struct error){0}))) {
        buffer_close(state);
        *state = describe();
    } else {
        expect_same(state);
    }
    buffer_close(&split_words);
    free(copy);
}

/* A start gives `requirepass` to a default user that needs no password, on purpose. */
static bool save(void)
{
    if (*rig->config.requirepass && rig->broker.acl->default_user->takes_any_password)
        return false;
    struct error error;
    struct buffer users = {0};
    acl_describe_users(&rig->broker, &users);
    bool is_saved = config_rewrite(&rig->config, buffer_slice(&users), &rig->logger, &error) &&
                    (!*rig->config.access.file || acl_save(&rig->broker, &error));
    buffer_close(&users);
    assert(is_saved || setting_origin(setting_find(SLICE("user")), &rig->config)->is_included);
    return is_saved;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = {(const char *)data, size};
    struct error error;
    if (!rig)
        prepare();
    write_files(input);
    if (!start(&error))
        return 0;
    struct buffer state = describe();
    while (input.size) {
        char mark = input.data[0];
        struct slice line = config_text_take_line(&input).text;
        if (mark == '!' || mark == '&')
            change(mark, slice_skip(line, 1), &state);
    }
    if (save() && !start(&error)) {
        fprintf(stderr, "the rewritten files are refused: %s\n", error.message);
        abort();
    }
    expect_same(&state);
    buffer_close(&state);
    return 0;
}

static struct slice draw_word(struct random *random)
{
    return draw_from(random, one_in(random, 2) ? VALUES : RULES);
}

static void add_words(struct random *random, const char *list, uint64_t count, struct buffer *out)
{
    while (count--) {
        buffer_append(out, SLICE(" "));
        buffer_append(out, draw_from(random, list));
    }
}

static void add_setting(struct random *random, struct buffer *out)
{
    struct slice name = one_in(random, 3)
                            ? draw_from(random, TELLING_SETTINGS)
                            : slice_of(setting_at(random_below(random, setting_count()))->name);
    const struct setting *setting = setting_find(name);
    buffer_append(out, name);
    size_t choices = 0;
    while (setting && setting->choices && setting->choices[choices])
        choices++;
    if (choices)
        buffer_printf(out, " %s", setting->choices[random_below(random, choices)]);
    else if (setting && setting->initial && *setting->initial && one_in(random, 4))
        buffer_printf(out, " %s", setting->initial);
    else
        add_words(random, VALUES, one_in(random, 4) ? 1 + random_below(random, 4) : 1, out);
}

static void add_lines(struct random *random, struct buffer *out)
{
    static const char *const for_settings[] = {"", "", "+", "!", "!", "!"};
    static const char *const for_users[] = {"user", "@user", "&", "&"};
    if (one_in(random, 3)) {
        buffer_printf(out, "%s", DRAW_ITEM(random, for_users));
        add_words(random, "default default ann \"'\" #b", 1, out);
        add_words(random, RULES, random_below(random, 6), out);
    } else {
        buffer_printf(out, "%s", DRAW_ITEM(random, for_settings));
        add_setting(random, out);
    }
    buffer_append(out, one_in(random, 8) ? SLICE("\r\n") : SLICE("\n"));
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    static const struct line_maker maker = {add_lines, draw_word};
    return lines_mutate(&maker, data, size, max_size, seed);
}
