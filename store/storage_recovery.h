/* For storage.c. */
#pragma once

#include "store/storage.h"

/* Loads the checkpoint, replays and opens the log, and only then removes what a crash left over. */
bool storage_recover(struct storage *storage, struct error *error);
