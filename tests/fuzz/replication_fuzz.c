/* What a follower does with a leader's frames, and a leader with its followers'. An input is
 *
 *     | whether the node leads 1 | steps, each | kind 1 | size 2 | body | |
 *
 * A step is a frame with a good checksum, sent on a real socket. A link that the node has closed is
 * opened again. A leader must never count on more than it has sent, and what a follower has applied
 * must be what it recovers. */
#include <assert.h>
#include <sys/socket.h>

#include "broker/core/dataset.h"
#include "broker/metrics/metrics.h"
#include "broker/net/loop.h"
#include "broker/replication/leader.h"
#include "broker/replication/upstream.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/support/digest.h"
#include "tests/unit/support/fake_disk.h"
#include "tests/unit/support/rig.h"

/* The parts of a step's kind. */
enum {
    KIND_TYPE = 0x0f,      /* of the frame; with 0 the body goes out as it is */
    KIND_WRITES = 0x10,    /* a leader first takes a write */
    KIND_SECOND = 0x20,    /* on a leader's other link */
    KIND_IS_HASTY = 0x40,  /* the node's disk does nothing before the next step */
    KIND_NAMES_END = 0x80, /* the end of the node's log goes before the body */
};

enum { STEP_HEADER_BYTES = 3, FILE_BYTES = 4096, TURNS_PER_STEP = 3, SHARD_ID = 7, EPOCH = 1 };

struct step {
    uint8_t kind;
    struct slice body;
};

/* The fuzzer's end of a link. */
struct stranger {
    struct peer_link *link;
    int descriptor;
};

/* These have threads or are slow to make, so all inputs share them. Nothing is ever dialled. */
static struct rig *shared_rig;
static struct event_base *base;
static struct heartbeat *heartbeat;

static void ignore(struct waker *waker UNUSED)
{
}

static void start(void)
{
    static struct waker waker = {ignore};
    struct error error;
    shared_rig = rig_new(fake_disk_new(0));
    rig_must_open(shared_rig);
    base = loop_base_new(&error);
    heartbeat = heartbeat_start(dialer_new(&shared_rig->broker, &error), 1, &waker, &error);
    assert(base && heartbeat);
}

/* A reload that failed has closed the storage already. */
static void begin_empty(struct rig *rig)
{
    struct broker *broker = &rig->broker;
    struct error error;
    broker_close_clients(broker);
    if (broker->log.writer) {
        metrics_close(broker);
        storage_close(&broker->storage, &error);
    }
    disk_close(rig->disk);
    rig->disk = fake_disk_new(0);
    struct broker_options options = {&rig->config, &rig->logger, &rig->clock, rig->disk,
                                     .file_bytes = FILE_BYTES};
    bool opened = dataset_open(broker, &options, &error) && metrics_open(broker, &error);
    assert(opened);
    broker_set_clock(broker);
    standing_end_following(broker);
}

static bool take_step(struct slice *input, struct step *step)
{
    if (input->size < STEP_HEADER_BYTES)
        return false;
    const uint8_t *header = (const uint8_t *)input->data;
    struct slice rest = slice_skip(*input, STEP_HEADER_BYTES);
    *step = (struct step){header[0],
                          {rest.data, MIN_OF(rest.size, header[1] | (size_t)header[2] << 8)}};
    *input = slice_skip(rest, step->body.size);
    return true;
}

static struct peer_link *adopt(struct conduit conduit)
{
    return peer_link_adopt(&(struct peer_link_options){base, .frame_max_bytes = SIZE_MAX}, conduit);
}

/* Returns the node's end. */
static struct conduit reconnect(struct stranger *stranger)
{
    int ends[2];
    int status = socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends);
    assert(status == 0);
    peer_link_free(stranger->link);
    *stranger = (struct stranger){adopt((struct conduit){.descriptor = ends[0]}), ends[0]};
    return (struct conduit){.descriptor = ends[1]};
}

static void send_step(struct stranger *stranger, struct step step, const struct log *log)
{
    uint64_t end = log_received(log);
    if (step.kind & KIND_TYPE)
        protocol_send(stranger->link, step.kind & KIND_TYPE, &end, step.kind >= KIND_NAMES_END,
                      step.body);
    else
        send(stranger->descriptor, step.body.data, step.body.size, MSG_NOSIGNAL);
    peer_link_flush(stranger->link);
}

static void discard_answers(struct stranger *stranger)
{
    event_base_loop(base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
    for (struct peer_frame frame; stranger->link && peer_link_receive(stranger->link, &frame);)
        continue;
}

static void run_disk(struct rig *rig, struct step step)
{
    if (!(step.kind & KIND_IS_HASTY))
        storage_run_jobs(&rig->broker.storage);
    storage_collect(&rig->broker.storage);
}

static void lead(struct rig *rig, struct slice input)
{
    struct broker *broker = &rig->broker;
    rig_send(rig, 0, "RPUSH list a b c\nBGSAVE");
    rig_settle(rig);
    history_begin_term(&broker->keyspace, EPOCH);
    struct leader leader = {broker, base, heartbeat, SHARD_ID, .epoch = EPOCH};
    leader_open(&leader);
    struct stranger strangers[2] = {0};
    for (struct step step; take_step(&input, &step);) {
        struct stranger *stranger = &strangers[(step.kind & KIND_SECOND) != 0];
        if (!stranger->link || peer_link_failure(stranger->link))
            leader_admit(&leader, reconnect(stranger), rig->now_us);
        if (step.kind & KIND_WRITES)
            rig_send(rig, 0, "XADD stream * field value");
        send_step(stranger, step, &broker->log);
        for (int turn = 0; turn < TURNS_PER_STEP; turn++) {
            discard_answers(stranger);
            leader_receive(&leader, rig->now_us);
            leader_ship(&leader);
            run_disk(rig, step);
        }
        chain_each (link, &leader.replicas) {
            const struct replica *replica = replica_of(link);
            assert(MAX_OF(replica->acknowledged, replica->synced) <= broker->log.sealed);
            assert(replica->shipment.sent <= broker->log.sealed);
        }
    }
    leader_close(&leader);
    for (size_t i = 0; i < COUNT_OF(strangers); i++)
        peer_link_free(strangers[i].link);
}

/* Returns false where a server would exit. */
static bool take_steps(struct rig *rig, struct upstream *upstream, struct stranger *stranger,
                       struct slice input)
{
    const struct log *log = &rig->broker.log;
    struct error error;
    for (struct step step; take_step(&input, &step);) {
        if (upstream->phase == UPSTREAM_WAITING)
            *upstream = (struct upstream){upstream->copy,
                                          base,
                                          .heartbeat = heartbeat,
                                          .phase = UPSTREAM_GREETING,
                                          .link = adopt(reconnect(stranger)),
                                          .dialled_us = rig->now_us};
        send_step(stranger, step, log);
        for (int turn = 0; turn < TURNS_PER_STEP && upstream->phase != UPSTREAM_WAITING; turn++) {
            discard_answers(stranger);
            if (!upstream_receive(upstream, rig->now_us, &error) ||
                !log_copy_apply(upstream->copy, &error))
                return false;
            run_disk(rig, step);
        }
        assert(log_committed(log) <= log_received(log) && log->agreed <= log_received(log));
    }
    return log_copy_apply_all(upstream->copy, &error);
}

static bool change_nothing(struct disk *disk UNUSED, void *context UNUSED,
                           struct error *error UNUSED)
{
    return true;
}

static void expect_to_recover(struct broker *broker)
{
    struct error error;
    uint64_t end = broker->log.sealed, digest = keyspace_digest(&broker->keyspace);
    metrics_close(broker);
    bool recovered =
        dataset_reload(broker, change_nothing, NULL, &error) && metrics_open(broker, &error);
    assert(recovered);
    assert(broker->log.sealed == end && keyspace_digest(&broker->keyspace) == digest);
}

static void follow(struct rig *rig, struct slice input)
{
    struct broker *broker = &rig->broker;
    struct rebuild_counts counts = {0};
    struct log_copy copy;
    standing_begin_following(broker);
    log_copy_open(&copy, broker, &counts);
    broker->log.awaits_agreement = true;
    struct upstream upstream = {&copy, .heartbeat = heartbeat};
    struct stranger stranger = {0};
    bool has_survived = take_steps(rig, &upstream, &stranger, input);
    upstream_close(&upstream);
    peer_link_free(stranger.link);
    log_copy_close(&copy);
    if (has_survived)
        expect_to_recover(broker);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    if (!shared_rig)
        start();
    begin_empty(shared_rig);
    (data[0] % 2 ? lead : follow)(shared_rig, (struct slice){(const char *)data + 1, size - 1});
    return 0;
}
