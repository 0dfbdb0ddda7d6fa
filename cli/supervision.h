/* Tells whoever started the server how it is doing: systemd, a pid file, or a waiting parent. */
#pragma once

#include "broker/core/config.h"
#include "store/base/progress.h"

struct supervision {
    const struct process_config *config;
    struct logger *logger;
    int parent; /* the pipe on which it waits, or -1 */
    bool has_pidfile;
};

/* Call before any thread starts. With `daemonize`, only the child returns: the parent exits once
 * that is ready, or with its status if it fails first. */
bool supervision_begin(struct supervision *supervision, const struct process_config *config,
                       struct logger *logger, struct error *error);

/* A progress's `on_shown`: asks systemd for more time. */
void supervision_report_progress(const struct progress *progress);

void supervision_report_ready(struct supervision *supervision);
void supervision_report_stopping(void);

/* `failure` is NULL after a clean stop. */
void supervision_end(struct supervision *supervision, const struct error *failure);
