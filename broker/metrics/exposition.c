#include "broker/metrics/exposition.h"

#include <inttypes.h>

#include "store/base/number.h"
#include "store/base/utf8.h"

void exposition_family(struct buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP weir_%s %s\n# TYPE weir_%s %s\n", name, help, name, type);
}

void exposition_label(struct buffer *labels, const char *name, struct slice value)
{
    static const char hex[] = "0123456789ABCDEF";
    buffer_printf(labels, "%s%s=\"", buffer_size(labels) ? "," : "", name);
    char *out = buffer_reserve(labels, 3 * value.size + 1);
    while (value.size) {
        uint8_t byte = (uint8_t)value.data[0];
        size_t size =
            byte > 0x7f ? utf8_character_size(value) : byte >= ' ' && byte != '%' && byte != 0x7f;
        if (byte == '"' || byte == '\\')
            *out++ = '\\';
        out = slice_write(out,
                          size ? (struct slice){value.data, size}
                               : (struct slice){(char[]){'%', hex[byte >> 4], hex[byte & 15]}, 3});
        value = slice_skip(value, MAX_OF(size, 1));
    }
    buffer_commit(labels, slice_write(out, SLICE("\"")));
}

static void begin_sample(struct buffer *out, const char *name, struct slice labels)
{
    buffer_append(out, SLICE("weir_"));
    buffer_append(out, slice_of(name));
    if (labels.size) {
        buffer_append(out, SLICE("{"));
        buffer_append(out, labels);
        buffer_append(out, SLICE("}"));
    }
    buffer_append(out, SLICE(" "));
}

void exposition_sample(struct buffer *out, const char *name, struct slice labels, uint64_t value)
{
    begin_sample(out, name, labels);
    buffer_commit(out, number_write_unsigned(buffer_reserve(out, NUMBER_MAX_DIGITS), value));
    buffer_append(out, SLICE("\n"));
}

void exposition_seconds(struct buffer *out, const char *name, struct slice labels,
                        uint64_t microseconds)
{
    begin_sample(out, name, labels);
    buffer_printf(out, "%" PRIu64 ".%06" PRIu64 "\n", microseconds / 1000000,
                  microseconds % 1000000);
}

void exposition_choice(struct buffer *out, const char *name, const char *label, const char *choice,
                       uint64_t value)
{
    struct buffer labels = {0};
    exposition_label(&labels, label, slice_of(choice));
    exposition_sample(out, name, buffer_slice(&labels), value);
    buffer_close(&labels);
}

void exposition_counter(struct buffer *out, const char *name, uint64_t value, const char *help)
{
    exposition_family(out, name, "counter", help);
    exposition_sample(out, name, SLICE(""), value);
}

void exposition_gauge(struct buffer *out, const char *name, uint64_t value, const char *help)
{
    exposition_family(out, name, "gauge", help);
    exposition_sample(out, name, SLICE(""), value);
}

void exposition_duration(struct buffer *out, const char *name, int64_t microseconds,
                         const char *help)
{
    exposition_family(out, name, "gauge", help);
    exposition_seconds(out, name, SLICE(""), (uint64_t)MAX_OF(microseconds, 0));
}
