#include "broker/core/setting.h"

size_t setting_count(void)
{
    return weir_settings.count + ignored_settings.count + unsupported_settings.count;
}

const struct setting *setting_at(size_t index)
{
    if (index < weir_settings.count)
        return &weir_settings.items[index];
    index -= weir_settings.count;
    if (index < ignored_settings.count)
        return &ignored_settings.items[index];
    return &unsupported_settings.items[index - ignored_settings.count];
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

bool setting_parse(const struct setting *setting, struct config *config, struct slice text,
                   struct error *error)
{
    /* Values are kept as C strings, and a password must not be cut short in silence. */
    if (memchr(text.data, '\0', text.size))
        return error_set(error, "argument must not contain a NUL byte");
    return setting->type->parse(setting, config, text, error);
}
