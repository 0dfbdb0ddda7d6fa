/* notify-keyspace-events. */
#include "broker/core/setting.h"
#include "store/keyspace/keyspace.h"

/* Letter i stands for bit i of enum event_class. Redis's `d`, for modules, is taken and shown. */
static const char class_letters[] = "g$lshzxetmnd";

enum { EVENT_MODULE = EVENT_NEW << 1, ALL_CLASSES = (EVENT_MISS - 1) | EVENT_MODULE };

static bool parse(UNUSED const struct setting *setting, struct config *config, struct slice text,
                  struct error *error)
{
    unsigned classes = 0;
    for (size_t i = 0; i < text.size; i++) {
        char letter = text.data[i];
        const char *known = memchr(class_letters, letter, sizeof class_letters - 1);
        if (known)
            classes |= 1U << (known - class_letters);
        else if (letter == 'A')
            classes |= ALL_CLASSES;
        else if (letter != 'K' && letter != 'E')
            return error_set(error, "Invalid event class character. Use 'Ag$lshzxeKEtmdn'.");
    }
    config->notify_classes = classes;
    config->notify_by_key = memchr(text.data, 'K', text.size);
    config->notify_by_event = memchr(text.data, 'E', text.size);
    return true;
}

static void append_letters(struct buffer *out, unsigned classes, const char *letters)
{
    for (; *letters; letters++)
        if (classes & 1U << (strchr(class_letters, *letters) - class_letters))
            buffer_append(out, (struct slice){letters, 1});
}

static void format(UNUSED const struct setting *setting, const struct config *config,
                   struct buffer *out)
{
    unsigned classes = config->notify_classes;
    if ((classes & ALL_CLASSES) == ALL_CLASSES) {
        buffer_append(out, SLICE("A"));
        classes &= ~ALL_CLASSES;
    }
    append_letters(out, classes, "g$lshzxetdn");
    buffer_printf(out, "%s%s", config->notify_by_key ? "K" : "",
                  config->notify_by_event ? "E" : "");
    append_letters(out, classes, "m");
}

const struct setting_type setting_event_classes = {.parse = parse, .format = format};
