/* How much of its past a stream keeps. */
#pragma once

#include "store/keyspace/effect.h"
#include "store/types/stream.h"

/* A checkpoint holds this effect too. */
extern const struct effect retain_effect;

/* Does nothing if it is already so. */
void stream_retain(struct database *database, struct key *key, struct retention retention);
