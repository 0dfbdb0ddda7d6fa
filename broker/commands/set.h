/* What the two files of set commands share. */
#pragma once

#include "broker/core/call.h"
#include "store/types/dictionary.h"

void reply_members(struct call *call, const struct dictionary *set);
