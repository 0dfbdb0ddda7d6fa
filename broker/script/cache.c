#include "broker/script/cache.h"

#include <stdlib.h>

#include "broker/resp/words.h"

enum { EVICTABLE_MAX = 500, OVERHEAD_BYTES = 256 };

/* Scripts live within the memory limit, so each kind gets a share of it, measured by source. */
enum { EVICTABLE_SHARE = 8, KEPT_SHARE = 4 };

static bool refuse_word(struct call *call, const char *what, struct slice word)
{
    reply_errorf(call, "ERR %s%.*s", what, SLICE_FORMAT(word, QUOTED_MAX_BYTES));
    return false;
}

static bool read_flags(struct call *call, struct slice list, unsigned *flags)
{
    static const struct {
        const char *name;
        unsigned flag;
    } known[] = {{"no-writes", SCRIPT_NO_WRITES},
                 {"allow-oom", SCRIPT_ALLOW_OOM},
                 {"allow-stale", 0},
                 {"no-cluster", SCRIPT_NO_CLUSTER},
                 {"allow-cross-slot-keys", SCRIPT_ALLOW_CROSS_SLOT}};
    for (bool more = list.size > 0; more;) {
        const char *comma = memchr(list.data, ',', list.size);
        struct slice name = {list.data, comma ? (size_t)(comma - list.data) : list.size};
        size_t i = 0;
        while (i < COUNT_OF(known) && !slice_equal(name, slice_of(known[i].name)))
            i++;
        if (i == COUNT_OF(known))
            return refuse_word(call, "Unexpected flag in script shebang: ", name);
        *flags |= known[i].flag;
        more = comma != NULL;
        list = slice_skip(list, name.size + more);
    }
    return true;
}

static bool begins_with(struct slice text, struct slice prefix)
{
    return slice_equal((struct slice){text.data, MIN_OF(text.size, prefix.size)}, prefix);
}

static bool read_options(struct call *call, const struct slice *words, size_t count,
                         unsigned *flags)
{
    const struct slice option = SLICE("flags=");
    if (!slice_equal(words[0], SLICE("#!lua")))
        return refuse_word(call, "Unexpected engine in script shebang: ", words[0]);
    for (size_t i = 1; i < count; i++) {
        if (!begins_with(words[i], option))
            return refuse_word(call, "Unknown lua shebang option: ", words[i]);
        if (!read_flags(call, slice_skip(words[i], option.size), flags))
            return false;
    }
    return true;
}

/* Takes a first line such as "#!lua flags=no-writes" off the source, all but its line break. */
static bool read_shebang(struct call *call, struct slice *source, unsigned *flags)
{
    const struct slice byte_order_mark = SLICE("\xef\xbb\xbf");
    if (begins_with(*source, byte_order_mark))
        *source = slice_skip(*source, byte_order_mark.size);
    if (!begins_with(*source, SLICE("#!")))
        return true;
    const char *end = memchr(source->data, '\n', source->size);
    if (!end)
        return refuse_word(call, "Invalid script shebang", SLICE(""));
    size_t size = (size_t)(end - source->data);
    char *line = arena_alloc(call->scratch, size);
    memcpy(line, source->data, size);
    *source = slice_skip(*source, size);
    *flags = SCRIPT_DECLARED;

    struct buffer words = {0};
    bool valid =
        words_split(line, size, &words)
            ? read_options(call, buffer_begin(&words), BUFFER_COUNT(&words, struct slice), flags)
            : refuse_word(call, "Invalid engine in script shebang", SLICE(""));
    buffer_close(&words);
    return valid;
}

static int only_return_line(struct slice source)
{
    const struct slice word = SLICE("return");
    const char *first = memmem(source.data, source.size, word.data, word.size);
    if (!first)
        return 0;
    const char *end = source.data + source.size, *next = memchr(first, '\n', (size_t)(end - first));
    if (next && memmem(next, (size_t)(end - next), word.data, word.size))
        return 0;
    int line = 1;
    for (const char *at = source.data; at < first; at++)
        line += *at == '\n';
    return line;
}

/* Returns a reference to the function, or LUA_NOREF after replying with an error. */
static int compile(struct interpreter *interpreter, struct call *call, struct slice source)
{
    lua_State *lua = interpreter->lua;
    interpreter_enter(interpreter, NULL);
    int status = luaL_loadbufferx(lua, source.data, source.size, "@" SCRIPT_CHUNK_NAME, "t");
    const char *halted = interpreter_leave(interpreter);
    if (status == 0)
        return luaL_ref(lua, LUA_REGISTRYINDEX);
    if (halted)
        reply_error(call, halted);
    else
        reply_errorf(call, "ERR Error compiling script (new function): %s", lua_tostring(lua, -1));
    lua_pop(lua, 1);
    return LUA_NOREF;
}

static void free_script(struct table_node *node, UNUSED void *context)
{
    struct script *script = CONTAINER_OF(node, struct script, node);
    free(script->source);
    free(script);
}

static void leave_evictable(struct script_cache *cache, struct script *script)
{
    link_remove(&script->recency_link);
    cache->evictable_count--;
    cache->evictable_bytes -= script->bytes;
}

static void make_room(struct script_cache *cache, size_t bytes)
{
    struct broker *broker = cache->interpreter->broker;
    size_t limit_bytes = interpreter_memory_limit(broker) / EVICTABLE_SHARE;
    while (cache->evictable_count >= EVICTABLE_MAX ||
           (cache->evictable_count > 0 && cache->evictable_bytes + bytes > limit_bytes)) {
        struct script *oldest =
            CONTAINER_OF(chain_shift(&cache->evictable), struct script, recency_link);
        leave_evictable(cache, oldest);
        luaL_unref(cache->interpreter->lua, LUA_REGISTRYINDEX, oldest->function);
        table_remove(&cache->scripts, &oldest->node);
        free_script(&oldest->node, NULL);
        broker->stats.scripts_evicted++;
    }
}

static struct script *add(struct script_cache *cache, struct call *call, const struct sha *sha,
                          struct slice source)
{
    unsigned flags = 0;
    if (!read_shebang(call, &source, &flags))
        return NULL;
    int function = compile(cache->interpreter, call, source);
    if (function == LUA_NOREF)
        return NULL;
    struct script *script =
        TABLE_ENTRY_NEW(struct script, node, ((struct slice){sha->digits, SHA_DIGITS}));
    script->source = memory_text(source);
    script->source_size = source.size;
    script->function = function;
    script->flags = flags;
    script->return_line = only_return_line(source);
    table_add(&cache->scripts, &script->node);
    return script;
}

struct script *cache_load(struct script_cache *cache, struct call *call, const struct sha *sha,
                          struct slice source, bool keep)
{
    struct script *script = cache_find(cache, sha);
    if (script && !(keep && link_is_chained(&script->recency_link)))
        return script;
    size_t bytes = source.size + OVERHEAD_BYTES;
    if (keep && cache->kept_bytes + bytes > interpreter_memory_limit(call->broker) / KEPT_SHARE) {
        reply_error(call, "ERR Loaded scripts would take more than a quarter of "
                          "'script-memory-limit'. Raise it, or use SCRIPT FLUSH.");
        return NULL;
    }
    if (script)
        leave_evictable(cache, script);
    else if (!(script = add(cache, call, sha, source)))
        return NULL;

    script->bytes = bytes;
    if (keep) {
        cache->kept_bytes += bytes;
    } else {
        make_room(cache, bytes);
        chain_append(&cache->evictable, &script->recency_link);
        cache->evictable_count++;
        cache->evictable_bytes += bytes;
    }
    call->broker->script_count = cache->scripts.count;
    return script;
}

struct script *cache_find(struct script_cache *cache, const struct sha *sha)
{
    struct table_node *node = table_find(&cache->scripts, (struct slice){sha->digits, SHA_DIGITS});
    return node ? CONTAINER_OF(node, struct script, node) : NULL;
}

bool cache_prepare(struct script_cache *cache, struct call *call, struct script *script)
{
    if (link_is_chained(&script->recency_link)) {
        link_remove(&script->recency_link);
        chain_append(&cache->evictable, &script->recency_link);
    }
    if (UNLIKELY(script->function == LUA_NOREF))
        script->function =
            compile(cache->interpreter, call, (struct slice){script->source, script->source_size});
    return script->function != LUA_NOREF;
}

void cache_init(struct script_cache *cache, struct interpreter *interpreter)
{
    *cache = (struct script_cache){.interpreter = interpreter};
    chain_init(&cache->evictable);
}

static void forget_function(struct table_node *node, UNUSED void *context)
{
    CONTAINER_OF(node, struct script, node)->function = LUA_NOREF;
}

void cache_forget_functions(struct script_cache *cache)
{
    table_each(&cache->scripts, forget_function, NULL);
}

void cache_close(struct script_cache *cache)
{
    table_clear(&cache->scripts, free_script, NULL);
}
