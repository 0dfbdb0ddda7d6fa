/* Redis's glob syntax: `*`, `?`, `[a-z]`, `[^a]` and `\` escapes, over bytes. */
#pragma once

#include "store/base/slice.h"

enum { GLOB_MAX_BYTES = 1024 };

/* `pattern` must be at most GLOB_MAX_BYTES long. */
struct glob *glob_new(struct slice pattern);
void glob_free(struct glob *glob);

/* Takes time linear in the size of `text`, whatever the pattern. As in Redis, only the empty
 * pattern matches an empty text: `*` does not. */
bool glob_matches(const struct glob *glob, struct slice text);

/* The most steps, of about a nanosecond, that glob_matches takes for each byte of a text. */
size_t glob_steps_per_byte(const struct glob *glob);

/* The rest is for matching in steps. A text matches if its ends do, and the glob's segments, which
 * are its parts between two stars, occur in order in the middle of the text. */
bool glob_ends_match(const struct glob *glob, struct slice text, struct slice *middle);

struct glob_segment {
    size_t start, size;
    struct slice literal; /* its longest; may be empty */
    size_t literal_offset;
};

/* Moves to the next segment, or from all zeroes to the first. Returns false if there is none. */
bool glob_next_segment(const struct glob *glob, struct glob_segment *segment);

/* `text` must have at least the segment's size. */
bool glob_segment_matches(const struct glob *glob, const struct glob_segment *segment,
                          const char *text);
