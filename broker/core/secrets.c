#include "broker/core/secrets.h"

#include "broker/core/setting.h"
#include "broker/resp/words.h"

static bool command_may_hold_secret(struct slice name)
{
    return slice_is(name, "auth") || slice_is(name, "weir.auth") || slice_is(name, "hello") ||
           slice_is(name, "migrate") || slice_is(name, "acl") || slice_is(name, "config");
}

/* Redis's too, which a client may send although weir does not have them. */
static bool names_secret(struct slice name)
{
    const struct setting *setting = setting_find(name);
    return (setting && (setting->flags & SETTING_SECRET)) || slice_is(name, "requirepass") ||
           slice_is(name, "masterauth") || slice_is(name, "primaryauth");
}

static bool is_secret_in_acl(const struct slice *argv, size_t argc, size_t index)
{
    enum { DRY_COMMAND = 3 };
    if (slice_is(argv[1], "dryrun"))
        return index > DRY_COMMAND &&
               (slice_is(argv[DRY_COMMAND], "acl") ||
                argument_is_secret(argv + DRY_COMMAND, argc - DRY_COMMAND, index - DRY_COMMAND));
    return index > 1 && slice_is(argv[1], "setuser");
}

bool argument_is_secret(const struct slice *argv, size_t argc, size_t index)
{
    struct slice name = argv[0];
    if (index == 0 || !command_may_hold_secret(name))
        return false;
    if (slice_is(name, "auth") || slice_is(name, "weir.auth"))
        return true;
    if (slice_is(name, "hello") || slice_is(name, "migrate")) {
        for (size_t back = 1; back <= 2 && back < index; back++)
            if (slice_is(argv[index - back], "auth") || slice_is(argv[index - back], "auth2"))
                return true;
        return false;
    }
    if (slice_is(name, "acl"))
        return is_secret_in_acl(argv, argc, index);
    return index > 2 && slice_is(argv[1], "set") && names_secret(argv[index - 1]);
}

struct slice name_without_secret(struct slice name)
{
    struct slice rest = name, first = words_take(&rest);
    return command_may_hold_secret(first) ? first : name;
}
