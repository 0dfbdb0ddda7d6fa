/* What `weir NAME ...` can do besides serving. */
#pragma once

#include <stdio.h>

#include "store/base/error.h"

/* The exit status for arguments that make no sense. */
enum { EXIT_USAGE = 2 };

struct subcommand {
    const char *name;
    const char *usage;   /* what follows the name */
    const char *summary; /* one line */
    const char *details; /* the rest of `weir NAME --help`, in whole lines */

    /* `argv[0]` is the name, as getopt expects. Returns the exit status. */
    int (*run)(int argc, char **argv);
};

/* Returns NULL if there is none of that name. */
const struct subcommand *subcommand_find(const char *name);

void subcommand_print_all(FILE *out);
void subcommand_print_help(const struct subcommand *subcommand, FILE *out);

/* Prints the usage on standard error, and returns EXIT_USAGE. */
int subcommand_misused(const struct subcommand *subcommand);

/* Prints the error, and returns EXIT_FAILURE. */
int subcommand_failed(const struct error *error);

extern const struct subcommand serve_subcommand;
extern const struct subcommand import_subcommand, export_subcommand;
extern const struct subcommand check_subcommand, log_subcommand, backup_subcommand;
extern const struct subcommand cluster_subcommand, token_subcommand, reference_subcommand;
