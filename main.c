#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "cli/reference.h"
#include "cli/subcommand.h"

static void prepare_process(void)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    struct rlimit descriptors;
    getrlimit(RLIMIT_NOFILE, &descriptors);
    descriptors.rlim_cur = descriptors.rlim_max;
    setrlimit(RLIMIT_NOFILE, &descriptors);
}

static bool is_only_argument(int argc, char **argv, const char *brief, const char *full)
{
    return argc == 2 && (strcmp(argv[1], brief) == 0 || strcmp(argv[1], full) == 0);
}

int main(int argc, char **argv)
{
    if (is_only_argument(argc, argv, "-h", "--help")) {
        reference_print_help(stdout);
        return EXIT_SUCCESS;
    }
    if (is_only_argument(argc, argv, "-v", "--version")) {
        puts("weir " WEIR_VERSION);
        return EXIT_SUCCESS;
    }

    prepare_process();
    const struct subcommand *subcommand = argc > 1 ? subcommand_find(argv[1]) : NULL;
    if (!subcommand)
        return serve_subcommand.run(argc, argv);
    if (!is_only_argument(argc - 1, argv + 1, "-h", "--help"))
        return subcommand->run(argc - 1, argv + 1);
    subcommand_print_help(subcommand, stdout);
    return EXIT_SUCCESS;
}
