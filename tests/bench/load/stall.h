#pragma once

#include "tests/bench/harness/trial.h"
#include "tests/bench/wire/connection.h"

/* Times one PING, and keeps the worst in the trial's two figures. */
void stall_ping(struct trial *trial, struct connection *connection);
