/* A connection as the keyspace thread sees it: a client whose requests come in reports, and whose
 * output leaves in orders. */
#pragma once

#include "gateway/letters.h"
#include "store/base/mailbox.h"

/* The way to one gateway thread. */
struct lane {
    struct mailbox *mailbox;
    struct buffer orders; /* of this turn */
    struct task post;
    size_t session_count;
};

struct sessions {
    struct broker *broker;
    struct id_table by_id;
    struct id_pool ids;
    struct buffer lanes; /* of struct lane */
};

void sessions_init(struct sessions *all, struct broker *broker);

/* Call for each thread, before the first session. */
void sessions_add_lane(struct sessions *all, struct mailbox *orders);

/* Posts the last orders. No session may be left. */
void sessions_close(struct sessions *all);

/* Takes a socket that has just been accepted, for the thread that has fewest. */
void sessions_accept(struct sessions *all, int descriptor);

/* Takes one turn's share of `reports`, so that a crowd holds up no other client, and returns how
 * many bytes that was. */
size_t sessions_take_reports(struct sessions *all, struct slice reports);
