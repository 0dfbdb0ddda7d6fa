/* Runs a compiled script for a client, from its arguments to its reply. */
#pragma once

#include "broker/script/cache.h"

/* EVAL script numkeys key ... */
enum { FIRST_KEY_INDEX = 3 };

/* Prepares a new interpreter. */
void runner_open(struct interpreter *interpreter);

/* Replies to `run->call`. */
void runner_run(struct interpreter *interpreter, const struct script *script, struct run *run);
