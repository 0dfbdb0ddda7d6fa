/* WEIR.REDRIVE. It works in steps, and other clients run between them unless it is inside a
 * transaction or a script. */
#pragma once

#include "broker/core/call.h"

void command_redrive(struct call *call);
