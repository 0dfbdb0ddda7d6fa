/* The settings of weir as a process: its log, and how it is started and watched. */
#pragma once

#include <stdbool.h>

#include "broker/core/config_words.h"

enum supervisor { SUPERVISED_AUTO, SUPERVISED_SYSTEMD, SUPERVISED_NO };
enum log_format { LOG_FORMAT_TEXT, LOG_FORMAT_JSON, LOG_FORMAT_LEGACY };

struct process_config {
    bool daemonize;
    char *pidfile;
    int supervised; /* enum supervisor */

    char *logfile;
    int log_format; /* enum log_format */
    bool hides_user_data;
    bool syslog_enabled;
    char *syslog_ident;
    int syslog_facility; /* 0 to 7 for local0 to local7, then user */

    struct words disabled_commands;
};
