/* Where each setting's value came from. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum origin_kind { ORIGIN_DEFAULT, ORIGIN_FILE, ORIGIN_ENVIRONMENT, ORIGIN_FLAG };

struct setting_origin {
    enum origin_kind kind; /* at start-up */
    bool is_included;      /* an included file names it, whatever came later */
    bool is_kept_apart;    /* a secret from a file of its own, or from the environment */
    bool is_changed;       /* by CONFIG SET, since then */
    const char *path;      /* with ORIGIN_FILE; one of the config's `files` */
    size_t line;
};
