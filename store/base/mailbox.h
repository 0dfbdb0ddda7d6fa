/* Carries whole batches of bytes from one thread to another, in order. */
#pragma once

#include <pthread.h>

#include "store/base/buffer.h"
#include "store/base/waker.h"

struct mailbox {
    pthread_mutex_t lock;
    struct buffer waiting;
    struct waker *receiver;
};

void mailbox_init(struct mailbox *mailbox, struct waker *receiver);
void mailbox_close(struct mailbox *mailbox);

/* Moves `batch` into the mailbox, leaving it empty, and wakes the receiver unless an earlier batch
 * is still waiting for it. */
void mailbox_post(struct mailbox *mailbox, struct buffer *batch);

/* Everything posted so far, for the caller to close. */
struct buffer mailbox_take(struct mailbox *mailbox);
