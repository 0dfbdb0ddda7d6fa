#include "store/types/parcel.h"

#include "store/base/number.h"
#include "store/base/varint.h"

#define PARCEL_MAX_BYTES (3 * (size_t)GIB)
#define ARGUMENT_MAX_BYTES (2 * (size_t)GIB)
#define SERIAL_COUNTER_MASK ((UINT64_C(1) << SERIAL_COUNTER_BITS) - 1)

bool parcel_fits(const struct parcel *parcel)
{
    return parcel->body.size <= ARGUMENT_MAX_BYTES &&
           parcel_packed_size(parcel) <= PARCEL_MAX_BYTES + parcel->error.size &&
           parcel->error.size <= MIB;
}

/* The command's name, in upper case. */
static const char *parcel_verb_name(enum parcel_verb verb)
{
    static const char *const names[VERB_LIMIT] = {"LPUSH", "RPUSH", "XADD", "PUBLISH"};
    return names[verb];
}

/* In two parts, so that no client takes it for a number and rounds it. */
struct slice parcel_id(const struct parcel *parcel, char room[SERIAL_TEXT_MAX_BYTES])
{
    if (parcel->id.size)
        return parcel->id;
    char *out = number_write_unsigned(room, parcel->serial >> SERIAL_COUNTER_BITS);
    *out++ = '-';
    out = number_write_unsigned(out, parcel->serial & SERIAL_COUNTER_MASK);
    return (struct slice){room, (size_t)(out - room)};
}

bool serial_parse(struct slice id, uint64_t *serial)
{
    const char *dash = id.size ? memchr(id.data, '-', id.size) : NULL;
    if (!dash)
        return false;
    struct slice first = {id.data, (size_t)(dash - id.data)};
    int64_t ms, counter;
    if (!number_parse(first, &ms) || !number_parse(slice_skip(id, first.size + 1), &counter) ||
        (uint64_t)ms > UINT64_MAX >> SERIAL_COUNTER_BITS || (uint64_t)counter > SERIAL_COUNTER_MASK)
        return false;
    *serial = (uint64_t)ms << SERIAL_COUNTER_BITS | (uint64_t)counter;
    return true;
}

static size_t string_size(struct slice string)
{
    return varint_size(string.size) + string.size;
}

static char *string_write(char *out, struct slice string)
{
    return slice_write(varint_write(out, string.size), string);
}

static const char *string_read(const char *in, struct slice *string)
{
    uint64_t size;
    in = varint_read(in, &size);
    *string = (struct slice){in, size};
    return in + size;
}

void arguments_add(struct buffer *body, struct slice argument)
{
    string_write(buffer_extend(body, string_size(argument)), argument);
}

bool arguments_are_valid(enum parcel_verb verb, struct slice body)
{
    size_t count = 0;
    for (struct slice argument; body.size > 0; count++)
        if (!varint_take_bytes(&body, &argument))
            return false;
    return verb == VERB_PUBLISH ? count == 1 : count >= (verb == VERB_XADD ? 3 : 1);
}

void parcel_command(const struct parcel *message, struct slice name, struct buffer *words)
{
    *BUFFER_PUSH(words, struct slice) = slice_of(parcel_verb_name(message->verb));
    *BUFFER_PUSH(words, struct slice) = name;
    for (struct slice rest = message->body, argument; varint_take_bytes(&rest, &argument);)
        *BUFFER_PUSH(words, struct slice) = argument;
}

size_t parcel_packed_size(const struct parcel *parcel)
{
    size_t size = sizeof(struct packed_parcel) + string_size(parcel->id) + parcel->body.size;
    if (parcel->state == PARCEL_FAILED)
        size += string_size(parcel->error);
    if (parcel->state >= PARCEL_LEASED)
        size += varint_size(parcel->deliveries);
    if (parcel->state == PARCEL_LEASED)
        size += varint_size(parcel->max_deliveries) + varint_size(parcel->first_serial) +
                string_size(parcel->dead_letter);
    return size;
}

void parcel_pack(struct packed_parcel *packed, const struct parcel *parcel)
{
    packed->serial = parcel->serial;
    packed->due = (uint64_t)parcel->due;
    packed->state = parcel->state;
    packed->verb = parcel->verb;
    packed->is_gone = false;
    char *out = string_write(packed->bytes, parcel->id);
    if (parcel->state == PARCEL_FAILED)
        out = string_write(out, parcel->error);
    if (parcel->state >= PARCEL_LEASED)
        out = varint_write(out, parcel->deliveries);
    if (parcel->state == PARCEL_LEASED) {
        out = varint_write(varint_write(out, parcel->max_deliveries), parcel->first_serial);
        out = string_write(out, parcel->dead_letter);
    }
    packed->size = (uint32_t)(slice_write(out, parcel->body) - (char *)packed);
}

struct parcel parcel_unpack(const struct packed_parcel *packed)
{
    struct parcel parcel = {.state = packed->state,
                            .serial = packed->serial,
                            .due = (int64_t)packed->due,
                            .verb = packed->verb};
    const char *in = string_read(packed->bytes, &parcel.id);
    if (parcel.state == PARCEL_FAILED)
        in = string_read(in, &parcel.error);
    if (parcel.state >= PARCEL_LEASED)
        in = varint_read(in, &parcel.deliveries);
    if (parcel.state == PARCEL_LEASED) {
        in = varint_read(varint_read(in, &parcel.max_deliveries), &parcel.first_serial);
        in = string_read(in, &parcel.dead_letter);
    }
    parcel.body = (struct slice){in, (size_t)((const char *)packed + packed->size - in)};
    return parcel;
}

struct slice packed_parcel_id(const struct packed_parcel *packed)
{
    struct slice id;
    string_read(packed->bytes, &id);
    return id;
}
