/* Compiled scripts, by SHA-1. Those of SCRIPT LOAD are kept; of EVAL's, only the latest used. */
#pragma once

#include "broker/script/interpreter.h"
#include "broker/script/sha.h"

#define SCRIPT_CHUNK_NAME "user_script"

enum script_flag {
    SCRIPT_DECLARED = 1 << 0, /* it has a shebang, so it may write unless it says otherwise */
    SCRIPT_NO_WRITES = 1 << 1,
    SCRIPT_ALLOW_OOM = 1 << 2,
    SCRIPT_NO_CLUSTER = 1 << 3,
    SCRIPT_ALLOW_CROSS_SLOT = 1 << 4,
};

struct script {
    char *source; /* without its shebang */
    size_t source_size;
    int function; /* a reference in the Lua registry, or LUA_NOREF */
    unsigned flags;
    int return_line; /* the only line with a return on it, or 0 */
    size_t bytes;
    struct link recency_link; /* unless it is kept */
    struct table_node node;
};

struct script_cache {
    struct interpreter *interpreter;
    struct table scripts;
    struct chain evictable; /* least recently used first */
    size_t evictable_count, evictable_bytes, kept_bytes;
};

void cache_init(struct script_cache *cache, struct interpreter *interpreter);

/* Leaves the functions to go with the interpreter. */
void cache_close(struct script_cache *cache);

struct script *cache_find(struct script_cache *cache, const struct sha *sha);

/* Notes a use, and compiles the script if need be. Replies with an error if it returns false. */
bool cache_prepare(struct script_cache *cache, struct call *call, struct script *script);

/* For when the interpreter has been replaced. */
void cache_forget_functions(struct script_cache *cache);

/* Finds or compiles the script, whose name is `sha`. Replies with an error if it returns NULL. */
struct script *cache_load(struct script_cache *cache, struct call *call, const struct sha *sha,
                          struct slice source, bool keep);
