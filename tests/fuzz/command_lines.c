#include "tests/fuzz/command_lines.h"

#include <ctype.h>

#include "broker/resp/words.h"

#define NUMBERS "0 0 1 1 1 2 2 3 5 10 100 1000 -1 -1 -2 -100"
#define EXTREMES                                                                             \
    "\"\" -0 1.5 1e308 inf -inf nan 65536 2147483647 2147483648 4294967296 -2147483649 "     \
    "4611686018427387904 9223372036854775 9223370336854775807 9223372036854775807 "          \
    "-9223372036854775807 -9223372036854775808 18446744073709551615 \"\\r\\n\" \"a\\x00b\" " \
    "18446744073709551615-18446744073709551615 1-18446744073709551615 ^70 ^300 ^9000 %0 %1 %2"
#define KEYS "l1 l2 s1 s2 z1 h1 t1 k1 p1"
#define IDS "1-1 1-1 2-1 2-1 3-1 4-1 5-1 9-1 40-1 %-1 0 3 1700000000000-0 1700000000000-1 %0 %2"

/* Each of these runs the command in its arguments. */
#define CALLERS                                                                            \
    "return(redis.call(unpack(ARGV))) redis.setresp(3);return(redis.pcall(unpack(ARGV))) " \
    "return{redis.pcall(unpack(ARGV)),redis.pcall(unpack(ARGV))} "                         \
    "redis.call(unpack(ARGV));error(ARGV) " SLOW_CALLER                                    \
    " return(cjson.decode(cjson.encode(redis.call(unpack(ARGV))))) "                       \
    "return{cmsgpack.unpack(cmsgpack.pack(redis.call(unpack(ARGV))))}"
#define SLOW_CALLER \
    "\"redis.pcall(unpack(ARGV));for\\ti=1,9000\\tdo\\tend;return(redis.call(unpack(ARGV)))\""

/* What stands for the names in a syntax. Any other name is a number. */
static const struct {
    const char *names, *words;
} vocabulary[] = {
    {"id start-id last-id entry-id", IDS},
    {"group", "g g g g g h"},
    {"consumer", "ann ann bob"},
    {"username", "default ann ann"},
    {"member field element value pivot message argument arg producer idempotent-id name password "
     "text",
     "a a b c 1 2 -300 % % ^70 ^300 ^3000"},
    {"channel", "c1 c2 l1 __keyevent@0__:del"},
    {"pattern", "* * c* ?1 [ls]* k* h*->a # nosort __key*"},
    {"min max", "-inf +inf 0 1 (1 2 50 - + [a (b [c"},
    {"score increment weight amount", "0 1 1 2 % -1 1.5 inf -inf"},
    {"db index cursor", "0 0 0 1 1 -1"},
    {"ms milliseconds lease-ms base-ms max-ms min-idle-ms ttl-ms", "0 1 10 10 100 100 1000 60000"},
    {"timeout seconds", "0 1 1 5 0.01"},
    {"unix-ms unix-milliseconds", "1 1700000000000 1700000000010 1700000000500 1800000000000"},
    {"unix-seconds", "1 1700000001 1800000000"},
    {"threshold", "0 1 2 3 10 3-1"},
    {"type", "u8 i5 i64 u63 list stream"},
    {"protocol", "2 3 3"},
    {"payload sha1 incarnation lease", "%0 %0 %1 %2"},
    {"script", CALLERS " return(KEYS) return{double=ARGV[1]} return{map={a=1},1.5,true} "
                       "return{err=ARGV[1]} return{ok=ARGV[1]} return{big_number=ARGV[1]} "
                       "return{struct.unpack(ARGV[1],ARGV[2])} return{ARGV[1]:find(ARGV[2])}"},
    {"caller", CALLERS},
    {"rule", "on on off nopass >a ~* ~l* %R~s* %W~s1 &* &c1 +@all -@write -xadd +@read reset "
             "resetkeys resetchannels (+@all ~s*) -@blocking"},
    {"command", "get xadd eval sort xread zunion lmpop weir.delay weir.policy"},
    {"section event category", "all everything command keyspace read"},
    {"client", "1 2 3 4 5"},
    {"extreme", EXTREMES},
    {"any-key", KEYS},
};

enum { OPENINGS_MAX = 6 };

/* A family's usual keys, what fills them, and the syntax of what its table spells too loosely. */
static const struct family {
    const char *group, *keys, *openings[OPENINGS_MAX];
} families[] = {
    {"stream",
     "s1 s1 s1 s1 s2",
     {"@repeat 5|40|300 XADD key %-1|* field value\n XGROUP CREATE key g 0 MKSTREAM",
      "XREADGROUP GROUP group consumer COUNT 3|30|300 STREAMS key >",
      "WEIR.POLICY key g TIMEOUT 10|100 [BACKOFF 10 100] MAXDELIVER 1|2 DEADLETTER s2|key",
      "WEIR.CONSUME key g [consumer]\n WEIR.TAKE key g 1|2|50",
      "XNACK key g SILENT|FAIL|FATAL IDS 2 id id\n @wait ms\n WEIR.REDRIVE s2",
      "WEIR.DELAY IN ms [ID name] XADD key [MAXLEN threshold] *|id field value"}},
    {"list",
     "l1 l1 l1 l2",
     {"@repeat 3|40|300 RPUSH key element", "@repeat 3|40 LPUSH key element element",
      "WEIR.LEASE key ms [MAXDELIVER 1|2 DEADLETTER key]\n WEIR.EXTEND key lease ms",
      "WEIR.LEASE key ms [BLOCK ms]\n WEIR.ACK key lease",
      "WEIR.DELAY IN ms [ID name] LPUSH|RPUSH key element [element ...]"}},
    {"sorted-set", "z1 z1 z2 t1", {"@repeat 3|200 ZADD key score member score %"}},
    {"set", "t1 t1 t2", {"@repeat 3|200|600 SADD key member %"}},
    {"hash", "h1 h1 h2", {"@repeat 3|600 HSET key field value % value"}},
    {"string", "k1 k1 k2 p1", {"SET key value"}},
    {"bitmap", "k1 k2 p1", {"SET key value"}},
    {"hyperloglog", "p1 p1 p2", {"@repeat 3|300 PFADD key % element"}},
    {"pubsub",
     KEYS,
     {"@repeat 3|40 PUBLISH channel message", "WEIR.DELAY AT unix-ms PUBLISH channel message"}},
    {"generic",
     KEYS,
     {"DUMP key\n RESTORE key ttl-ms %0 [REPLACE]", "WEIR.CANCEL key name",
      "COPY key key REPLACE"}},
    {"scripting", KEYS, {"SCRIPT LOAD script\n EVALSHA %0 0 arg arg"}},
    {"connection",
     KEYS,
     {"CLIENT UNBLOCK|KILL [ID] client", "HELLO 3", "CONFIG SET requirepass a|\"\"|\"\""}},
    {"server", KEYS, {"ACL SETUSER ann on nopass +@all rule rule rule\n AUTH ann a"}},
};

static const char *const interludes[] = {
    "@client 0|1|2|3",
    "@client 0|1|2|3",
    "@client 0|1|2|3",
    "@wait ms",
    "@wait ms",
    "@wait ms",
    "@close|@stall|@hurry|@hurry|@restart",
    "@close|@stall|@hurry|@fill",
    "@tick 0|100|3000",
    "BGSAVE|SAVE",
    "WATCH key",
    "SWAPDB 0 1 | SELECT db | RENAME key key | PEXPIRE key ms | DEL key | MOVE key db",
    "COPY key key REPLACE | HELLO protocol | RESET",
    "CONFIG SET notify-keyspace-events KEA [busy-reply-threshold 1] [appendfsync always|no]",
    "CONFIG SET maxmemory 0|0|0|1 [maxmemory-policy allkeys-lfu|volatile-ttl|noeviction]",
    "CONFIG SET client-output-buffer-limit \"pubsub\\t2000\\t0\\t0\" | WEIR.SLOW DROP|LATEST",
};

struct writer {
    struct random *random;
    struct buffer *out;
    const struct family *family;
    uint64_t repeats; /* of each part that ends in "...", so that counts and pairs agree */
    bool is_after_ids;
};

struct slice command_lines_draw_word(struct random *random)
{
    return draw_from(random, one_in(random, 2) ? EXTREMES : DRAW_ITEM(random, vocabulary).words);
}

bool command_lines_may_loop(struct slice word)
{
    static const char *const keywords[] = {"while", "repeat", "goto", "function", "for"};
    static const char bounded[] = "for\ti=1,9000\tdo\tend";
    for (size_t i = 0; i < COUNT_OF(keywords); i++) {
        const char *at = memmem(word.data, word.size, keywords[i], strlen(keywords[i]));
        if (at && at != memmem(word.data, word.size, bounded, strlen(bounded)))
            return true;
    }
    return false;
}

static const char *words_for(const struct writer *writer, struct slice name)
{
    if (words_include("key key1 key2 newkey source destination deadletter-key", name))
        return one_in(writer->random, 16) ? KEYS : writer->family->keys;
    if (writer->family == families && words_include("start end", name))
        return "- - + + (1-1 " IDS;
    for (size_t i = 0; i < COUNT_OF(vocabulary); i++)
        if (words_include(vocabulary[i].names, name))
            return vocabulary[i].words;
    return NULL;
}

/* `is_table` says that a name with no words of its own is a number, and not to be taken as it is.
 */
static void write_word(struct writer *writer, struct slice word, bool is_table)
{
    const char *words = words_for(writer, word);
    bool is_count = slice_is(word, "numkeys") || writer->is_after_ids;
    writer->is_after_ids = is_table && slice_is(word, "ids");
    if (is_count)
        return buffer_printf(writer->out, "%d ", (int)writer->repeats + 1);
    if (!words && is_table && islower(word.data[0]))
        words = NUMBERS;
    if (words)
        word = draw_from(writer->random, one_in(writer->random, 16) ? EXTREMES : words);
    buffer_append(writer->out, word);
    buffer_append(writer->out, SLICE(" "));
}

/* Where the bracket that begins `syntax` is closed. */
static size_t closing_of(struct slice syntax)
{
    size_t at = 0;
    for (int depth = 0; at < syntax.size; at++) {
        depth += syntax.data[at] == syntax.data[0];
        depth -= syntax.data[at] == (syntax.data[0] == '<' ? '>' : ']');
        if (depth == 0)
            break;
    }
    return at;
}

/* A bar parts phrases in "A a | B b" and "A a|B b", and single words in "A|B b". */
static bool parts_phrases(const char *bar)
{
    return bar[-1] == ' ' || (islower(bar[-1]) && isupper(bar[1]));
}

static struct slice draw_alternative(struct random *random, struct slice syntax, bool of_phrases)
{
    struct slice drawn = syntax;
    uint64_t count = 0;
    for (size_t at = 0, start = 0; at <= syntax.size; at++) {
        const char *here = syntax.data + at;
        if (at < syntax.size && of_phrases && strchr("[<", *here)) {
            at += closing_of(slice_skip(syntax, at));
        } else if (at == syntax.size || (*here == '|' && (!of_phrases || parts_phrases(here)))) {
            if (one_in(random, ++count))
                drawn = (struct slice){syntax.data + start, at - start};
            start = at + 1;
        }
    }
    return drawn;
}

static void write_syntax(struct writer *writer, struct slice syntax, bool is_table)
{
    struct random *random = writer->random;
    for (syntax = draw_alternative(random, syntax, true); syntax.size;) {
        char first = syntax.data[0];
        if (first == ' ' || first == '\n') {
            buffer_append(writer->out, (struct slice){"\n", first == '\n'});
            syntax = slice_skip(syntax, 1);
        } else if (first == '[' || first == '<') {
            struct slice part = {syntax.data + 1, closing_of(syntax) - 1};
            uint64_t times = first == '<' || one_in(random, 2);
            if (part.data[part.size - 1] == '.')
                times = writer->repeats;
            while (times--)
                write_syntax(writer, part, is_table);
            syntax = slice_skip(syntax, part.size + 2);
        } else {
            struct slice word = draw_alternative(random, words_take(&syntax), false);
            if (!slice_is(word, "..."))
                write_word(writer, word, is_table);
        }
    }
}

static const struct command_entry *draw_command(const struct command_table *table,
                                                struct random *random, const char *group)
{
    struct command_entry *const *entries = buffer_begin(&table->entries);
    for (;;) {
        const struct command_entry *entry =
            entries[random_below(random, BUFFER_COUNT(&table->entries, struct command_entry *))];
        bool is_likely = entry->command.syntax[0] || entry->subcommands || one_in(random, 8);
        if (strcmp(entry->group, group) == 0 && is_likely)
            return entry;
    }
}

static void write_command(struct writer *writer, const struct command_table *table)
{
    struct random *random = writer->random;
    const struct command_entry *entry = draw_command(table, random, writer->family->group);
    if (one_in(random, 10))
        write_syntax(writer, SLICE("EVAL caller 0"), false);
    buffer_printf(writer->out, "%s ", entry->command.name);
    if (entry->subcommands) {
        entry = &entry->subcommands[random_below(random, entry->subcommand_count)];
        buffer_printf(writer->out, "%s ", entry->command.name);
    }
    write_syntax(writer, slice_of(entry->command.syntax), true);
}

void command_lines_add(const struct command_table *table, struct random *random, struct buffer *out)
{
    /* Half of the time it is streams or lists. */
    size_t choices = one_in(random, 2) ? 1 + random_below(random, 2) : COUNT_OF(families);
    struct writer writer = {random, out, .family = &families[random_below(random, choices)]};
    bool is_transaction = one_in(random, 8);
    if (is_transaction)
        buffer_append(out, SLICE("MULTI\n"));
    for (uint64_t i = 0, count = 1 + random_below(random, 16); i < count; i++) {
        const char *opening = writer.family->openings[i ? random_below(random, OPENINGS_MAX) : 0];
        writer.repeats = one_in(random, 2) ? 0 : random_below(random, 3);
        if (opening && one_in(random, i ? 4 : 2))
            write_syntax(&writer, slice_of(opening), false);
        else if (one_in(random, 4))
            write_syntax(&writer, slice_of(DRAW_ITEM(random, interludes)), false);
        else
            write_command(&writer, table);
        buffer_append(out, SLICE("\n"));
    }
    if (is_transaction)
        buffer_append(out, SLICE("EXEC\n"));
}
