#include "broker/core/key_rights.h"

#include "broker/resp/words.h"

struct key_rights {
    unsigned first, others;
    const char *commands;
    /* Optional. The rights that a call's options add. */
    unsigned (*more)(const struct slice *argv, size_t argc);
};

enum { READ = RIGHT_READ, WRITE = RIGHT_WRITE, BOTH = READ | WRITE };

static unsigned more_for_set(const struct slice *argv, size_t argc)
{
    for (size_t i = 3; i < argc; i++)
        if (slice_is(argv[i], "get"))
            return READ;
    return 0;
}

static unsigned more_for_bitfield(const struct slice *argv, size_t argc)
{
    size_t at = 2;
    while (at < argc && (slice_is(argv[at], "get") || slice_is(argv[at], "overflow")))
        at += slice_is(argv[at], "get") ? 3 : 2;
    return at == argc ? 0 : WRITE;
}

static const struct key_rights reads = {READ, READ, "", NULL}, adds = {WRITE, WRITE, "", NULL},
                               changes = {BOTH, BOTH, "", NULL};

/* Where Redis asks for less than the flags suggest. A command that is not here is safe. */
static const struct key_rights exceptions[] = {
    {0, 0,
     "exists hexists hlen hstrlen llen memory|usage object|encoding object|freq object|idletime "
     "object|refcount scard sismember strlen touch type watch xlen zcard",
     NULL},
    {WRITE, WRITE,
     "append del expire expireat hdel hmset hset hsetnx linsert lrem lset ltrim mset msetnx "
     "persist pexpire pexpireat pfadd psetex restore sadd setex setnx setrange srem unlink xack "
     "xackdel xautoclaim xcfgset xclaim xdel xdelex xgroup|create xgroup|createconsumer "
     "xgroup|delconsumer xgroup|destroy xgroup|setid xidmprecord xnack xsetid xtrim zadd zrem "
     "zremrangebylex zremrangebyrank zremrangebyscore",
     NULL},
    {BOTH, WRITE, "blmove brpoplpush lmove rename renamenx rpoplpush smove weir.lease weir.policy",
     NULL},
    {WRITE, READ,
     "bitop sdiffstore sinterstore sunionstore zdiffstore zinterstore zrangestore zunionstore",
     NULL},
    {READ, WRITE, "copy sort", NULL},
    {BOTH, READ, "pfmerge", NULL},
    {READ, READ, "pfdebug xreadgroup", NULL},
    {WRITE, WRITE, "set", more_for_set},
    {READ, READ, "bitfield", more_for_bitfield},
};

void key_rights_assign(struct command_entry *entry)
{
    unsigned flags = entry->command.flags;
    if (flags & COMMAND_ONLY_ADDS)
        entry->key_rights = &adds;
    else
        entry->key_rights = flags & COMMAND_READONLY ? &reads : &changes;
    for (size_t i = 0; i < COUNT_OF(exceptions); i++)
        if (words_include(exceptions[i].commands, slice_of(entry->full_name)))
            entry->key_rights = &exceptions[i];
}

unsigned key_rights_needed(const struct command_entry *entry, const struct slice *argv, size_t argc,
                           size_t ordinal)
{
    const struct key_rights *rights = entry->key_rights;
    return (ordinal == 0 ? rights->first : rights->others) |
           (rights->more ? rights->more(argv, argc) : 0);
}
