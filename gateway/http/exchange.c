#include "gateway/http/exchange.h"

/* | struct exchange, whose slices point nowhere | text | login's words | command's words | */

static void pack_words(struct buffer *packed, const struct exchange_command *command)
{
    for (size_t i = 0; i < command->argc; i++)
        buffer_append(packed, command->argv[i]);
}

void exchange_pack(struct buffer *packed, const struct exchange *exchange)
{
    buffer_append(packed, (struct slice){(const char *)exchange, sizeof *exchange});
    buffer_append(packed, exchange->text);
    pack_words(packed, &exchange->login);
    pack_words(packed, &exchange->command);
}

static const char *point_at(const char *in, struct slice *slices, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        slices[i].data = in;
        in += slices[i].size;
    }
    return in;
}

size_t exchange_unpack(struct slice packed, struct exchange *exchange)
{
    memcpy(exchange, packed.data, sizeof *exchange);
    const char *in = point_at(packed.data + sizeof *exchange, &exchange->text, 1);
    in = point_at(in, exchange->login.argv, exchange->login.argc);
    in = point_at(in, exchange->command.argv, exchange->command.argc);
    return (size_t)(in - packed.data);
}
