#include "tests/bench/cluster/layouts.h"

#include "tests/bench/cluster/lane.h"
#include "tests/bench/cluster/meter.h"
#include "tests/bench/harness/process.h"
#include "tests/bench/load/shard.h"
#include "tests/bench/report.h"

enum { WINDOW = 1000 };

/* Shares of --seconds, so that the whole table takes under two minutes. */
static const double round_share = 1.0 / 3, warm_up_share = 0.1;

static const struct row layouts[] = {
    {"Plain node", .shards = 0},
    {"1 node with etcd, no cluster", .shards = 1},
    {"1 shard of 1", .shards = 1, .is_in_cluster = true},
    {"2 shards of 1", .shards = 2, .is_in_cluster = true},
    {"4 shards of 1", .shards = 4, .is_in_cluster = true},
    {"3 nodes, no cluster", .shards = 1, .is_replicated = true},
    {"1 shard of 3", .shards = 1, .is_in_cluster = true, .is_replicated = true},
    {"2 shards of 3", .shards = 2, .is_in_cluster = true, .is_replicated = true},
    {"4 shards of 3", .shards = 4, .is_in_cluster = true, .is_replicated = true},
};

static const char *const work_names[WORK_COUNT] = {
    [WORK_SHARDED] = "SPUBLISH",
    [WORK_TO_ONE] = "PUBLISH to one node",
    [WORK_TO_ALL] = "PUBLISH to every node",
    [WORK_QUEUES] = "Queues",
};

/* In each round. The first three are for each message. */
struct costs {
    double all_ns[MAX_ROUNDS], busiest_ns[MAX_ROUNDS], bytes[MAX_ROUNDS];
    double per_second[MAX_ROUNDS], busy[MAX_ROUNDS];
};

static void measure(struct trial *trial, struct lane *lanes, struct costs *costs, size_t round)
{
    struct meter meter;
    meter_start(&meter, trial);
    double messages = (double)lanes_drive(lanes, row_shard_count(trial->row),
                                          trial->settings->seconds * round_share);
    struct usage usage = meter_stop(&meter);
    costs->all_ns[round] = usage.all_ns / messages;
    costs->busiest_ns[round] = usage.busiest_ns / messages;
    costs->bytes[round] = usage.bytes / messages;
    costs->per_second[round] = messages / usage.seconds;
    costs->busy[round] = usage.all_ns / 1e9 / usage.seconds;
}

static void print_costs(enum lane_work work, struct costs *costs, size_t rounds)
{
    struct spread all = report_spread(costs->all_ns, rounds);
    printf(" %.0f / %.0f / %.0f |", all.median, report_spread(costs->busiest_ns, rounds).median,
           report_spread(costs->bytes, rounds).median);
    fprintf(stderr, "    %-22s %.0f to %.0f ns, %.0f messages a second, core %.0f%% busy\n",
            work_names[work], all.least, all.most, report_spread(costs->per_second, rounds).median,
            100 * report_spread(costs->busy, rounds).median);
}

/* The row's variant is the options. */
static void run_layout(struct trial *trial)
{
    const struct row *row = trial->row;
    size_t rounds = ((const struct options *)row->variant)->rounds, shards = row_shard_count(row);
    if (row_needs_etcd(row))
        shard_await(trial);
    struct lane *lanes[WORK_COUNT];
    for (enum lane_work work = 0; work < WORK_COUNT; work++) {
        lanes[work] = lanes_open(trial, work);
        lanes_drive(lanes[work], shards, trial->settings->seconds * warm_up_share);
    }
    struct costs costs[WORK_COUNT];
    for (size_t round = 0; round < rounds; round++)
        for (enum lane_work work = 0; work < WORK_COUNT; work++)
            measure(trial, lanes[work], &costs[work], round);
    for (enum lane_work work = 0; work < WORK_COUNT; work++)
        lanes_finish(lanes[work], shards);

    struct meter meter;
    meter_start(&meter, trial);
    sleep_ms((int)(trial->settings->seconds * 1000));
    struct usage idle = meter_stop(&meter);

    fputc('\n', stderr);
    printf("| %s | %zu |", row->name, idle.links);
    for (enum lane_work work = 0; work < WORK_COUNT; work++)
        print_costs(work, &costs[work], rounds);
    printf(" %.1f / %.0f |\n", idle.all_ns / 1e6 / idle.seconds, idle.bytes / idle.seconds);
    fflush(stdout);
}

static void print_heading(FILE *out, const struct options *options)
{
    fprintf(out,
            "For each message sent: CPU ns on all nodes / on the busiest / TCP payload bytes "
            "between nodes. Idle: CPU ms / bytes, each second. Median of %zu round%s of %.2g s, "
            "with %zu-byte payloads. The nodes share a core with etcd, which is not counted.\n\n"
            "Each leader has a producer with %d messages in flight, to %d names in its slots. "
            "SPUBLISH has its subscriber on that leader, and PUBLISH to one node on another node "
            "if there is one. Queues are LPUSH, and a worker for each list with %d BRPOPs in "
            "flight; fsync always.\n\n| Nodes | Connections |",
            options->rounds, options->rounds == 1 ? "" : "s",
            options->settings.seconds * round_share, options->settings.payload_bytes, WINDOW,
            LANE_NAMES, LANE_POPS);
    for (enum lane_work work = 0; work < WORK_COUNT; work++)
        fprintf(out, " %s |", work_names[work]);
    fputs(" Idle |\n| --- | ---: | ---: | ---: | ---: | ---: | ---: |\n", out);
}

size_t layouts_run(const struct options *options)
{
    size_t failures = 0;
    print_heading(stdout, options);
    for (const struct row *layout = layouts; layout < layouts + COUNT_OF(layouts); layout++) {
        struct row row = *layout;
        row.run = run_layout;
        row.window = WINDOW;
        row.variant = options;
        fflush(stdout); /* or the generator would print it again */
        if (!trial_run(&row, &options->settings, WEIR, options->programs[WEIR],
                       &(struct sample){0})) {
            printf("| %s | **FAILED** | | | | | |\n", row.name);
            failures++;
        }
    }
    return failures;
}
