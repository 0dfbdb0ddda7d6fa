#include "broker/core/setting.h"

static const struct setting_list *const lists[] = {
    &weir_settings,       &access_settings,  &tls_settings,        &replication_settings,
    &monitoring_settings, &ignored_settings, &unsupported_settings};

size_t setting_count(void)
{
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        count += lists[i]->count;
    return count;
}

const struct setting *setting_at(size_t index)
{
    const struct setting_list *const *list = lists;
    for (; index >= (*list)->count; list++)
        index -= (*list)->count;
    return &(*list)->items[index];
}

const struct setting *setting_find(struct slice name)
{
    for (size_t i = 0; i < setting_count(); i++) {
        const struct setting *setting = setting_at(i);
        if (slice_is(name, setting->name) || (setting->alias && slice_is(name, setting->alias)))
            return setting;
    }
    return NULL;
}

size_t setting_index(const struct setting *setting)
{
    size_t index = 0;
    while (setting_at(index) != setting)
        index++;
    return index;
}

const struct setting *setting_find_by_secret_file(struct slice name)
{
    size_t stem_size = name.size - MIN_OF(name.size, strlen(SECRET_FILE_SUFFIX));
    if (!slice_is(slice_skip(name, stem_size), SECRET_FILE_SUFFIX))
        return NULL;
    const struct setting *setting = setting_find((struct slice){name.data, stem_size});
    return setting && setting_is_single_secret(setting) ? setting : NULL;
}

bool setting_parse(const struct setting *setting, struct config *config, struct slice text,
                   struct error *error)
{
    /* Values are kept as C strings, and a password must not be cut short in silence. */
    if (memchr(text.data, '\0', text.size))
        return error_set(error, "argument must not contain a NUL byte");
    return setting->type->parse(setting, config, text, error);
}
