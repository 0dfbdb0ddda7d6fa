#include "store/keyspace/effect.h"

const struct effect *const schedule_effects[] = {NULL};
