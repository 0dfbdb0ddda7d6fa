#include "tests/bench/report.h"

#include <math.h>
#include <stdlib.h>

/* From this CPU goal up, weir must double the best peer's throughput; below it, match it. */
static const double doubling_goal = 3;

static const double wide_allowance = 1.1;

/* A peer is settled once it has had this long, and its best round is this far behind weir. */
static const double settling_seconds = 10, settling_ratio = 2;

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static bool has_figures(const struct series *series)
{
    return series->count && !series->failed;
}

struct spread report_spread(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_doubles);
    return (struct spread){values[0], (values[(count - 1) / 2] + values[count / 2]) / 2,
                           values[count - 1]};
}

static struct spread spread_of(const struct series *series, enum metric metric)
{
    double values[MAX_ROUNDS] = {0};
    size_t count = series->count;
    for (size_t i = 0; i < count; i++)
        values[i] = series->samples[i].metrics[metric];
    return report_spread(values, count);
}

static double median(const struct series *series, enum metric metric)
{
    return spread_of(series, metric).median;
}

/* NAN if weir has none. */
static double own_figure(const struct result *result, enum metric metric)
{
    return has_figures(&result->series[WEIR]) ? median(&result->series[WEIR], metric) : NAN;
}

/* The least among the peers. NAN if none ran, or if one failed: it might have been the best. */
static double best_figure(const struct result *result, enum metric metric)
{
    double best = NAN;
    for (enum product peer = WEIR + 1; peer < PRODUCT_COUNT; peer++) {
        if (result->series[peer].failed)
            return NAN;
        if (has_figures(&result->series[peer]))
            best = fmin(best, median(&result->series[peer], metric));
    }
    return best;
}

bool report_is_settled(const struct row *row, const struct result *result, enum product peer)
{
    const struct series *series = &result->series[peer];
    return row->is_wide && series->wall_seconds > settling_seconds &&
           spread_of(series, METRIC_FIGURE).least >
               settling_ratio * own_figure(result, METRIC_FIGURE);
}

static void print_grouped(FILE *out, long long value)
{
    if (llabs(value) < 1000) {
        fprintf(out, "%lld", value);
        return;
    }
    print_grouped(out, value / 1000);
    fprintf(out, ",%03lld", llabs(value % 1000));
}

static void print_number(FILE *out, double value)
{
    if (fabs(value) < 100)
        fprintf(out, "%.3g", value);
    else
        print_grouped(out, llround(value));
}

void report_figure(FILE *out, enum unit unit, double figure)
{
    static const char *const suffixes[] = {
        [UNIT_CPU_NS] = " ns", [UNIT_BYTES] = " B", [UNIT_MIB] = " MiB",
        [UNIT_TIMES] = "x",    [UNIT_MS] = " ms",   [UNIT_US] = " us"};
    print_number(out, figure);
    fputs(suffixes[unit], out);
}

static void print_method(const struct options *options)
{
    printf(
        "Median of %zu round%s of %g s, with %zu-byte payloads; a full backlog is %g GiB. Peers:",
        options->rounds, options->rounds == 1 ? "" : "s", options->settings.seconds,
        options->settings.payload_bytes, options->settings.backlog_gib);
    for (enum product peer = WEIR + 1; peer < PRODUCT_COUNT; peer++) {
        char version[32] = "skipped";
        if (options->programs[peer])
            product_version(options->programs[peer], version, sizeof version);
        printf(" %s %s%s", product_name(peer), version, peer + 1 < PRODUCT_COUNT ? "," : ".\n");
    }
}

static void print_figures(FILE *out, const struct row *row, const struct result *result,
                          enum metric metric)
{
    fprintf(out, "| %s | %s |", row->name, row->work);
    for (enum product product = 0; product < PRODUCT_COUNT; product++) {
        const struct series *series = &result->series[product];
        fputc(' ', out);
        if (has_figures(series))
            report_figure(out, row->unit, median(series, metric));
        else
            fputs(series->failed ? "**FAILED**" : "-", out);
        if (series->is_cut_short)
            fprintf(out, " (%zu round%s)", series->count, series->count == 1 ? "" : "s");
        fputs(" |", out);
    }
}

static void print_ratio(FILE *out, double figure, double base)
{
    if (isfinite(figure) && isfinite(base))
        fprintf(out, " %.2fx |", figure / base);
    else
        fputs(" - |", out);
}

static void print_goal(FILE *out, const struct row *row, double goal)
{
    if (row->goal > 0)
        fprintf(out, " %gx |", goal);
    else
        fputs(" - |", out);
}

static void print_speed(FILE *out, const struct row *row, const struct result *result)
{
    double ratio = best_figure(result, METRIC_FIGURE) / own_figure(result, METRIC_FIGURE);
    double own_per_second = own_figure(result, METRIC_PER_SECOND), best_per_second = 0;
    for (enum product peer = WEIR + 1; peer < PRODUCT_COUNT; peer++)
        if (has_figures(&result->series[peer]))
            best_per_second =
                fmax(best_per_second, median(&result->series[peer], METRIC_PER_SECOND));
    double throughput_goal = fmax(row->throughput_goal, row->goal >= doubling_goal ? 2 : 1);
    print_figures(out, row, result, METRIC_FIGURE);
    if (isnan(ratio))
        fputs(" - |", out);
    else
        fprintf(out, " **%.2fx** |", ratio);
    print_goal(out, row, row->goal);
    print_ratio(out, own_per_second, isnan(ratio) ? NAN : best_per_second);
    print_goal(out, row, throughput_goal);
    bool is_met = ratio >= row->goal && own_per_second >= throughput_goal * best_per_second;
    const char *verdict = is_met ? "yes" : "**no**";
    fprintf(out, " %s |\n", isnan(ratio) || row->goal == 0 ? "-" : verdict);
}

static void print_details(FILE *out, const struct row *row, const struct result *result)
{
    for (enum product product = 0; product < PRODUCT_COUNT; product++) {
        const struct series *series = &result->series[product];
        if (!has_figures(series))
            continue;
        struct spread figure = spread_of(series, METRIC_FIGURE);
        fprintf(out, "| %s | %s | ", row->name, product_name(product));
        print_number(out, figure.least);
        fputs(" to ", out);
        print_number(out, figure.most);
        for (enum metric metric = METRIC_PER_SECOND; metric <= METRIC_MAIN_THREAD_NS; metric++) {
            fputs(" | ", out);
            print_number(out, median(series, metric));
        }
        fprintf(out, " | %.0f%% | %.0f%% |\n", 100 * median(series, METRIC_SERVER_BUSY),
                100 * median(series, METRIC_GENERATOR_BUSY));
    }
}

static void print_limit(FILE *out, const struct row *row, const struct result *result,
                        enum metric metric)
{
    const struct series *weir = &result->series[WEIR];
    print_figures(out, row, result, metric);
    fputc(' ', out);
    report_figure(out, row->unit, row->goal);
    if (has_figures(weir))
        fprintf(out, " | %s |\n", median(weir, metric) <= row->goal ? "yes" : "**no**");
    else
        fputs(" | - |\n", out);
}

static void print_limits(FILE *out, const struct row *row, const struct result *result)
{
    print_limit(out, row, result, METRIC_FIGURE);
    struct row second = {
        .name = "", .work = row->second.work, .unit = row->second.unit, .goal = row->second.goal};
    if (second.work)
        print_limit(out, &second, result, METRIC_SECOND_FIGURE);
}

static void print_wide(FILE *out, const struct row *row, const struct result *result)
{
    double own = own_figure(result, METRIC_FIGURE), best = best_figure(result, METRIC_FIGURE);
    print_figures(out, row, result, METRIC_FIGURE);
    if (isfinite(own) && isfinite(best))
        fprintf(out, " **%.2fx** | %s |", best / own,
                own <= best * wide_allowance ? "yes" : "**no**");
    else if (isfinite(own) && row->products == 1 << WEIR && row->goal > 0)
        fprintf(out, " at most %g | %s |", row->goal, own <= row->goal ? "yes" : "**no**");
    else
        fputs(" - | - |", out);
    print_ratio(out, own, row->is_enlarged ? own_figure(result - 1, METRIC_FIGURE) : NAN);
    print_ratio(out, best, row->is_enlarged ? best_figure(result - 1, METRIC_FIGURE) : NAN);
    fputc('\n', out);
}

static bool is_speed_row(const struct row *row, UNUSED const struct result *result)
{
    return !row->is_wide && row->unit == UNIT_CPU_NS;
}

static bool is_limit_row(const struct row *row, UNUSED const struct result *result)
{
    return !row->is_wide && row->unit != UNIT_CPU_NS;
}

static bool is_wide_row(const struct row *row, UNUSED const struct result *result)
{
    return row->is_wide;
}

static bool has_details(const struct row *row, const struct result *result)
{
    return is_speed_row(row, result) || (row->is_wide && own_figure(result, METRIC_P50_US) > 0);
}

static const struct table {
    const char *heading;
    bool (*holds)(const struct row *row, const struct result *result);
    void (*print_row)(FILE *out, const struct row *row, const struct result *result);
} tables[] = {
    {"Server CPU per delivered message. The ratios compare weir with the best peer.\n\n"
     "| Row | Work | weir | Redis | Valkey | NATS | CPU ratio | Goal | Throughput ratio | Goal "
     "| Met |\n"
     "| --- | --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: | --- |",
     is_speed_row, print_speed},
    {"Other shapes, in cost for each unit of work. The ratio is the best peer's over weir's, which "
     "may be 10% worse. Growth is against the row above.\n\n"
     "| Row | Work | weir | Redis | Valkey | NATS | Ratio | Met | weir's growth | Best peer's "
     "growth |\n"
     "| --- | --- | ---: | ---: | ---: | ---: | ---: | --- | ---: | ---: |",
     is_wide_row, print_wide},
    {"Throughput and latency. A generator near 100% busy is what limits the throughput, except at "
     "a fixed rate, where it polls.\n\n"
     "| Row | Server | Figure, range | Messages/s | p50 us | p99 us | p99.9 us | Main thread ns "
     "| Server busy | Generator busy |\n"
     "| --- | --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: |",
     has_details, print_details},
    {"Growth and stalls. Memory is the rise in the server's resident set, or for a backlog all of "
     "it.\n\n"
     "| Row | Work | weir | Redis | Valkey | NATS | Goal, at most | Met |\n"
     "| --- | --- | ---: | ---: | ---: | ---: | ---: | --- |",
     is_limit_row, print_limits},
};

void report_row(FILE *out, const struct row *row, const struct result *result)
{
    for (const struct table *table = tables; table < tables + COUNT_OF(tables); table++)
        if (table->holds(row, result))
            table->print_row(out, row, result);
}

void report_print(const struct options *options, const struct result *results)
{
    print_method(options);
    for (const struct table *table = tables; table < tables + COUNT_OF(tables); table++) {
        size_t printed = 0;
        for (size_t i = 0; i < options->row_count; i++) {
            if (!options->chosen[i] || !table->holds(&options->rows[i], &results[i]))
                continue;
            if (printed++ == 0)
                printf("\n%s\n", table->heading);
            table->print_row(stdout, &options->rows[i], &results[i]);
        }
    }
}
