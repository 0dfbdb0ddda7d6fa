#include "store/keyspace/effect.h"

const struct effect *const policy_effects[] = {NULL};
