#include "gateway/session.h"

#include <stdlib.h>

#include "broker/auth/login.h"
#include "broker/core/shedding.h"
#include "broker/net/listener.h"
#include "broker/pubsub/feeds.h"
#include "gateway/frame.h"
#include "gateway/http/responder.h"
#include "gateway/operations.h"
#include "gateway/receipts.h"
#include "store/base/memory.h"

enum { REQUESTS_PER_TURN = 1024, SESSIONS_PER_TURN = 64 };

struct session {
    struct client client;
    struct sessions *all;
    struct lane *lane;
    struct connection_id id;
    size_t outstanding_bytes; /* the cost of pieces that the thread has not given credit for */
    struct receipts receipts;
    bool input_ended, gone;
    bool sends_events; /* over HTTP, until its subscription ends */

    struct buffer requests;  /* packed */
    size_t uncredited_bytes; /* of those that have run */
    size_t assembly_bytes;
    struct operations operations;
    struct client_address address; /* noted at the start: the descriptor is the other thread's */
};

static struct session *session_of(const struct client *client)
{
    return CONTAINER_OF(client, struct session, client);
}

static struct caller *caller_of(struct session *session)
{
    return &session->operations.detour.caller;
}

static struct order *add_order(struct session *session, enum order_kind kind)
{
    struct lane *lane = session->lane;
    struct order *order = BUFFER_PUSH(&lane->orders, struct order);
    *order = (struct order){.kind = kind, .id = session->id};
    chain_append(&session->all->broker->after_flush, &lane->post.link);
    return order;
}

static void post_orders(struct task *task)
{
    struct lane *lane = CONTAINER_OF(task, struct lane, post);
    mailbox_post(lane->mailbox, &lane->orders);
}

static bool is_http(const struct session *session)
{
    return session->client.format == FORMAT_SSE;
}

static bool has_subscriptions(const struct client *client)
{
    return client_is_subscribed(client) || client->following ||
           pursuits_count(&session_of(client)->operations.pursuits) > 0;
}

static bool events_have_ended(const struct session *session)
{
    return session->sends_events && !has_subscriptions(&session->client);
}

static void send_output(struct client *client)
{
    struct session *session = session_of(client);
    struct outbox *outbox = client_next_output(client);
    if (session->gone) { /* but its last requests still have to run */
        client->unconfirmed_bytes += outbox_sendable(outbox);
        outbox_consume(outbox, outbox_sendable(outbox));
        return;
    }
    if (events_have_ended(session) && client_can_run(client))
        client_queue_input(client);
    struct range range;
    while (session->outstanding_bytes < WINDOW_BYTES && outbox_peek(outbox, &range, 1)) {
        size_t size = is_http(session)
                          ? MIN_OF(range.size, (uint32_t)FRAME_MAX_BYTES)
                          : frame_run((struct slice){range.blob->data + range.offset, range.size});
        struct piece piece = {blob_ref(range.blob), range.offset, (uint32_t)size, false};
        receipts_note_piece(&session->receipts, client, &piece,
                            caller_owes_receipt(caller_of(session)));
        add_order(session, ORDER_SEND)->piece = piece;
        session->outstanding_bytes += piece_cost(piece);
        outbox_consume(outbox, size);
    }
}

static void free_session(struct client *client)
{
    struct session *session = session_of(client);
    if (!session->gone)
        add_order(session, ORDER_CLOSE)->reason = client->close_reason;
    id_table_remove(&session->all->by_id, session->id);
    id_pool_return(&session->all->ids, session->id);
    session->lane->session_count--;
    operations_close(&session->operations);
    receipts_close(&session->receipts);
    buffer_close(&session->requests);
    free(session);
}

static void describe(const struct client *client, struct client_address *address)
{
    *address = session_of(client)->address;
}

static void access_changed(struct client *client, const char *reason)
{
    pursuits_review_access(&session_of(client)->operations.pursuits, reason);
    caller_review_access(caller_of(session_of(client)));
    errands_inherit_access(&session_of(client)->operations.errands);
}

static void count_input(struct session *session)
{
    client_set_input_bytes(&session->client, session->requests.capacity + session->assembly_bytes);
}

static void end_request(struct session *session, size_t size)
{
    buffer_consume(&session->requests, size);
    session->uncredited_bytes += size;
    if (!buffer_size(&session->requests))
        session->operations.detour.patience = (struct patience){.client = &session->client};
}

/* Runs the first request that has not been forwarded. Returns false if it has to wait. */
static bool run_request(struct session *session)
{
    struct detour *detour = &session->operations.detour;
    struct slice packed = slice_skip(buffer_slice(&session->requests), detour->bytes);
    enum course course;
    size_t size;
    if (is_http(session)) {
        course = detour->count ? COURSE_WAITS : responder_run(detour, packed, &size);
        session->sends_events = has_subscriptions(&session->client);
    } else {
        struct request request;
        size = request_unpack(packed, &request);
        course = operation_run(&session->operations, &request);
        request_free_words(&request);
    }
    if (course == COURSE_WAITS)
        return false;
    if (course == COURSE_FORWARDED) {
        detour->count++;
        detour->bytes += size;
    } else {
        end_request(session, size);
    }
    return true;
}

/* None of the forwarded requests has run, so they are all run again. */
static void recall_requests(struct session *session)
{
    session->operations.detour.count = session->operations.detour.bytes = 0;
    session->operations.pursuits.awaits_reply = false;
    client_queue_input(&session->client);
}

static void take_forwarded_reply(struct caller *caller, struct forwarder *from,
                                 const struct forward_reply *reply)
{
    struct session *session = session_of(caller->client);
    struct detour *detour = &session->operations.detour;
    struct pursuits *pursuits = &session->operations.pursuits;
    if (reply->is_event || reply->tag >= PURSUIT_FIRST_TAG)
        return pursuits_answer(pursuits, from, reply);
    if (reply->tag || !detour->count)
        return errands_answer(&session->operations.errands, from, reply);
    if (reply->is_redirection) {
        patience_note_redirection(&detour->patience);
        return recall_requests(session);
    }
    patience_note_success(&detour->patience);
    pursuits->awaits_reply = false;
    size_t size;
    if (is_http(session)) {
        size = responder_answer(pursuits, buffer_slice(&session->requests), from, reply);
        session->sends_events = has_subscriptions(caller->client);
    } else {
        struct request request;
        size = request_unpack(buffer_slice(&session->requests), &request);
        operation_answer(&session->operations, &request, reply);
        request_free_words(&request);
    }
    detour->count--;
    detour->bytes -= size;
    end_request(session, size);
    client_queue_input(caller->client);
}

/* Requests that have not run go to the next leader. */
static void lose_leader(struct caller *caller, struct forwarder *from, bool may_have_run)
{
    struct session *session = session_of(caller->client);
    struct detour *detour = &session->operations.detour;
    if (from == detour->forwarder) {
        while (may_have_run && detour->count)
            take_forwarded_reply(caller, from,
                                 &(struct forward_reply){.error = ERR_OUTCOME_UNKNOWN});
        recall_requests(session);
    }
    pursuits_lose_leader(&session->operations.pursuits, from);
    if (errands_lose_leader(&session->operations.errands, from, may_have_run)) {
        client_finish(caller->client, CLOSE_SHUTDOWN);
        client_queue_input(caller->client); /* it may be gone */
    }
}

/* Its last output will never be confirmed, so it cannot wait for that. */
static void close_if_gone_and_finishing(struct session *session)
{
    if (session->gone && session->client.state == CLIENT_FINISHING)
        client_close(&session->client, session->client.close_reason);
}

static void run_input(struct task *task)
{
    struct client *client = CONTAINER_OF(task, struct client, input);
    struct session *session = session_of(client);
    const struct detour *detour = &session->operations.detour;
    for (int count = 0; buffer_size(&session->requests) > detour->bytes && client_can_run(client);
         count++) {
        if (count == REQUESTS_PER_TURN) {
            client_queue_input(client);
            break;
        }
        if (!run_request(session))
            break;
    }
    close_if_gone_and_finishing(session);
    if (session->input_ended && client->is_paused) /* it has given up */
        client_close(client, client->close_reason);
    if (client->state != CLIENT_OPEN)
        return;
    if (session->uncredited_bytes >= CREDIT_BYTES) {
        add_order(session, ORDER_CREDIT)->credit_bytes = session->uncredited_bytes;
        session->uncredited_bytes = 0;
    }
    count_input(session);
    if (session->gone && !buffer_size(&session->requests))
        client_close(client, CLOSE_NORMAL);
    else if ((session->input_ended && !buffer_size(&session->requests)) ||
             events_have_ended(session))
        client_input_ended(client);
}

/* One that did not wait for its HTTP responses cannot be served in either protocol. */
static void upgrade(struct session *session)
{
    struct client *client = &session->client;
    if (buffer_size(&session->requests) || outbox_unsent(&client->outbox) ||
        session->sends_events) {
        client_close(client, CLOSE_NORMAL);
        return;
    }
    client->format = FORMAT_WEBSOCKET;
    login_guard(client);
}

static void take_report(struct session *session, struct report report, struct slice request)
{
    struct client *client = &session->client;
    switch (report.kind) {
    case REPORT_REQUEST:
        client->broker->stats.input_bytes += request.size;
        buffer_append(&session->requests, request);
        count_input(session);
        break;
    case REPORT_UPGRADED:
        upgrade(session);
        return;
    case REPORT_OWN_ORIGIN:
        session->operations.is_own_origin = true;
        return;
    case REPORT_CREDIT:
        session->outstanding_bytes -= report.bytes;
        receipts_note_credit(&session->receipts, client, report.bytes);
        caller_send_receipts(caller_of(session));
        client_queue_flush(client);
        return;
    case REPORT_ASSEMBLING:
        session->assembly_bytes = report.bytes;
        count_input(session);
        return;
    case REPORT_GONE:
        session->gone = session->input_ended = true;
        client_queue_flush(client);
        close_if_gone_and_finishing(session);
        break;
    case REPORT_INPUT_ENDED:
        session->input_ended = true;
        break;
    }
    if (client_can_run(client) || client->is_paused)
        client_queue_input(client);
}

size_t sessions_take_reports(struct sessions *all, struct slice reports)
{
    size_t total = reports.size;
    const struct session *previous = NULL;
    for (int count = 0; reports.size && count < SESSIONS_PER_TURN;) {
        struct report report;
        memcpy(&report, reports.data, sizeof report);
        struct slice request = {reports.data + sizeof report,
                                report.kind == REPORT_REQUEST ? report.bytes : 0};
        reports = slice_skip(reports, sizeof report + request.size);
        struct session *session = id_table_find(&all->by_id, report.id);
        if (session && session->client.state != CLIENT_CLOSED)
            take_report(session, report, request);
        count += session != previous;
        previous = session;
    }
    return total - reports.size;
}

static struct lane *emptiest_lane(const struct sessions *all)
{
    struct lane *lanes = buffer_begin(&all->lanes), *emptiest = lanes;
    for (size_t i = 1; i < BUFFER_COUNT(&all->lanes, struct lane); i++)
        if (lanes[i].session_count < emptiest->session_count)
            emptiest = &lanes[i];
    return emptiest;
}

void sessions_accept(struct sessions *all, int descriptor)
{
    static const struct transport transport = {
        .send = send_output, .free = free_session, .describe = describe};
    struct session *session = memory_zeroed(sizeof *session);
    session->all = all;
    session->lane = emptiest_lane(all);
    session->lane->session_count++;
    session->id = id_pool_take(&all->ids);
    id_table_add(&all->by_id, session->id, session);
    socket_describe(descriptor, &session->address);
    operations_init(&session->operations, &session->client);
    caller_of(session)->answer = take_forwarded_reply;
    caller_of(session)->lost = lose_leader;
    session->client.access_changed = access_changed;
    client_init(&session->client, all->broker, &transport, &session->operations.reply.encoder,
                run_input);
    /* Guarded, but without a deadline: each HTTP request brings its own credentials. */
    login_guard(&session->client);
    client_reset(&session->client);
    session->client.format = FORMAT_SSE; /* as for any HTTP client, until an upgrade */
    add_order(session, ORDER_ADOPT)->descriptor = descriptor;
}

static bool pursue(struct client *client, struct slice name, struct stream_position position)
{
    if (client->transport->send != send_output)
        return false;
    pursuits_inherit(&session_of(client)->operations.pursuits, name, position);
    return true;
}

void sessions_init(struct sessions *all, struct broker *broker)
{
    all->broker = broker;
    feeds_set_successor(broker->feeds, pursue);
}

void sessions_add_lane(struct sessions *all, struct mailbox *orders)
{
    *BUFFER_PUSH(&all->lanes, struct lane) = (struct lane){orders, .post.run = post_orders};
}

void sessions_close(struct sessions *all)
{
    struct lane *lanes = buffer_begin(&all->lanes);
    for (size_t i = 0; i < BUFFER_COUNT(&all->lanes, struct lane); i++) {
        link_remove(&lanes[i].post.link);
        post_orders(&lanes[i].post);
    }
    buffer_close(&all->lanes);
    id_table_close(&all->by_id);
    id_pool_close(&all->ids);
}
