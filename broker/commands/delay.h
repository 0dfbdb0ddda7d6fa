#pragma once

#include "broker/core/call.h"

/* Turns a resolved WEIR.DELAY into the call that it delays. Returns false if there is none. */
bool delay_find_inner(struct call *call);
