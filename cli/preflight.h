/* What weir says about its settings before it serves. */
#pragma once

#include "broker/core/config.h"

/* Names each line or flag that gives up some durability. */
void preflight_warn_of_durability(const struct config *config, struct logger *logger);

/* --check-config: fails where start-up would, but opens no data, binds no port and writes no
 * file. */
bool preflight_check(struct config *config, struct logger *logger, struct error *error);
