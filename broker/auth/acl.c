#include "broker/auth/acl.h"

#include <stdlib.h>

#include "broker/auth/acl_file.h"
#include "broker/auth/login.h"
#include "broker/core/config_listener.h"
#include "broker/core/exposure.h"
#include "broker/resp/words.h"

struct keeper {
    struct acl acl;
    struct broker *broker;
    struct config_listener listener;
    char *requirepass; /* as last given to the default user */
};

static struct user *user_of(struct table_node *node)
{
    return node ? CONTAINER_OF(node, struct user, node) : NULL;
}

static void release_user(struct table_node *node, UNUSED void *context)
{
    user_free(user_of(node));
}

static void collect_user(struct table_node *node, void *users)
{
    *BUFFER_PUSH(users, struct user *) = user_of(node);
}

static int name_order(const void *a, const void *b)
{
    return strcmp(user_name(*(struct user *const *)a), user_name(*(struct user *const *)b));
}

void acl_list_users(const struct broker *broker, struct buffer *users)
{
    table_each(&broker->acl->users, collect_user, users);
    qsort(buffer_begin(users), BUFFER_COUNT(users, struct user *), sizeof(struct user *),
          name_order);
}

static struct rule_context context_of(const struct broker *broker)
{
    return (struct rule_context){&broker->commands,
                                 broker->config->access.default_channels == CHANNELS_ALL};
}

static struct user *default_user_new(const struct broker *broker)
{
    const struct slice rules[] = {SLICE("on"), SLICE("~*"), SLICE("&*"), SLICE("+@all")};
    struct user *user = user_new(SLICE(DEFAULT_USER), context_of(broker));
    user_apply(user, context_of(broker), rules, COUNT_OF(rules), &(struct error){0});
    user_set_password(user, slice_of(broker->config->requirepass));
    return user;
}

static bool check_exposure(const struct config *config, const struct user *user,
                           struct error *error)
{
    struct error cause;
    return !user_is_open(user) || exposure_allows_open_user(config, &cause) ||
           error_set(error, "%s, so user '%s' needs a password, or to be off", cause.message,
                     user_name(user));
}

/* Call when the table has changed, while the users that it has lost are still there. */
static void tell_clients(struct broker *broker)
{
    broker->acl->default_user = access_find_user(broker, SLICE(DEFAULT_USER));
    for (struct client *client = client_after(broker, 0); client;
         client = client_after(broker, client->id))
        login_review(client);
}

static void install(struct broker *broker, struct user *user)
{
    struct user *old = access_find_user(broker, table_key(&user->node));
    if (old)
        table_remove(&broker->acl->users, &old->node);
    table_add(&broker->acl->users, &user->node);
    if (old) {
        tell_clients(broker);
        user_free(old);
    }
}

bool acl_set_user(struct broker *broker, struct slice name, const struct slice *rules, size_t count,
                  struct error *error)
{
    if (!user_check_name(name, error))
        return false;
    const struct user *old = access_find_user(broker, name);
    struct user *user = old ? user_copy(old) : user_new(name, context_of(broker));
    if (!user_apply(user, context_of(broker), rules, count, error) ||
        !check_exposure(broker->config, user, error)) {
        user_free(user);
        return false;
    }
    install(broker, user);
    return true;
}

bool acl_delete_user(struct broker *broker, struct slice name)
{
    struct user *user = access_find_user(broker, name);
    if (!user)
        return false;
    table_remove(&broker->acl->users, &user->node);
    tell_clients(broker);
    user_free(user);
    return true;
}

/* Loading. */

struct loader {
    struct broker *broker;
    struct table users;
};

/* The default user's line overrides `requirepass` only by giving passwords, or by `resetpass`. */
static void give_requirepass(const struct broker *broker, struct user *user,
                             const struct slice *rules, size_t count)
{
    struct slice password = slice_of(broker->config->requirepass);
    bool is_overridden = user_password_count(user) > 0;
    for (size_t i = 0; i < count; i++)
        is_overridden |= !user->takes_any_password && slice_is(rules[i], "resetpass");
    if (password.size && !is_overridden)
        user_set_password(user, password);
    else if (password.size && !user_has_password(user, password))
        logger_write(broker->logger, LEVEL_WARNING,
                     "'requirepass' is not used, since the default user's rules set its passwords");
}

static bool load_user(void *context, const struct slice *words, size_t count, struct error *error)
{
    struct loader *loader = context;
    const struct broker *broker = loader->broker;
    if (count == 0)
        return error_set(error, "a user needs a name");
    if (!user_check_name(words[0], error))
        return false;
    struct user *user = user_of(table_find(&loader->users, words[0]));
    if (user)
        return error_set(error, "user '%s' is defined twice", user_name(user));
    user = user_new(words[0], context_of(broker));
    table_add(&loader->users, &user->node);
    if (!user_apply(user, context_of(broker), words + 1, count - 1, error))
        return false;
    if (slice_equal(words[0], SLICE(DEFAULT_USER)))
        give_requirepass(broker, user, words + 1, count - 1);
    return check_exposure(broker->config, user, error);
}

static bool load_lines(struct loader *loader, const struct buffer *given, struct error *error)
{
    const struct user_line *lines = buffer_begin(given);
    for (size_t i = 0; i < BUFFER_COUNT(given, struct user_line); i++)
        if (!load_user(loader, buffer_begin(&lines[i].words),
                       BUFFER_COUNT(&lines[i].words, struct slice), error))
            return error_wrap(error, "%s", lines[i].origin);
    return true;
}

static bool load_users(struct loader *loader, struct error *error)
{
    const struct config *config = loader->broker->config;
    const struct access_config *access = &config->access;
    if (*access->file && buffer_size(&access->user_lines))
        return error_set(error, "define users in 'aclfile' or with 'user', not both");
    if (*access->file ? !acl_file_read(access->file, load_user, loader, error)
                      : !load_lines(loader, &access->user_lines, error))
        return false;
    if (table_find(&loader->users, SLICE(DEFAULT_USER)))
        return true;
    struct user *user = default_user_new(loader->broker);
    table_add(&loader->users, &user->node);
    return check_exposure(config, user, error);
}

bool acl_load(struct broker *broker, struct error *error)
{
    struct loader loader = {.broker = broker};
    bool loaded = load_users(&loader, error);
    struct table unused = loaded ? broker->acl->users : loader.users;
    if (loaded) {
        broker->acl->users = loader.users;
        tell_clients(broker);
    }
    table_clear(&unused, release_user, NULL);
    return loaded;
}

/* Saving. */

static void describe_for_file(const struct user *user, bool with_passwords, struct buffer *out)
{
    user_describe(user, with_passwords, out);
    if (!user->takes_any_password && user_password_count(user) == 0 &&
        strcmp(user_name(user), DEFAULT_USER) == 0)
        buffer_append(out, SLICE(" resetpass"));
}

bool acl_save(struct broker *broker, struct error *error)
{
    struct buffer listed = {0}, text = {0};
    acl_list_users(broker, &listed);
    struct user **users = buffer_begin(&listed);
    for (size_t i = 0; i < BUFFER_COUNT(&listed, struct user *); i++) {
        describe_for_file(users[i], true, &text);
        buffer_append(&text, SLICE("\n"));
    }
    bool saved = acl_file_write(broker->config->access.file, buffer_slice(&text), error);
    buffer_close(&listed);
    buffer_close(&text);
    return saved;
}

static void append_quoted_line(struct slice line, struct buffer *out)
{
    for (struct slice word; (word = words_take(&line)).size;) {
        words_append_quoted(out, word);
        buffer_append(out, line.size ? SLICE(" ") : SLICE("\n"));
    }
}

void acl_describe_users(const struct broker *broker, struct buffer *out)
{
    if (*broker->config->access.file)
        return;
    struct buffer listed = {0}, line = {0}, implied = {0};
    struct user *usual = default_user_new(broker);
    describe_for_file(usual, false, &implied);
    user_free(usual);
    acl_list_users(broker, &listed);
    struct user **users = buffer_begin(&listed);
    struct slice password = slice_of(broker->config->requirepass);
    for (size_t i = 0; i < BUFFER_COUNT(&listed, struct user *); i++) {
        bool has_only_requirepass = users[i] == broker->acl->default_user && password.size &&
                                    user_password_count(users[i]) == 1 &&
                                    user_has_password(users[i], password);
        buffer_clear(&line);
        describe_for_file(users[i], !has_only_requirepass, &line);
        if (!slice_equal(buffer_slice(&line), buffer_slice(&implied)))
            append_quoted_line(buffer_slice(&line), out);
    }
    buffer_close(&listed);
    buffer_close(&line);
    buffer_close(&implied);
}

/* CONFIG SET. */

static bool password_has_changed(const struct keeper *keeper)
{
    return strcmp(keeper->requirepass, keeper->broker->config->requirepass) != 0;
}

static struct user *default_user_to_be(const struct keeper *keeper)
{
    struct user *user = user_copy(keeper->acl.default_user);
    if (password_has_changed(keeper))
        user_set_password(user, slice_of(keeper->broker->config->requirepass));
    return user;
}

static bool check_config(struct config_listener *listener, struct error *error)
{
    struct keeper *keeper = CONTAINER_OF(listener, struct keeper, listener);
    struct buffer listed = {0};
    acl_list_users(keeper->broker, &listed);
    struct user **users = buffer_begin(&listed), *to_be = default_user_to_be(keeper);
    bool is_safe = true;
    for (size_t i = 0; is_safe && i < BUFFER_COUNT(&listed, struct user *); i++)
        is_safe = check_exposure(keeper->broker->config,
                                 users[i] == keeper->acl.default_user ? to_be : users[i], error);
    user_free(to_be);
    buffer_close(&listed);
    return is_safe;
}

static void follow_config(struct config_listener *listener)
{
    struct keeper *keeper = CONTAINER_OF(listener, struct keeper, listener);
    const struct config *config = keeper->broker->config;
    denials_trim(&keeper->acl.denials, (size_t)config->access.log_max_entries);
    if (!password_has_changed(keeper))
        return;
    install(keeper->broker, default_user_to_be(keeper));
    free(keeper->requirepass);
    keeper->requirepass = memory_text(slice_of(config->requirepass));
}

void acl_restore_requirepass(struct broker *broker)
{
    if (!*broker->config->requirepass)
        return;
    struct user *user = user_copy(broker->acl->default_user);
    user_set_password(user, slice_of(broker->config->requirepass));
    install(broker, user);
}

bool acl_open(struct broker *broker, struct error *error)
{
    struct keeper *keeper = memory_alloc(sizeof *keeper);
    *keeper = (struct keeper){
        .acl.nothing = permissions_for_user(SLICE(DEFAULT_USER), NULL),
        .broker = broker,
        .listener = {.apply = check_config, .commit = follow_config},
        .requirepass = memory_text(slice_of(broker->config->requirepass)),
    };
    chain_init(&keeper->acl.denials.entries);
    chain_append(&broker->config_listeners, &keeper->listener.link);
    broker->acl = &keeper->acl;
    return acl_load(broker, error);
}

void acl_close(struct broker *broker)
{
    if (!broker->acl)
        return;
    struct keeper *keeper = CONTAINER_OF(broker->acl, struct keeper, acl);
    link_remove(&keeper->listener.link);
    table_clear(&keeper->acl.users, release_user, NULL);
    permissions_unref(keeper->acl.nothing);
    denials_trim(&keeper->acl.denials, 0);
    free(keeper->requirepass);
    free(keeper);
    broker->acl = NULL;
}
