/* No listener that other machines can reach may let a stranger in. */
#pragma once

#include "broker/core/config.h"

/* Whether these listeners can bear a user that needs no password. If not, the error says which
 * address is in the way. */
bool exposure_allows_open_user(const struct config *config, struct error *error);
