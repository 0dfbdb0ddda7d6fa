/* What Redis has and weir may lack. A rule may name these, so that Redis's ACL files load, while a
 * misspelt name is still refused. */
#pragma once

#include "store/base/slice.h"

/* Both take a name in lower case; a subcommand's is a full one, such as client|tracking. */
bool absent_command_is_known(struct slice name);
bool absent_category_is_known(struct slice name);
