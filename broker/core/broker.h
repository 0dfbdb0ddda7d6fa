/* The state that one thread owns, and the turn in which it does all its work. It knows nothing of
 * sockets: transports queue tasks, dispatch commands, and are asked to send. */
#pragma once

#include "broker/core/command.h"
#include "broker/core/config.h"
#include "broker/core/error_counts.h"
#include "broker/core/latency.h"
#include "broker/core/monitors.h"
#include "broker/core/pause.h"
#include "broker/core/pulse.h"
#include "broker/core/rates.h"
#include "broker/core/slowlog.h"
#include "broker/core/standing.h"
#include "broker/core/task.h"
#include "broker/core/timers.h"
#include "broker/core/unknown_commands.h"
#include "store/base/arena.h"
#include "store/base/clock.h"
#include "store/base/memory.h"
#include "store/storage.h"

struct broker;
struct client;

struct broker_stats {
    uint64_t connections_received, connections_rejected;
    uint64_t commands, unknown_commands;
    uint64_t messages_published, messages_delivered;
    uint64_t input_bytes, output_bytes;
    uint64_t output_limit_cutoffs, query_limit_cutoffs, clients_evicted;
    uint64_t messages_dropped; /* for slow subscribers */
    uint64_t jobs_pushed, jobs_popped, jobs_acknowledged, jobs_returned;
    uint64_t entries_added, entries_read, entries_acknowledged;
    uint64_t leases_expired, jobs_dead_lettered;
    uint64_t entries_retried, entries_dead_lettered;
    uint64_t key_hits, key_misses, keys_evicted;
    uint64_t scripts_evicted;
    uint64_t slow_commands, slow_total_us, slow_longest_us;
    uint64_t turns;
    struct rates rates;
    struct error_counts errors;
};

/* How the layers above core take part in a client's life. */
struct broker_hooks {
    /* Ends what the client has under way, at RESET or when it is closing. */
    void (*client_reset)(struct client *client);
    /* Called after each command that left something in the client's `deferred`. */
    void (*command_done)(struct client *client);
    /* A key that may have something new for a reader is changing; NULL for all of a database's. */
    void (*key_changing)(struct broker *broker, const struct database *database,
                         const struct key *key);
    /* Called between commands, if that has set `has_changed_feeds`. */
    void (*serve_feeds)(struct broker *broker);
    /* Called after each flush of a client that follows streams. */
    void (*follower_flushed)(struct client *client);
    /* Called between commands, when a key's alarm may be due. */
    void (*ring_alarms)(struct broker *broker);
    /* Takes the results of work done on other threads, early in each turn. Optional. */
    void (*collect)(struct broker *broker);
    /* These three are NULL on a node that is alone. The first may fail the turn. */
    bool (*begin_replicating)(struct broker *broker, struct error *error);
    void (*end_replicating)(struct broker *broker);
    /* Returns true if it will call broker_stop itself, soon. */
    bool (*defer_stop)(struct broker *broker);
    const struct replication_hooks *replication;
    const struct slot_reports *slot_reports; /* may be called only if there is a `cluster` */
    /* Queues the tasks that I/O calls for, without waiting. Optional. */
    void (*poll)(void *poller);
    void *poller;
};

struct broker {
    struct config *config;
    struct logger *logger;
    const struct clock *clock;
    struct broker_hooks hooks;

    struct keyspace keyspace;
    struct keyspace_observer observer;
    struct log log;
    struct storage storage;
    uint64_t committed; /* as of this turn's start */
    struct standing standing;
    struct replication *replication; /* NULL without a network */
    struct cluster *cluster;         /* NULL unless cluster-enabled */
    struct router *router;           /* likewise: see router.h */
    struct sentinel *sentinel;       /* NULL without etcd */

    uint64_t bgsave_attempt, rewrite_attempt; /* the checkpoints that clients last asked for */

    struct command_table commands;
    struct blocking *blocking;
    struct table *watched; /* one for each database */
    size_t watching_clients;
    struct acl *acl;
    struct metrics *metrics;
    struct chain config_listeners; /* see config_listener.h */
    struct pubsub *pubsub;
    struct holdings *holdings;
    struct feeds *feeds;
    bool has_changed_feeds;
    struct verifier *verifier;   /* NULL without a token key */
    struct scripting *scripting; /* NULL until it is needed */
    size_t script_count, lua_bytes;
    struct timers timers;
    struct arena scratch; /* reset after each command */

    /* The clocks, as last read: only every few fast commands. Unix time is keyspace.now_ms. */
    int64_t steady_us;
    int64_t unix_offset_us;
    struct command_entry *timed; /* the command whose calls since then are not yet accounted */
    unsigned timed_calls;
    int64_t coarse_us; /* see timing.h */
    bool times_each_call;
    struct monitors monitors;
    struct pause pause;

    struct btree clients; /* of struct client *, by id */
    uint64_t last_client_id;
    struct client *current;      /* whose command is running */
    unsigned nesting;            /* how deep that is in transactions and scripts */
    bool busy;                   /* inside broker_serve_while_busy */
    atomic_size_t client_memory; /* held for input and output, shared messages counted once */

    struct memory_gauge memory;
    size_t peak_memory; /* of the readings taken */
    int64_t peak_memory_us;
    size_t startup_memory; /* before any data was loaded */
    int64_t calibrated_us;
    uint64_t log_freed_bytes; /* as of then */
    struct task evict;
    bool out_of_memory; /* as of the last command that might have added data */

    /* A turn works through these in order. */
    struct chain early;       /* tasks that notice departures, before anything is handed out */
    struct chain ready;       /* tasks that run commands */
    struct chain unflushed;   /* clients with something new to send */
    struct chain after_flush; /* tasks that pass batches to other threads */
    struct chain closed;      /* clients to free */

    struct chain running;      /* the rest of the tasks being run */
    struct chain changed_keys; /* whose waiters have yet to be served */
    struct chain held;         /* clients whose output waits for a commit */
    struct chain throttled;    /* clients whose next command waits for the disk */
    struct timer tick;
    struct pulse pulse;

    bool stopping; /* no more commands run; clients are sent what they are owed */
    int64_t started_us;
    char run_id[41];
    struct broker_stats stats;
    struct unknown_commands unknown_commands;
    int64_t slowest_sync_us; /* since the last sample of the history */
    struct slowlog slowlog;
    struct latency_history latency[LATENCY_EVENTS];
};

struct broker_options {
    struct config *config;
    struct logger *logger;
    const struct clock *clock;
    struct disk *disk;         /* NULL to keep nothing */
    struct waker *waker;       /* see struct storage_options */
    size_t file_bytes;         /* likewise */
    struct progress *progress; /* of recovery; optional */
    const char *boot_id;       /* see struct storage_options */
};

/* Recovers the keyspace. */
bool broker_open(struct broker *broker, const struct broker_options *options, struct error *error);

void broker_close_clients(struct broker *broker);

/* No clients may be left. Returns false if the log could not be finished. */
bool broker_close(struct broker *broker, struct error *error);

/* Does all the work that is ready. Poll for I/O between turns. Returns false if the log has failed:
 * nothing more may be sent, and the process must exit. */
bool broker_turn(struct broker *broker, struct error *error);

/* For a script that has run too long to call now and then. Other clients get BUSY errors, or run
 * the few commands that are allowed meanwhile. Nothing is submitted to the log, so if the broker is
 * asked to stop, the process exits here and the script leaves no trace. */
void broker_serve_while_busy(struct broker *broker);

/* How long the caller may wait for I/O before the next turn is due. */
int64_t broker_idle_us(struct broker *broker);

/* Begins a shutdown, which is over once no clients are left. */
void broker_stop(struct broker *broker);

/* The same, but a leader hands over first. */
void broker_request_stop(struct broker *broker);

/* Call after CONFIG SET. */
void broker_config_changed(struct broker *broker);

/* For CONFIG RESETSTAT. */
void broker_reset_stats(struct broker *broker);

void broker_read_clock(struct broker *broker);

/* Steps of a turn, for what has to take them out of order. The first also reads Unix time. */
void broker_set_clock(struct broker *broker);
void broker_note_commits(struct broker *broker);
void broker_free_closed(struct broker *broker);

static inline size_t broker_client_count(const struct broker *broker)
{
    return broker->clients.weight;
}
