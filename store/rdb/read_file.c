#include <inttypes.h>

#include "store/base/number.h"
#include "store/keyspace/expiry.h"
#include "store/rdb/format.h"
#include "store/rdb/read.h"

enum { SHOWN_NAME_BYTES = 128 };

struct loader {
    struct rdb_input *input;
    struct database *database;
    struct buffer holder;
    int64_t expires_ms; /* of the next key */
};

bool rdb_blame_key(struct error *error, const struct database *database, struct slice name)
{
    struct buffer shown = {0};
    for (size_t i = 0; i < MIN_OF(name.size, SHOWN_NAME_BYTES); i++) {
        uint8_t byte = (uint8_t)name.data[i];
        bool is_plain = byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
        buffer_printf(&shown, is_plain ? "%c" : "\\x%02x", byte);
    }
    error_wrap(error, "key \"%.*s\"%s in database %u", (int)shown.end, buffer_slice(&shown).data,
               name.size > SHOWN_NAME_BYTES ? "..." : "", database->index);
    buffer_close(&shown);
    return false;
}

/* 0 if there is none. */
static size_t magic_size(struct slice start)
{
    static const char *const magics[] = {"REDIS", "VALKEY"};
    for (size_t i = 0; i < COUNT_OF(magics); i++)
        if (start.size >= strlen(magics[i]) && !memcmp(start.data, magics[i], strlen(magics[i])))
            return strlen(magics[i]);
    return 0;
}

bool rdb_is_file(struct slice start)
{
    return magic_size(start) > 0;
}

static bool read_header(struct rdb_input *input)
{
    struct slice header;
    uint64_t version;
    if (!rdb_take(input, RDB_HEADER_BYTES, &header))
        return false;
    if (!rdb_is_file(header) ||
        !number_parse_unsigned(slice_skip(header, magic_size(header)), &version))
        return error_set(input->error, "it is not an RDB file");
    input->version = (unsigned)version;
    return rdb_version_is_known(version) ||
           rdb_unsupported(input, "RDB version %u, only those up to Redis 8.8 and Valkey 9.1",
                           input->version);
}

static bool read_key(struct loader *loader, uint8_t type)
{
    struct rdb_input *input = loader->input;
    struct database *database = loader->database;
    struct slice name;
    if (!rdb_take_string(input, &loader->holder, &name) || !rdb_admit(input, name))
        return false;
    struct key *key = NULL;
    if (database_peek(database, name))
        rdb_damaged(input, "the key is repeated");
    else
        key = rdb_read_value(input, type, database, name);
    if (!key)
        return rdb_blame_key(input->error, database, name);
    key_set_expiry(database, key, loader->expires_ms);
    loader->expires_ms = 0;
    /* Old releases could save an empty collection, which Redis too passes over. */
    key_changed(database, key, EVENT_GENERIC, "restore");
    return true;
}

static bool read_deadline(struct loader *loader, size_t size, int64_t unit_ms)
{
    int64_t deadline;
    if (!rdb_take_signed(loader->input, size, &deadline))
        return false;
    loader->expires_ms = MAX_OF(deadline * unit_ms, 1);
    return true;
}

static bool read_select(struct loader *loader)
{
    struct keyspace *keyspace = loader->database->keyspace;
    uint64_t index;
    if (!rdb_take_length(loader->input, &index))
        return false;
    if (index >= keyspace->database_count)
        return error_set(loader->input->error,
                         "it has keys in database %" PRIu64 ", and `databases` is only %u", index,
                         keyspace->database_count);
    loader->database = &keyspace->databases[index];
    return true;
}

static bool skip_strings(struct loader *loader, unsigned count)
{
    for (struct slice string; count > 0; count--)
        if (!rdb_take_string(loader->input, &loader->holder, &string))
            return false;
    return true;
}

static bool read_item(struct loader *loader, uint8_t code)
{
    struct rdb_input *input = loader->input;
    switch (code) {
    case RDB_SELECT:
        return read_select(loader);
    case RDB_DEADLINE_MS:
        return read_deadline(loader, 8, 1);
    case RDB_DEADLINE_SECONDS:
        return read_deadline(loader, 4, 1000);
    case RDB_NOTE:
        return skip_strings(loader, 2);
    /* weir does not store how keys have been used. */
    case RDB_FREQUENCY:
        return rdb_take_byte(input, &code);
    case RDB_IDLE_TIME:
        return rdb_skip_lengths(input, 1);
    case RDB_DATABASE_SIZES:
        return rdb_skip_lengths(input, 2);
    case RDB_SLOT_SIZES:
        return rdb_skip_lengths(input, 3);
    case RDB_MODULE_DATA:
        return rdb_refuse_module(input);
    case RDB_FUNCTION:
    case RDB_EARLY_FUNCTION:
        return rdb_unsupported(input, "functions (FUNCTION LIST shows them)");
    case RDB_KEY_METADATA:
        return rdb_unsupported(input, input->version == RDB_VERSION_VALKEY
                                          ? "a slot migration that is under way"
                                          : "data that modules attach to keys");
    default:
        return read_key(loader, code);
    }
}

static bool read_items(struct loader *loader)
{
    for (uint8_t code; rdb_take_byte(loader->input, &code);) {
        if (code == RDB_END)
            return true;
        if (!read_item(loader, code))
            break;
    }
    return false;
}

static bool read_checksum(struct rdb_input *input)
{
    if (input->version < RDB_VERSION_FIRST_CHECKSUMMED)
        return true;
    uint64_t actual = rdb_input_checksum(input);
    int64_t stated;
    /* `rdbchecksum no` writes 0. */
    return rdb_take_signed(input, 8, &stated) && (stated == 0 || (uint64_t)stated == actual ||
                                                  rdb_damaged(input, "its checksum is wrong"));
}

bool rdb_read_file(struct rdb_input *input, struct keyspace *keyspace)
{
    struct loader loader = {input, .database = keyspace->databases};
    bool was_read = read_header(input) && read_items(&loader) && read_checksum(input);
    buffer_close(&loader.holder);
    return was_read;
}
