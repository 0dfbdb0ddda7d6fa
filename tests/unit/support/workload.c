#include "tests/unit/support/workload.h"

#include <stdlib.h>

#include "store/base/memory.h"
#include "tests/unit/support/digest.h"
#include "tests/unit/support/rig.h"

/* In these, @ is a digit that picks a key, # a small number, ~ a large one, and ^ a database. $ is
 * a short text and & a long one. */
#define REPEAT(count, call) "EVAL \"for i=1," #count " do redis.call(" call ") end\" 1 "

/* Each is large enough to be saved in several steps. */
static const char *const fills[] = {
    REPEAT(16, "'rpush',KEYS[1],i..ARGV[1]") "list0 &",
    REPEAT(12, "'xadd',KEYS[1],'*','f',ARGV[1]") "stream0 &",
    REPEAT(200, "'hset',KEYS[1],i,string.rep(i,120)") "hash0",
    REPEAT(1100, "'sadd',KEYS[1],'m'..i") "set0",
    REPEAT(1100, "'zadd',KEYS[1],i%7,'m'..i") "zset0",
    REPEAT(9, "'setrange',KEYS[1],i*9000,ARGV[1]") "string0 $",
    "EVAL \"redis.pcall('xgroup','create',KEYS[1],'g','$$','mkstream') "
    "for i=1,3000 do redis.call('xadd',KEYS[1],'*','f','') end "
    "redis.call('xreadgroup','group','g','c0','streams',KEYS[1],'>')\" 1 stream1",
};

static const char *const changes[] = {
    "RPUSH list@ & & & &",
    "RPUSH list@ & & & &",
    "LPUSH list@ & $ & $",
    "RPUSH list@ $ same $ same",
    "LPOP list@ #",
    "RPOP list@ 3",
    "LMOVE list@ list@ LEFT RIGHT",
    "LSET list@ # &",
    "LINSERT list@ BEFORE same &",
    "LREM list@ 0 same",
    "LTRIM list@ # -2",
    "LRANGE list@ # 12",
    "XADD stream@ * f &",
    "XADD stream0 * f & g & h &",
    "XADD stream0 MAXLEN 1# * f $",
    "XTRIM stream1 MAXLEN 2~",
    "XGROUP CREATE stream@ g 0 MKSTREAM",
    "XGROUP CREATE stream@ g@ 0",
    "XGROUP DESTROY stream@ g@",
    "XGROUP DELCONSUMER stream@ g c1",
    "XREADGROUP GROUP g c@ COUNT 1# STREAMS stream@ >",
    "XREADGROUP GROUP g c@ COUNT 1# STREAMS stream@ 0",
    "XAUTOCLAIM stream@ g c@ 0 0 COUNT 1# JUSTID",
    ("EVAL \"local e=redis.call('xrevrange',KEYS[1],'+','-','count',1#) for i=1,##e,2 do "
     "redis.call('xack',KEYS[1],'g',e[i][1]) end\" 1 stream@"),
    ("EVAL \"local e=redis.call('xrange',KEYS[1],'-','+','count',1#) if ##e>0 then "
     "redis.call('xdel',KEYS[1],e[##e][1]) end\" 1 stream@"),
    "HSET hash@ ~ $ # $",
    "HDEL hash@ ~ # 1#",
    "HINCRBY hash@ count #",
    "SADD set@ m~ #",
    "SREM set@ m~ m# m1#",
    "SMOVE set@ set@ m#",
    "ZINCRBY zset@ # m~",
    "ZPOPMIN zset@ 1#",
    "ZREMRANGEBYRANK zset@ # 2#",
    "SET string@ $",
    "APPEND string@ $",
    "SETRANGE string@ ~00 $",
    "INCR count@",
    "PFADD estimate $ $",
    "SET brief# $ PX 1~",
    "MSET a# $ b# $ c# $",
};

/* These take a type's name. */
static const char *const key_changes[] = {
    "RENAME %s@ %s@", "RENAME %s0 %s1",  "MOVE %s@ ^",  "COPY %s@ %s@ DB ^ REPLACE",
    "DEL %s@",        "PEXPIRE %s@ 1~0", "PERSIST %s@", "SET %s1 $ PX 1~",
};

static const char *const types[] = {"list", "stream", "hash", "set", "zset", "string"};

#define PICK(random, array) (array)[random_below(random, COUNT_OF(array))]

/* Half of the texts can be compressed. */
static void write_text(struct random *random, struct buffer *out, size_t size)
{
    unsigned kinds = random_below(random, 2) ? 2 : 200;
    for (char *at = buffer_extend(out, size); size--;) {
        unsigned kind = (unsigned)random_below(random, kinds);
        *at++ = (char)(kind < 72 ? '0' + kind : 56 + kind);
    }
}

/* A doubled sign stands for itself. */
static void write_line(struct random *random, struct buffer *out, const char *pattern)
{
    for (const char *at = pattern; *at; at++) {
        if ((*at == '#' || *at == '$') && at[1] == *at)
            buffer_append(out, (struct slice){at++, 1});
        else if (*at == '$')
            write_text(random, out, 1 + random_below(random, 40));
        else if (*at == '&')
            write_text(random, out, 1000 + random_below(random, 4000));
        else if (*at == '@')
            buffer_printf(out, "%d", random_below(random, 3) == 0);
        else if (*at == '#')
            buffer_printf(out, "%d", (int)random_below(random, 10));
        else if (*at == '~')
            buffer_printf(out, "%d", 100 + (int)random_below(random, 800));
        else if (*at == '^')
            buffer_printf(out, "%d", (int)random_below(random, WORKLOAD_DATABASES));
        else
            buffer_append(out, (struct slice){at, 1});
    }
    buffer_append(out, SLICE("\n"));
}

static void write_change(struct random *random, struct buffer *out)
{
    if (random_below(random, 8))
        return write_line(random, out, PICK(random, changes));
    char pattern[64];
    const char *type = PICK(random, types);
    snprintf(pattern, sizeof pattern, PICK(random, key_changes), type, type);
    write_line(random, out, pattern);
}

/* Most commands go to the database `home`, which follows its keys through swaps. */
static void write_act(struct random *random, struct buffer *out, size_t number, int *home,
                      int64_t *now_us)
{
    int other = (int)random_below(random, WORKLOAD_DATABASES);
    uint64_t roll = random_below(random, 100);
    buffer_printf(out, "SELECT %d\n", number <= COUNT_OF(fills) || roll % 8 ? *home : other);
    if (number <= COUNT_OF(fills)) {
        write_line(random, out, fills[number - 1]);
    } else if (roll < 8) {
        write_line(random, out, PICK(random, fills));
    } else if (roll < 15) {
        *now_us += (int64_t)random_below(random, 1200000);
        write_line(random, out, "DBSIZE");
    } else if (roll < 18) {
        buffer_printf(out, "SWAPDB %d %d\n", *home, other);
        *home = other;
    } else if (roll < 19) {
        buffer_printf(out, "SELECT %d\n%s\n", other,
                      random_below(random, 8) ? "FLUSHDB" : "FLUSHALL");
    } else if (roll < 40) {
        write_line(random, out, "MULTI");
        for (int i = 0; i < 4; i++)
            write_change(random, out);
        write_line(random, out, "EXEC");
    } else {
        write_change(random, out);
    }
}

struct workload workload_new(struct random *random, size_t count)
{
    struct workload workload = {memory_zeroed((count + 1) * sizeof(struct act)), .last = count};
    struct rig *twin = rig_new(NULL);
    twin->config.databases = WORKLOAD_DATABASES;
    rig_must_open(twin);
    int home = 0;
    for (size_t number = 0; number <= count; number++) {
        struct act *act = &workload.acts[number];
        if (number > 0) {
            struct buffer lines = {0};
            write_act(random, &lines, number, &home, &twin->now_us);
            act->lines = memory_text((struct slice){lines.data, lines.end - 1});
            buffer_close(&lines);
            rig_send(twin, 0, act->lines);
            rig_settle(twin);
        }
        act->at_us = twin->now_us;
        act->digest = keyspace_digest(&twin->broker.keyspace);
        act->replies_end = buffer_size(&twin->clients[0].received);
    }
    buffer_append(&workload.replies, buffer_slice(&twin->clients[0].received));
    rig_teardown((void **)&twin);
    return workload;
}

void workload_close(struct workload *workload)
{
    for (size_t number = 0; number <= workload->last; number++)
        free(workload->acts[number].lines);
    free(workload->acts);
    buffer_close(&workload->replies);
}
