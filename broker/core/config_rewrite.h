/* CONFIG REWRITE. */
#pragma once

#include "broker/core/config.h"

/* Replaces the file that weir was started with, all at once, by one that also holds what flags and
 * CONFIG SET have given. `users` is whole lines that take the place of its `user` lines. Every
 * other line stays as it is, and a secret that is kept apart is never written. */
bool config_rewrite(struct config *config, struct slice users, struct logger *logger,
                    struct error *error);
