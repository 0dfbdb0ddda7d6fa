/* Draws lines for commands_fuzz.c, from the syntax that the command table gives. */
#pragma once

#include "broker/core/command.h"
#include "tests/fuzz/lines.h"

void command_lines_add(const struct command_table *table, struct random *random,
                       struct buffer *out);
struct slice command_lines_draw_word(struct random *random);

/* Whether `word` could be a script that never ends. */
bool command_lines_may_loop(struct slice word);
