#include "cli/subcommand.h"

#include <stdlib.h>
#include <string.h>

static const struct subcommand *const subcommands[] = {
    &serve_subcommand,   &import_subcommand, &export_subcommand,
    &check_subcommand,   &log_subcommand,    &backup_subcommand,
    &cluster_subcommand, &token_subcommand,  &reference_subcommand,
};

const struct subcommand *subcommand_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(subcommands); i++)
        if (strcmp(subcommands[i]->name, name) == 0)
            return subcommands[i];
    return NULL;
}

void subcommand_print_all(FILE *out)
{
    fputs("Commands (`weir COMMAND --help` says more):\n\n", out);
    for (size_t i = 0; i < COUNT_OF(subcommands); i++)
        fprintf(out, "  weir %s %s\n      %s\n", subcommands[i]->name, subcommands[i]->usage,
                subcommands[i]->summary);
}

void subcommand_print_help(const struct subcommand *subcommand, FILE *out)
{
    fprintf(out, "Usage: weir %s %s\n\n%s\n\n%s", subcommand->name, subcommand->usage,
            subcommand->summary, subcommand->details);
}

int subcommand_misused(const struct subcommand *subcommand)
{
    fprintf(stderr, "Usage: weir %s %s\n`weir %s --help` says more.\n", subcommand->name,
            subcommand->usage, subcommand->name);
    return EXIT_USAGE;
}

int subcommand_failed(const struct error *error)
{
    fprintf(stderr, "weir: %s\n", error->message);
    return EXIT_FAILURE;
}
