/* Works out which of Redis's files hold its data. Only reads. */
#pragma once

#include "broker/core/config.h"
#include "store/base/buffer.h"

struct source {
    struct buffer paths; /* of char *, in the order in which they apply */
    uint64_t bytes;
    bool is_snapshot; /* its one file must be an RDB */
    bool may_be_truncated;
};

/* `path` is an RDB file, an append-only file, a manifest, the folder of one, or Redis's `dir`. */
bool source_open(struct source *source, const char *path, const struct config *config,
                 struct error *error);

/* Looks in `folder` as Redis would in its `dir`, and may find no files. */
bool source_find(struct source *source, const char *folder, const struct config *config,
                 struct error *error);

/* Call after either, whether or not it failed. */
void source_close(struct source *source);

static inline size_t source_count(const struct source *source)
{
    return BUFFER_COUNT(&source->paths, char *);
}

static inline const char *source_path(const struct source *source, size_t index)
{
    return ((char **)buffer_begin(&source->paths))[index];
}
