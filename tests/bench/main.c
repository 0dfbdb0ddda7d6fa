/* weir-bench: runs each row against weir and its peers in turn, and prints the table. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "store/base/memory.h"
#include "tests/bench/cluster/layouts.h"
#include "tests/bench/harness/process.h"
#include "tests/bench/report.h"

/* The servers inherit the limit. */
static void allow_many_connections(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0 ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) < 0)
        fail("raising the limit on open files: %s", strerror(errno));
}

static bool takes_part(const struct options *options, const struct row *row, enum product product)
{
    enum { MEMORY_PER_BACKLOG_BYTE = 3 };
    double needed_bytes = MEMORY_PER_BACKLOG_BYTE * row_backlog_bytes(row, &options->settings);
    return options->programs[product] && row->products & 1U << product &&
           (product == WEIR || needed_bytes <= (double)memory_available());
}

/* Each round starts with a different server. Returns the number of failures. */
static size_t run_round(const struct options *options, const struct row *row, size_t round,
                        struct result *result)
{
    size_t failures = 0;
    for (size_t turn = 0; turn < PRODUCT_COUNT; turn++) {
        enum product product = (round + turn) % PRODUCT_COUNT;
        const char *program = options->programs[product];
        struct series *series = &result->series[product];
        if (!takes_part(options, row, product) || series->failed || (row->runs_once && round > 0))
            continue;
        series->is_cut_short |= report_is_settled(row, result, product);
        if (series->is_cut_short)
            continue;
        struct sample *sample = &series->samples[series->count++];
        int64_t began_ns = clock_read_ns(CLOCK_MONOTONIC);
        series->failed = !trial_run(row, &options->settings, product, program, sample);
        series->wall_seconds += (double)(clock_read_ns(CLOCK_MONOTONIC) - began_ns) / 1e9;
        if (series->failed)
            fprintf(stderr, "FAILED: %s on %s", row->name, product_name(product));
        else
            report_figure(stderr, row->unit, sample->metrics[METRIC_FIGURE]);
        fputc('\n', stderr);
        failures += series->failed;
    }
    return failures;
}

/* Sets the rate of a row that offers a share of the best peer's capacity. Without a peer, weir's
 * own stands in. Returns false if a server failed. */
static bool set_offered_rate(const struct options *options, struct row *row)
{
    double best = 0;
    for (enum product product = PRODUCT_COUNT; product-- > 0;) {
        if (!takes_part(options, row, product) || (product == WEIR && best > 0))
            continue;
        struct sample sample;
        if (!trial_run(row, &options->settings, product, options->programs[product], &sample)) {
            fprintf(stderr, "FAILED: finding the capacity of %s\n", product_name(product));
            return false;
        }
        fprintf(stderr, "capacity %.0f a second\n", sample.metrics[METRIC_PER_SECOND]);
        best = fmax(best, sample.metrics[METRIC_PER_SECOND]);
    }
    row->per_second = (size_t)ceil(best * row->load_share);
    return true;
}

static size_t run_row(const struct options *options, struct row *row, struct result *result)
{
    if (row->load_share > 0 && !set_offered_rate(options, row))
        return 1;
    size_t failures = 0;
    for (size_t round = 0; round < options->rounds; round++)
        failures += run_round(options, row, round, result);
    report_row(stderr, row, result);
    return failures;
}

int main(int count, char **arguments)
{
    struct options options;
    options_parse(&options, count, arguments);
    allow_many_connections();

    struct result *results = memory_zeroed(options.row_count * sizeof *results);
    size_t failures = 0;
    for (size_t i = 0; i < options.row_count; i++)
        if (options.chosen[i])
            failures += run_row(&options, &options.rows[i], &results[i]);
    if (memchr(options.chosen, true, options.row_count))
        report_print(&options, results);
    if (options.wants_cluster)
        failures += layouts_run(&options);
    free(results);
    free(options.chosen);
    free(options.rows);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
