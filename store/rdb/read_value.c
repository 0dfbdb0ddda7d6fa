#include <math.h>

#include "store/keyspace/hash_changes.h"
#include "store/keyspace/list_changes.h"
#include "store/keyspace/set_changes.h"
#include "store/keyspace/stream_changes.h"
#include "store/keyspace/string_changes.h"
#include "store/keyspace/zset_changes.h"
#include "store/rdb/format.h"
#include "store/rdb/packed.h"
#include "store/rdb/read.h"

static const struct layout {
    enum value_type type;
    enum packing packing;
} layouts[] = {
    [RDB_STRING] = {TYPE_STRING, PACKING_NONE},
    [RDB_LIST] = {TYPE_LIST, PACKING_NONE},
    [RDB_LIST_ZIPLIST] = {TYPE_LIST, PACKING_ZIPLIST},
    [RDB_LIST_OF_ZIPLISTS] = {TYPE_LIST, PACKING_ZIPLIST},
    [RDB_LIST_OF_LISTPACKS] = {TYPE_LIST, PACKING_LISTPACK},
    [RDB_SET] = {TYPE_SET, PACKING_NONE},
    [RDB_SET_INTSET] = {TYPE_SET, PACKING_INTSET},
    [RDB_SET_LISTPACK] = {TYPE_SET, PACKING_LISTPACK},
    [RDB_HASH] = {TYPE_HASH, PACKING_NONE},
    [RDB_HASH_ZIPLIST] = {TYPE_HASH, PACKING_ZIPLIST},
    [RDB_HASH_LISTPACK] = {TYPE_HASH, PACKING_LISTPACK},
    [RDB_VALKEY_HASH_WITH_DEADLINES] = {TYPE_HASH, PACKING_NONE},
    [RDB_HASH_WITH_DEADLINES] = {TYPE_HASH, PACKING_NONE},
    [RDB_HASH_LISTPACK_WITH_DEADLINES] = {TYPE_HASH, PACKING_LISTPACK},
    [RDB_ZSET] = {TYPE_ZSET, PACKING_NONE},
    [RDB_ZSET_ZIPLIST] = {TYPE_ZSET, PACKING_ZIPLIST},
    [RDB_ZSET_LISTPACK] = {TYPE_ZSET, PACKING_LISTPACK},
    [RDB_STREAM] = {TYPE_STREAM, PACKING_LISTPACK},
    [RDB_STREAM_WITH_COUNTERS] = {TYPE_STREAM, PACKING_LISTPACK},
    [RDB_STREAM_WITH_ACTIVE_TIMES] = {TYPE_STREAM, PACKING_LISTPACK},
    [RDB_STREAM_WITH_PRODUCERS] = {TYPE_STREAM, PACKING_LISTPACK},
    [RDB_STREAM_WITH_RELEASES] = {TYPE_STREAM, PACKING_LISTPACK},
};

struct builder {
    struct rdb_input *input;
    enum rdb_type type;
    struct database *database;
    struct key *key;
    struct buffer holders[2];
    struct block staged; /* of a list: the elements not yet pushed */
    void *large;         /* a hash, set or sorted set that is being built at its final size */
};

/* An element of a list, a member, or a field. */
struct element {
    struct slice name, value;
    double score;
    bool expires;
};

static bool add_new_scored(struct builder *builder, const struct element *element)
{
    if (builder->large)
        return zset_build_add(builder->large, element->name, element->score);
    struct zset_place place;
    if (zset_find(zset_of(builder->key), element->name, &place))
        return false;
    zset_put(builder->database, builder->key, &place, element->score);
    return true;
}

static void push_staged(struct builder *builder)
{
    if (builder->staged.count == 0)
        return;
    list_append_block(builder->database, builder->key, &builder->staged);
    block_drop(&builder->staged, BLOCK_FRONT, builder->staged.count);
    block_rewind(&builder->staged, BLOCK_BACK);
    backlog_relieve(&builder->database->keyspace->backlog);
}

static inline void add_to_list(struct builder *builder, struct slice element)
{
    struct block *staged = &builder->staged;
    if (UNLIKELY(!block_has_room(staged, BLOCK_BACK, element.size))) {
        push_staged(builder);
        if (frame_size(element.size) > BLOCK_BYTES) {
            list_push(builder->database, builder->key, SEQUENCE_TAIL, element);
            return backlog_relieve(&builder->database->keyspace->backlog);
        }
        if (!staged->memory)
            block_reshape(staged, 0, BLOCK_BYTES);
    }
    slice_write(block_push(staged, BLOCK_BACK, element.size), element);
}

static bool add(struct builder *builder, const struct element *element)
{
    struct rdb_input *input = builder->input;
    struct database *database = builder->database;
    struct key *key = builder->key;
    if (element->expires)
        return rdb_unsupported(input, "hash fields that expire");
    if (!rdb_admit(input, element->name))
        return false;
    switch (key->type) {
    case TYPE_STRING:
        string_set(database, key, element->name);
        return true;
    case TYPE_LIST:
        add_to_list(builder, element->name);
        return true;
    case TYPE_SET:
        return (builder->large ? dictionary_build_add(builder->large, element->name, SLICE(""))
                               : set_add(database, key, element->name)) ||
               rdb_damaged(input, "a member is repeated");
    case TYPE_HASH:
        return rdb_admit(input, element->value) &&
               ((builder->large
                     ? dictionary_build_add(builder->large, element->name, element->value)
                     : hash_put(database, key, element->name, element->value)) ||
                rdb_damaged(input, "a field is repeated"));
    default:
        return (!isnan(element->score) && add_new_scored(builder, element)) ||
               rdb_damaged(input, "a member is repeated, or its score is not a number");
    }
}

static bool read_element(void *context)
{
    struct builder *builder = context;
    struct rdb_input *input = builder->input;
    struct element element = {0};
    uint64_t lifetime = 0;
    int64_t deadline = -1, score = 0;
    if ((builder->type == RDB_HASH_WITH_DEADLINES && !rdb_take_length(input, &lifetime)) ||
        !rdb_take_string(input, &builder->holders[0], &element.name) ||
        (builder->key->type == TYPE_HASH &&
         !rdb_take_string(input, &builder->holders[1], &element.value)) ||
        (builder->type == RDB_VALKEY_HASH_WITH_DEADLINES &&
         !rdb_take_signed(input, 8, &deadline)) ||
        (builder->type == RDB_ZSET && !rdb_take_signed(input, 8, &score)))
        return false;
    element.score = zset_score_from_bits((uint64_t)score);
    element.expires = lifetime != 0 || deadline != -1;
    return add(builder, &element);
}

static bool read_packed(void *context)
{
    struct builder *builder = context;
    enum value_type type = builder->key->type;
    struct slice bytes;
    if (!rdb_take_packed(builder->input, &builder->holders[0], &bytes))
        return false;
    struct packed packed;
    bool is_sound = packed_open(&packed, layouts[builder->type].packing, bytes);
    while (is_sound && packed.rest.size > 0) {
        struct packed_item name, value = {0};
        int64_t deadline = 0;
        double score = 0;
        is_sound = packed_next(&packed, &name) &&
                   (type == TYPE_LIST || type == TYPE_SET || packed_next(&packed, &value)) &&
                   (type != TYPE_ZSET || number_parse_double(value.text, &score)) &&
                   (builder->type != RDB_HASH_LISTPACK_WITH_DEADLINES ||
                    packed_next_integer(&packed, &deadline));
        if (is_sound && !add(builder, &(struct element){name.text, value.text, score, deadline}))
            return false;
    }
    return (is_sound && packed_is_complete(&packed)) ||
           rdb_damaged(builder->input, "a packed value is malformed");
}

static bool read_list_node(void *context)
{
    struct builder *builder = context;
    uint64_t kind;
    if (!rdb_take_length(builder->input, &kind))
        return false;
    if (kind == RDB_NODE_PLAIN)
        return read_element(builder);
    return kind == RDB_NODE_PACKED ? read_packed(builder)
                                   : rdb_damaged(builder->input, "a list node is of no known kind");
}

/* Stages up to `count` short strings that are at hand, and returns how many. It works on copies,
 * which stay in registers although bytes are being stored. */
static uint64_t stage_short_strings(struct builder *builder, uint64_t count)
{
    struct rdb_input *input = builder->input;
    struct block staged = builder->staged;
    /* Each takes as much of the allowance as of the input. */
    const char *at = input->rest.data, *end = at + MIN_OF(input->rest.size, input->allowance);
    uint64_t taken = 0;
    for (; taken < count && at < end; taken++) {
        size_t size = (uint8_t)*at;
        if (size >= RDB_LENGTH_14_BITS || size >= (size_t)(end - at) ||
            !block_has_room(&staged, BLOCK_BACK, size))
            break;
        slice_write(block_push(&staged, BLOCK_BACK, size), (struct slice){at + 1, size});
        at += 1 + size;
    }
    size_t used = (size_t)(at - input->rest.data);
    input->allowance -= used;
    input->rest = slice_skip(input->rest, used);
    builder->staged = staged;
    return taken;
}

/* As read_element for each, with nothing to decide. */
static bool read_list(struct builder *builder)
{
    uint64_t count;
    if (!rdb_take_length(builder->input, &count))
        return false;
    for (struct slice element; count > 0; count--) {
        if (!rdb_take_string(builder->input, &builder->holders[0], &element) ||
            !rdb_admit(builder->input, element))
            return false;
        add_to_list(builder, element);
        count -= stage_short_strings(builder, count - 1);
    }
    return true;
}

static bool read_collection(struct builder *builder)
{
    uint64_t count;
    if (!rdb_take_length(builder->input, &count))
        return false;
    /* The count is not trusted with much memory: past this, the table grows as usual. */
    enum { MOST_RESERVED = 1 << 20 };
    uint64_t reserved = MIN_OF(count, (uint64_t)MOST_RESERVED);
    enum value_type type = builder->key->type;
    if (reserved <= rdb_input_left(builder->input))
        builder->large = type == TYPE_ZSET ? (void *)zset_build_begin(reserved)
                                           : dictionary_build_begin(reserved);
    bool is_sound = true;
    for (; is_sound && count > 0; count--)
        is_sound = read_element(builder);
    if (builder->large && type == TYPE_ZSET)
        zset_adopt(builder->database, builder->key, builder->large);
    else if (builder->large)
        (type == TYPE_SET ? set_adopt : hash_adopt)(builder->database, builder->key,
                                                    builder->large);
    return is_sound;
}

static bool read_body(struct builder *builder)
{
    enum rdb_type type = builder->type;
    int64_t soonest_deadline;
    if ((type == RDB_HASH_WITH_DEADLINES || type == RDB_HASH_LISTPACK_WITH_DEADLINES) &&
        !rdb_take_signed(builder->input, 8, &soonest_deadline))
        return false;
    if (type == RDB_STRING)
        return read_element(builder);
    if (type == RDB_LIST)
        return read_list(builder);
    if (type == RDB_SET || type == RDB_HASH || type == RDB_ZSET)
        return read_collection(builder);
    if (type == RDB_LIST_OF_ZIPLISTS)
        return rdb_take_each(builder->input, builder, read_packed);
    if (type == RDB_LIST_OF_LISTPACKS)
        return rdb_take_each(builder->input, builder, read_list_node);
    return layouts[type].packing ? read_packed(builder)
                                 : rdb_take_each(builder->input, builder, read_element);
}

static bool check_type(struct rdb_input *input, uint8_t type)
{
    /* From that type on, Redis and Valkey number theirs differently. */
    bool is_foreign =
        type >= RDB_VALKEY_HASH_WITH_DEADLINES &&
        (input->version == RDB_VERSION_VALKEY) != (type == RDB_VALKEY_HASH_WITH_DEADLINES);
    if (type == RDB_MODULE)
        return rdb_refuse_module(input);
    if (type == RDB_ARRAY && !is_foreign)
        return rdb_unsupported(input, "arrays");
    if (is_foreign || type >= COUNT_OF(layouts) || !layouts[type].type)
        return error_set(input->error, "the data is damaged, or of an unknown type (%u)", type);
    return true;
}

struct key *rdb_read_value(struct rdb_input *input, uint8_t type, struct database *database,
                           struct slice name)
{
    if (!check_type(input, type))
        return NULL;
    if (layouts[type].type == TYPE_STREAM) {
        struct key *key = stream_create(database, name);
        return rdb_read_stream(input, type, database, key) ? key : NULL;
    }
    struct builder builder = {input, type, database,
                              .key = key_create(database, name, layouts[type].type)};
    bool was_read = read_body(&builder);
    push_staged(&builder);
    block_close(&builder.staged);
    buffer_close(&builder.holders[0]);
    buffer_close(&builder.holders[1]);
    return was_read ? builder.key : NULL;
}
