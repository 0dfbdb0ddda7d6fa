/* Where the server's log goes, and in what form. */
#pragma once

#include "broker/core/config_listener.h"

struct log_output {
    struct logger logger;
    struct config_listener listener;
    const struct config *config;
};

bool log_output_open(struct log_output *output, const struct config *config, struct error *error);
void log_output_close(struct log_output *output);
