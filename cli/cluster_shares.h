/* Shares slots out among shards, moving as few as it can, in few ranges. It does no I/O. */
#pragma once

#include "broker/etcd/slot_map.h"

enum share_role {
    SHARE_APART, /* neither gives nor takes */
    SHARE_EVEN,  /* ends with as many as the others of its kind, or one more */
    SHARE_TAKES, /* likewise, as far as that is possible without giving any */
    SHARE_GIVES, /* all that it has */
};

/* Changes the shards of `slots`, which are numbered as in `roles`. At least one must take, and
 * those that do are all of one kind. */
void shares_deal(uint16_t slots[SLOT_COUNT], const enum share_role roles[SHARDS_MAX + 1]);
