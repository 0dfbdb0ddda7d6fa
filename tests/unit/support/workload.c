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
    "BITOP XOR string@ string0 string@",
    "SET brief# $ PX 1~",
    "MSET a# $ b# $ c# $",
};

#define GROUP(stream) "EVAL \"redis.pcall('xgroup','create',KEYS[1],'g',0,'mkstream')\" 1 " stream

static const char *const timer_fills[] = {
    REPEAT(16, "'rpush',KEYS[1],i..ARGV[1]") "list0 &",
    REPEAT(12, "'xadd',KEYS[1],'*','f',ARGV[1]") "stream0 &",
    GROUP("stream0") "\nWEIR.POLICY stream0 g TIMEOUT ~ MAXDELIVER 2 DEADLETTER stream:dead",
    REPEAT(1500, "'xadd',KEYS[1],'*','f',i") "stream1 \n" GROUP(
        "stream1") "\n"
                   "WEIR.POLICY stream1 g TIMEOUT 1~ BACKOFF 1# ~ MAXDELIVER 2 DEADLETTER "
                   "stream:dead\n"
                   "XREADGROUP GROUP g c0 STREAMS stream1 >\nXTRIM stream1 MAXLEN ~",
    REPEAT(1200, "'weir.delay','in',i*7,'rpush',KEYS[1],i..ARGV[1]") "list1 $",
    "EVAL \"for i=1,1200 do redis.call('rpush',KEYS[1],i) "
    "redis.call('weir.lease',KEYS[1],i*7) end\" 1 list0",
    REPEAT(1200, "'xadd',KEYS[1],'idmp','p'..i%20,i,'*','f',i") "stream2",
};

/* Runs `call` on a lease that is taken now, or else on one that was taken like this before. */
#define LEASE_AND(call)                                                                        \
    ("EVAL \"local l=redis.call('weir.lease',KEYS[1],~) if l then redis.call('rpush',KEYS[2]," \
     "l[1]) end local id=redis.call('lindex',KEYS[2],-1-#) or l and l[1] "                     \
     "if id then redis.call(" call ") end\" 2 list@ leases")

/* Runs `call` on some of the entries that are pending. */
#define PENDING(call)                                                                 \
    ("EVAL \"local p=redis.call('xpending',KEYS[1],'g','-','+',1#) for i=1,##p,2 do " \
     "local id=p[i][1] redis.call(" call ") end\" 1 stream@")

static const char *const timer_changes[] = {
    "WEIR.POLICY stream@ g TIMEOUT ~",
    "WEIR.POLICY stream@ g TIMEOUT ~ BACKOFF 1# ~ MAXDELIVER 2 DEADLETTER stream:dead",
    "WEIR.POLICY stream@ g TIMEOUT 1# MAXDELIVER 1 DEADLETTER stream:dead",
    "WEIR.POLICY stream@ g OFF",
    "WEIR.REDRIVE stream:dead COUNT 1#",
    "WEIR.REDRIVE stream:dead COUNT ~",
    "XREADGROUP GROUP g c@ COUNT 1# STREAMS stream@ >",
    "XREADGROUP GROUP g c@ COUNT ~ STREAMS stream@ >",
    "XREADGROUP GROUP g c@ COUNT 1# CLAIM 1# STREAMS stream@ >",
    "XADD stream@ * f &",
    "XADD stream@ MAXLEN # * f $",
    "XADD stream@ DELREF MAXLEN 1# * f $",
    "XTRIM stream@ MAXLEN # ACKED",
    PENDING("'xack',KEYS[1],'g',id"),
    PENDING("'xdel',KEYS[1],id"),
    PENDING("'xnack',KEYS[1],'g','fail','ids',1,id"),
    PENDING("'xnack',KEYS[1],'g','fatal','ids',1,id"),
    PENDING("'xackdel',KEYS[1],'g','acked','ids',1,id"),
    PENDING("'xdelex',KEYS[1],'delref','ids',1,id"),
    "XADD stream2 IDMP p# # * f $",
    "XADD stream@ IDMP p@ # * f $",
    "XADD stream@ IDMPAUTO p@ * f #",
    "XCFGSET stream@ IDMP-DURATION 1 IDMP-MAXSIZE 1#",
    "WEIR.RETAIN stream@ MAXAGE ~",
    "WEIR.RETAIN stream@ MAXAGE ~0 MAXBYTES ~0",
    "WEIR.RETAIN stream@ OFF",
    "WEIR.DELAY IN ~ LPUSH list@ & $",
    "WEIR.DELAY IN ~ ID n# RPUSH list@ $",
    "WEIR.DELAY IN ~0 ID n# RPUSH list@ &",
    "WEIR.DELAY IN ~ XADD stream@ MAXLEN ~ * f &",
    "WEIR.DELAY IN ~ ID n# XADD stream@ 1-1 f fails",
    "WEIR.DELAY IN ~ PUBLISH channel@ $",
    "WEIR.CANCEL list@ n#",
    "WEIR.CANCEL stream@ n#",
    "WEIR.LEASE list@ ~",
    "WEIR.LEASE list@ 1# LEFT MAXDELIVER 2 DEADLETTER list:dead",
    "WEIR.LEASE list@ 1# MAXDELIVER 1 DEADLETTER list:dead",
    LEASE_AND("'weir.extend',KEYS[1],id,0"),
    LEASE_AND("'weir.ack',KEYS[1],id"),
    LEASE_AND("'weir.extend',KEYS[1],id,~"),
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

static void write_change(struct random *random, struct buffer *out, bool has_timers)
{
    if (has_timers && random_below(random, 4))
        return write_line(random, out, PICK(random, timer_changes));
    if (random_below(random, has_timers ? 3 : 8))
        return write_line(random, out, PICK(random, changes));
    char pattern[64];
    const char *type = has_timers ? types[random_below(random, 2)] : PICK(random, types);
    snprintf(pattern, sizeof pattern, PICK(random, key_changes), type, type);
    write_line(random, out, pattern);
}

/* Most commands go to the database `home`, which follows its keys through swaps. */
static void write_act(struct random *random, struct buffer *out, size_t number, int *home,
                      int64_t *now_us, bool has_timers)
{
    const char *const *fill = has_timers ? timer_fills : fills;
    size_t fill_count = has_timers ? COUNT_OF(timer_fills) : COUNT_OF(fills);
    int other = (int)random_below(random, WORKLOAD_DATABASES);
    uint64_t roll = random_below(random, 100);
    buffer_printf(out, "SELECT %d\n", number <= fill_count || roll % 8 ? *home : other);
    if (number <= fill_count) {
        write_line(random, out, fill[number - 1]);
    } else if (roll < 8) {
        write_line(random, out, fill[random_below(random, fill_count)]);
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
            write_change(random, out, has_timers);
        write_line(random, out, "EXEC");
    } else {
        write_change(random, out, has_timers);
    }
}

static char *next_act(struct random *random, size_t number, int *home, int64_t *now_us,
                      bool has_timers)
{
    struct buffer lines = {0};
    write_act(random, &lines, number, home, now_us, has_timers);
    char *text = memory_text((struct slice){lines.data, lines.end - 1});
    buffer_close(&lines);
    return text;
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
            act->lines = next_act(random, number, &home, &twin->now_us, false);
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

struct workload workload_with_timers(struct random *random, size_t count)
{
    struct workload workload = {memory_zeroed((count + 1) * sizeof(struct act)), .last = count,
                                .has_timers = true};
    int64_t now_us = workload.acts[0].at_us = RIG_START_US;
    int home = 0;
    for (size_t number = 1; number <= count; number++) {
        now_us += random_below(random, 2) ? (int64_t)random_below(random, 100000) : 0;
        workload.acts[number].lines = next_act(random, number, &home, &now_us, true);
        workload.acts[number].at_us = now_us;
    }
    return workload;
}

void workload_close(struct workload *workload)
{
    for (size_t number = 0; number <= workload->last; number++)
        free(workload->acts[number].lines);
    free(workload->acts);
    buffer_close(&workload->replies);
}
