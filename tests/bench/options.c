#include "tests/bench/options.h"

#include <errno.h>
#include <getopt.h>
#include <linux/magic.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "store/base/memory.h"
#include "store/base/number.h"
#include "tests/bench/harness/process.h"
#include "tests/bench/load/payload.h"
#include "tests/bench/rows.h"

/* The flags before these name a program, and have the values of enum product. */
enum {
    ETCD = PRODUCT_COUNT,
    ROUNDS,
    SECONDS,
    PAYLOAD,
    BACKLOG,
    SOAK,
    FOLDER,
    WEIR_FLAGS,
    ATTACH,
    HELP
};

static const struct option flags[] = {
    {"weir", required_argument, NULL, WEIR},
    {"redis", required_argument, NULL, REDIS},
    {"valkey", required_argument, NULL, VALKEY},
    {"nats", required_argument, NULL, NATS},
    {"etcd", required_argument, NULL, ETCD},
    {"rounds", required_argument, NULL, ROUNDS},
    {"seconds", required_argument, NULL, SECONDS},
    {"payload", required_argument, NULL, PAYLOAD},
    {"backlog-gib", required_argument, NULL, BACKLOG},
    {"soak-minutes", required_argument, NULL, SOAK},
    {"dir", required_argument, NULL, FOLDER},
    {"weir-flags", required_argument, NULL, WEIR_FLAGS},
    {"attach", required_argument, NULL, ATTACH},
    {"help", no_argument, NULL, HELP},
    {0},
};

static const struct options defaults = {.rounds = 3,
                                        .settings = {.seconds = 1.2,
                                                     .soak_minutes = 10,
                                                     .backlog_gib = 10,
                                                     .payload_bytes = 100,
                                                     .weir_flags = "",
                                                     .folder = "/var/tmp"}};

static void print_help(const struct options *options)
{
    printf(
        "Usage: weir-bench [OPTION...] [ROW...]\n\n"
        "  --weir PATH, --redis PATH, --valkey PATH, --nats PATH\n"
        "                    the servers to compare; any that is missing is skipped\n"
        "  --etcd PATH       for the rows on three nodes, which are skipped without it\n"
        "  --rounds N        runs of each row on each server (%zu). In a wide row, a peer\n"
        "                    that takes long and costs over twice what weir does gets fewer\n"
        "  --seconds S       measured time of each run (%g); less for wide rows\n"
        "  --payload BYTES   for the rows that set no size of their own (%zu)\n"
        "  --backlog-gib N   the size of the largest backlog (%g). It needs twice that on disk,\n"
        "                    and peers take part only with three times that in memory\n"
        "  --soak-minutes N  how long the soak row runs (%g)\n"
        "  --dir PATH        where the servers' scratch data goes, on a real disk (%s)\n"
        "  --weir-flags TEXT more arguments for weir, such as '--maxmemory 1gb'\n"
        "  --attach COMMAND  a shell command to run during the measured time and end with\n"
        "                    SIGINT. It sees $PID, $SERVER and $ROW. For example:\n"
        "                    --attach 'perf record -g -o $SERVER-$ROW.data -p $PID'\n\n"
        "Exits with 1 if a server fails a check. A missed goal only shows in the table.\n\n"
        "The word 'cluster' chooses a table of weir alone, on 1, 2 and 4 shards.\n"
        "Rows. By default all run but soak and those marked *, which the word 'wide' chooses:\n",
        defaults.rounds, defaults.settings.seconds, defaults.settings.payload_bytes,
        defaults.settings.backlog_gib, defaults.settings.soak_minutes, defaults.settings.folder);
    for (size_t i = 0; i < options->row_count; i++)
        printf("%c %-26s %s\n", options->rows[i].is_wide ? '*' : ' ', options->rows[i].name,
               options->rows[i].work);
}

static size_t parse_count(int flag, size_t least, size_t most)
{
    uint64_t value;
    if (!number_parse_unsigned(slice_of(optarg), &value) || value < least || value > most)
        fail("--%s takes a whole number from %zu to %zu, not '%s'", flags[flag].name, least, most,
             optarg);
    return value;
}

static double parse_amount(int flag)
{
    double value;
    if (!number_parse_double(slice_of(optarg), &value) || value < 0.01 || value > 3600)
        fail("--%s takes a number from 0.01 to 3600, not '%s'", flags[flag].name, optarg);
    return value;
}

static void apply_flag(struct options *options, int flag)
{
    switch (flag) {
    case ETCD:
        if (access(optarg, X_OK) < 0)
            fail("--etcd %s: %s", optarg, strerror(errno));
        options->settings.etcd = optarg;
        break;
    case ROUNDS:
        options->rounds = parse_count(flag, 1, MAX_ROUNDS);
        break;
    case SECONDS:
        options->settings.seconds = parse_amount(flag);
        break;
    case BACKLOG:
        options->settings.backlog_gib = parse_amount(flag);
        break;
    case SOAK:
        options->settings.soak_minutes = parse_amount(flag);
        break;
    case PAYLOAD:
        options->settings.payload_bytes = parse_count(flag, PAYLOAD_MIN_BYTES, 64 * KIB);
        break;
    case FOLDER:
        options->settings.folder = optarg;
        break;
    case WEIR_FLAGS:
        if (strlen(optarg) > MAX_FLAGS_BYTES)
            fail("--weir-flags takes at most %d bytes", MAX_FLAGS_BYTES);
        options->settings.weir_flags = optarg;
        break;
    case ATTACH:
        options->settings.attach = optarg;
        break;
    case HELP:
        print_help(options);
        exit(EXIT_SUCCESS);
    case '?':
        fail("--help lists the options");
    default:
        options->programs[flag] = optarg;
    }
}

static void choose_rows(struct options *options, int count, char **names)
{
    const struct row *rows = options->rows;
    options->chosen = memory_alloc(options->row_count * sizeof *options->chosen);
    for (size_t row = 0; row < options->row_count; row++)
        options->chosen[row] = count == 0 && !rows[row].only_by_name && !rows[row].is_wide;
    for (int i = 0; i < count; i++) {
        bool wide = strcmp(names[i], "wide") == 0, found = strcmp(names[i], "cluster") == 0;
        options->wants_cluster |= found;
        for (size_t row = 0; row < options->row_count; row++)
            if (wide ? rows[row].is_wide && !rows[row].only_by_name
                     : strcmp(rows[row].name, names[i]) == 0)
                options->chosen[row] = found = true;
        if (!found)
            fail("there is no row '%s'; --help lists them", names[i]);
    }
}

static void skip_missing_programs(struct options *options)
{
    bool any = false;
    for (enum product product = 0; product < PRODUCT_COUNT; product++) {
        const char **program = &options->programs[product];
        if (!*program) {
            fprintf(stderr, "Skipping %s: no --%s\n", product_name(product), flags[product].name);
        } else if (access(*program, X_OK) < 0) {
            fprintf(stderr, "Skipping %s: '%s': %s\n", product_name(product), *program,
                    strerror(errno));
            *program = NULL;
        } else {
            any = true;
        }
    }
    if (!any)
        fail("there is no server to measure; see --help");
}

static void skip_rows_without_etcd(struct options *options)
{
    for (size_t i = 0; i < options->row_count; i++) {
        if (options->chosen[i] && options->rows[i].is_replicated && !options->settings.etcd) {
            fprintf(stderr, "Skipping %s: no --etcd\n", options->rows[i].name);
            options->chosen[i] = false;
        }
    }
}

static void require_disk(const struct options *options)
{
    const char *folder = options->settings.folder;
    struct statfs status;
    if (statfs(folder, &status) < 0)
        fail("--dir %s: %s", folder, strerror(errno));
    if (status.f_type == TMPFS_MAGIC || status.f_type == RAMFS_MAGIC)
        fail("%s is in memory, where a sync costs nothing; give --dir a folder on disk", folder);
    double free_bytes = (double)status.f_bavail * (double)status.f_bsize;
    for (size_t i = 0; i < options->row_count; i++)
        if (options->chosen[i] &&
            2 * row_backlog_bytes(&options->rows[i], &options->settings) > free_bytes)
            fail("%s has %.1f GiB free, too little for the row '%s'; lower --backlog-gib", folder,
                 free_bytes / GIB, options->rows[i].name);
}

static void choose_cores(struct settings *settings)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0 || CPU_COUNT(&allowed) < 2)
        fail("two cores are needed: one for the server and one for the generator");
    int cores[2] = {0};
    for (int core = 0, found = 0; found < 2; core++)
        if (CPU_ISSET(core, &allowed))
            cores[found++] = core;
    settings->generator_core = cores[0];
    settings->server_core = cores[1];
}

void options_parse(struct options *options, int count, char **arguments)
{
    *options = defaults;
    options->rows = rows_gather(&options->row_count);
    for (int flag; (flag = getopt_long(count, arguments, "", flags, NULL)) != -1;)
        apply_flag(options, flag);
    choose_rows(options, count - optind, arguments + optind);
    skip_missing_programs(options);
    if (options->wants_cluster && !(options->programs[WEIR] && options->settings.etcd))
        fail("'cluster' needs --weir and --etcd");
    skip_rows_without_etcd(options);
    require_disk(options);
    choose_cores(&options->settings);
}
