/* A glob as a row of atoms, each of which matches one byte, with stars between some of them.
 *
 *   room.?*.a*.b*.json   head: "room.?"   middle: ".a" and ".b"   tail: ".json" */
#pragma once

#include <stdint.h>

#include "store/ds/glob.h"

enum { BYTE_SET_WORDS = 256 / 64 };

struct byte_set {
    uint64_t words[BYTE_SET_WORDS];
};

struct glob_syntax {
    size_t count;
    size_t head_end;   /* the atom after the first star, or `count` */
    size_t tail_start; /* the atom after the last star, or `count` */
    bool has_star;
    bool star_before[GLOB_MAX_BYTES + 1];
    bool is_literal[GLOB_MAX_BYTES];
    char literals[GLOB_MAX_BYTES];        /* of the atoms that are literal */
    struct byte_set sets[GLOB_MAX_BYTES]; /* of the others */
};

/* Every pattern of at most GLOB_MAX_BYTES is valid. */
void glob_parse(struct slice pattern, struct glob_syntax *syntax);

/* As glob_new, for a pattern already parsed. */
struct glob *glob_compile(const struct glob_syntax *syntax);

/* Where the literals that begin at atom `start` meet a star, another kind of atom, or the end. */
size_t glob_literal_end(const struct glob_syntax *syntax, size_t start);

size_t byte_set_count(const struct byte_set *set);
