#pragma once

#include <pthread.h>

#include "store/base/error.h"

/* Starts a named thread that takes no signals. */
bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *context,
                  struct error *error);
