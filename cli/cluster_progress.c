/* Waits for the leaders to carry out a plan, and shows how they get on. */
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "cli/cluster.h"
#include "store/base/clock.h"

#define GOES_ON                                                                              \
    "The leaders go on with the move. Run this again to follow it, or with --cancel to end " \
    "it"

enum {
    POLL_MS = 100,
    SECOND_US = 1000000,
    PIPE_LINE_US = 5 * SECOND_US,
    IDLE_MAX_US = 30 * SECOND_US,
    FAILURES_MAX = 5, /* they take longer than the election of a new taker does */
};

/* What has been seen of one shard of the plan. */
struct party {
    bool is_involved;
    unsigned slots_to_give;
    uint64_t run, moves_failed, moved_bytes; /* of its leader */
    uint64_t failures;                       /* since it last gave any slots */
    char trouble[TROUBLE_MAX_BYTES];
};

struct pursuit {
    struct cluster_tool *cluster;
    const struct slot_map *plan;
    struct party parties[SHARDS_MAX + 1];
    unsigned total_slots, left_slots, printed_slots;
    uint64_t bytes;
    int64_t now_us, began_us, active_us, printed_us;
    bool is_terminal, has_open_line;
    struct error delay; /* why it is not done */
};

static void clear_line(struct pursuit *pursuit)
{
    if (pursuit->has_open_line)
        fputs("\r\033[K", stdout);
    fflush(stdout);
    pursuit->has_open_line = false;
}

static double elapsed_seconds(const struct pursuit *pursuit)
{
    return (double)(pursuit->now_us - pursuit->began_us) / SECOND_US;
}

static void print_progress(struct pursuit *pursuit)
{
    if (!pursuit->is_terminal && pursuit->left_slots == pursuit->printed_slots &&
        pursuit->now_us - pursuit->printed_us < PIPE_LINE_US)
        return;
    double sent_mib = (double)pursuit->bytes / MIB, seconds = elapsed_seconds(pursuit);
    clear_line(pursuit);
    printf("%u of %u slots left, %.1f MiB sent in %.0f s, %.1f MiB/s%s", pursuit->left_slots,
           pursuit->total_slots, sent_mib, seconds, sent_mib / MAX_OF(seconds, 1.0),
           pursuit->is_terminal ? "" : "\n");
    fflush(stdout);
    pursuit->has_open_line = pursuit->is_terminal;
    pursuit->printed_slots = pursuit->left_slots;
    pursuit->printed_us = pursuit->now_us;
}

static void count_slots(struct pursuit *pursuit)
{
    const struct slot_map *map = pursuit->cluster->view.slot_map;
    unsigned to_give[SHARDS_MAX + 1] = {0}, left = 0;
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        to_give[map->owners[slot]] += map->owners[slot] != map->wanted[slot];
        left += map->owners[slot] != map->wanted[slot];
    }
    if (left != pursuit->left_slots)
        pursuit->active_us = pursuit->now_us;
    pursuit->left_slots = left;
    for (unsigned shard = 1; shard <= pursuit->plan->shard_count; shard++) {
        struct party *party = &pursuit->parties[shard];
        unsigned number = slot_map_find(map, pursuit->plan->names[shard]);
        unsigned count = number ? to_give[number] : 0;
        if (count != party->slots_to_give)
            party->failures = 0;
        party->slots_to_give = count;
    }
}

static void take_report(struct pursuit *pursuit, struct party *party,
                        const struct node_record *leader)
{
    const struct move_report *move = &leader->move;
    if (party->run == leader->run) {
        pursuit->bytes += move->moved_bytes - MIN_OF(party->moved_bytes, move->moved_bytes);
        party->failures += move->moves_failed - MIN_OF(party->moves_failed, move->moves_failed);
    }
    party->run = leader->run;
    party->moved_bytes = move->moved_bytes;
    party->moves_failed = move->moves_failed;
    if (*move->taker)
        pursuit->active_us = pursuit->now_us;
}

/* Until a leader has seen this map, its last failure may be of an earlier plan. */
static const char *find_trouble(const struct cluster_tool *cluster, const struct party *party,
                                const struct node_record *leader)
{
    if (!leader)
        return "it has no leader";
    if (!leader->is_in_cluster)
        return "its leader runs without cluster-enabled";
    return party->failures || cluster_is_in_line(cluster, leader) ? leader->move.trouble : "";
}

static bool review_party(struct pursuit *pursuit, unsigned shard, struct error *error)
{
    struct party *party = &pursuit->parties[shard];
    const char *name = pursuit->plan->names[shard];
    const struct node_record *leader = cluster_leader_of(pursuit->cluster, name);
    if (leader)
        take_report(pursuit, party, leader);
    const char *trouble = find_trouble(pursuit->cluster, party, leader);
    if (*trouble && strcmp(trouble, party->trouble) != 0) {
        clear_line(pursuit);
        printf("Shard %s: %s\n", name, trouble);
    }
    snprintf(party->trouble, sizeof party->trouble, "%s", trouble);
    if (*trouble && (pursuit->left_slots || !leader || leader->move.lacks_slots))
        error_set(&pursuit->delay, "shard %s: %s", name, trouble);
    else if (!*pursuit->delay.message &&
             (party->slots_to_give || !cluster_is_in_line(pursuit->cluster, leader)))
        error_set(&pursuit->delay, "shard %s has not finished", name);
    return party->failures < FAILURES_MAX || !party->slots_to_give ||
           error_set(error, "shard %s keeps failing to give its slots, since %s. " GOES_ON, name,
                     trouble);
}

/* Leaves `delay` empty once all is done. */
static bool review(struct pursuit *pursuit, struct error *error)
{
    *pursuit->delay.message = '\0';
    if (!cluster_check_map(pursuit->cluster, error))
        return false;
    if (!cluster_has_plan(pursuit->cluster, pursuit->plan))
        return error_set(error, "the plan in etcd has been changed, cancelled or lost. `weir "
                                "cluster status` shows where the slots are");
    count_slots(pursuit);
    for (unsigned shard = 1; shard <= pursuit->plan->shard_count; shard++)
        if (pursuit->parties[shard].is_involved && !review_party(pursuit, shard, error))
            return false;
    if (pursuit->left_slots && !*pursuit->delay.message)
        error_set(&pursuit->delay, "some slots have no owner");
    return true;
}

static bool pursue(struct pursuit *pursuit, int signals, int64_t timeout_seconds,
                   struct error *error)
{
    for (bool has_view = true;; has_view = cluster_read(pursuit->cluster, &pursuit->delay)) {
        pursuit->now_us = system_clock.steady_us(&system_clock);
        if (has_view && !review(pursuit, error))
            return false;
        if (!*pursuit->delay.message)
            return true;
        print_progress(pursuit);
        if (timeout_seconds && elapsed_seconds(pursuit) >= (double)timeout_seconds)
            return error_set(error, "the time is up: %s. " GOES_ON, pursuit->delay.message);
        if (pursuit->now_us - pursuit->active_us > IDLE_MAX_US)
            return error_set(error, "nothing has moved for %d s: %s. " GOES_ON,
                             IDLE_MAX_US / SECOND_US, pursuit->delay.message);
        if (poll(&(struct pollfd){signals, .events = POLLIN}, 1, POLL_MS) > 0)
            return error_set(error, "interrupted. " GOES_ON);
    }
}

bool cluster_follow_plan(struct cluster_tool *cluster, const struct slot_map *plan,
                         int64_t timeout_seconds, struct error *error)
{
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    int signals = signalfd(-1, &stops, SFD_CLOEXEC);
    if (signals < 0)
        return error_from_errno(error, "the move goes on, but cannot be followed");
    pthread_sigmask(SIG_BLOCK, &stops, NULL);

    struct pursuit pursuit = {cluster, plan, .is_terminal = isatty(STDOUT_FILENO)};
    pursuit.began_us = pursuit.active_us = system_clock.steady_us(&system_clock);
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        if (plan->owners[slot] == plan->wanted[slot])
            continue;
        pursuit.parties[plan->owners[slot]].is_involved = true;
        pursuit.parties[plan->wanted[slot]].is_involved = true;
        pursuit.total_slots++;
    }
    bool succeeded = pursue(&pursuit, signals, timeout_seconds, error);
    clear_line(&pursuit);
    if (succeeded)
        printf("Moved %u slots and %.1f MiB in %.1f s.\n", pursuit.total_slots,
               (double)pursuit.bytes / MIB, elapsed_seconds(&pursuit));
    close(signals);
    return succeeded;
}
