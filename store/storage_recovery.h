/* For storage.c and `weir check`. */
#pragma once

#include "store/storage.h"

/* Loads the checkpoint, replays and opens the log, and only then removes what a crash left over. */
bool storage_recover(struct storage *storage, struct error *error);

/* As replay_record, but keeps memory within bounds over a long log. */
bool storage_replay(void *context, struct slice body, struct error *error);

/* Replays it from the installed checkpoint's position, and makes ready to append. */
bool storage_open_log(struct storage *storage, struct error *error);
