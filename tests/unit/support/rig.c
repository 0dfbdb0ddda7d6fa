#include "tests/unit/support/rig.h"

#include <stdlib.h>

#include "broker/core/dispatch.h"
#include "broker/core/shedding.h"
#include "broker/node.h"
#include "broker/resp/request.h"
#include "store/base/memory.h"
#include "tests/unit/support/fake_disk.h"
#include "tests/unit/support/test.h"

static int64_t read_clock(const struct clock *clock)
{
    return CONTAINER_OF(clock, struct rig, clock)->now_us;
}

static void send_output(struct client *client)
{
    struct rig_client *peer = CONTAINER_OF(client, struct rig_client, client);
    struct outbox *outbox = client_next_output(client);
    for (struct range range; !peer->is_stalled && outbox_peek(outbox, &range, 1);) {
        buffer_append(&peer->received, (struct slice){range.blob->data + range.offset, range.size});
        outbox_consume(outbox, range.size);
    }
}

static void free_client(struct client *client)
{
    struct rig_client *peer = CONTAINER_OF(client, struct rig_client, client);
    buffer_close(&peer->input);
    peer->is_open = false;
}

static void describe(const struct client *client UNUSED, struct client_address *address)
{
    *address = (struct client_address){.remote = "rig:0", .local = "rig:0"};
}

static void run_input(struct task *task)
{
    struct rig_client *peer = CONTAINER_OF(task, struct rig_client, client.input);
    struct request request = {0};
    struct request_limits limits = {GIB, true};
    while (buffer_size(&peer->input) > 0 && client_can_run(&peer->client)) {
        assert_int_equal(request_parse(&request, &(struct request_progress){0},
                                       buffer_slice(&peer->input), limits),
                         REQUEST_COMPLETE);
        if (dispatch(&peer->client, request.argv, request.argc))
            buffer_consume(&peer->input, request.size);
    }
    request_close(&request);
}

bool rig_open(struct rig *rig, struct error *error)
{
    struct broker_options options = {&rig->config, &rig->logger, &rig->clock, rig->disk,
                                     .file_bytes = rig->file_bytes};
    return node_open(&rig->broker, &options, error);
}

void rig_must_open(struct rig *rig)
{
    struct error error;
    if (!rig_open(rig, &error))
        fail_msg("%s", error.message);
}

struct rig *rig_new(struct disk *disk)
{
    struct rig *rig = memory_zeroed(sizeof *rig);
    rig->clock = (struct clock){read_clock, read_clock, read_clock, read_clock};
    rig->now_us = RIG_START_US;
    rig->logger = (struct logger){stderr, .level = LEVEL_NOTHING};
    config_init(&rig->config);
    rig->disk = disk;
    return rig;
}

int rig_setup(void **state)
{
    *state = rig_new(fake_disk_new(test_random().state));
    rig_must_open(*state);
    return 0;
}

int rig_teardown(void **state)
{
    struct rig *rig = *state;
    struct error error;
    node_close(&rig->broker, &error);
    for (int who = 0; who < RIG_CLIENTS; who++)
        buffer_close(&rig->clients[who].received);
    size_t leaked = rig->broker.client_memory;
    disk_close(rig->disk);
    config_close(&rig->config);
    free(rig);
    return leaked == 0 ? 0 : -1;
}

void rig_turn(struct rig *rig)
{
    struct error error;
    if (!broker_turn(&rig->broker, &error))
        fail_msg("%s", error.message);
}

void rig_queue(struct rig *rig, int who, const char *lines)
{
    static const struct transport transport = {
        .send = send_output, .free = free_client, .describe = describe};
    struct rig_client *peer = &rig->clients[who];
    if (!peer->is_open) {
        buffer_close(&peer->received);
        *peer = (struct rig_client){.is_open = true};
        resp_encoder_init(&peer->encoder, &peer->client.outbox);
        client_init(&peer->client, &rig->broker, &transport, &peer->encoder.encoder, run_input);
    }
    buffer_printf(&peer->input, "%s\n", lines);
    client_queue_input(&peer->client);
}

void rig_send(struct rig *rig, int who, const char *lines)
{
    rig_queue(rig, who, lines);
    rig_turn(rig);
}

void rig_settle(struct rig *rig)
{
    do {
        rig_turn(rig);
        storage_run_jobs(&rig->broker.storage);
    } while (broker_idle_us(&rig->broker) == 0);
}

void rig_advance_ms(struct rig *rig, int64_t ms)
{
    rig->now_us += ms * 1000;
    rig_turn(rig);
}

void rig_expect(struct rig *rig, int who, const char *expected)
{
    char *received = memory_text(buffer_slice(&rig->clients[who].received));
    assert_string_equal(received, expected);
    free(received);
    buffer_close(&rig->clients[who].received);
}

void rig_expect_reply(struct rig *rig, const char *lines, const char *expected)
{
    rig_send(rig, 0, lines);
    rig_settle(rig);
    rig_expect(rig, 0, expected);
}

void rig_lose_power(struct rig *rig)
{
    struct error error;
    fake_disk_lose_power(rig->disk);
    node_close(&rig->broker, &error);
    rig_must_open(rig);
}
