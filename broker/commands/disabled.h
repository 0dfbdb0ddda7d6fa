/* rename-command NAME "". */
#pragma once

#include "broker/core/broker.h"

/* Makes each such command answer with an error. It stays in the table, where ACL rules find it. */
void commands_disable(struct broker *broker);
