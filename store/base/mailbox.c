#include "store/base/mailbox.h"

void mailbox_init(struct mailbox *mailbox, struct waker *receiver)
{
    *mailbox = (struct mailbox){.receiver = receiver};
    pthread_mutex_init(&mailbox->lock, NULL);
}

void mailbox_close(struct mailbox *mailbox)
{
    buffer_close(&mailbox->waiting);
    pthread_mutex_destroy(&mailbox->lock);
}

void mailbox_post(struct mailbox *mailbox, struct buffer *batch)
{
    if (!buffer_size(batch))
        return;
    pthread_mutex_lock(&mailbox->lock);
    bool first = !buffer_size(&mailbox->waiting);
    if (first) {
        mailbox->waiting = *batch;
        *batch = (struct buffer){0};
    } else {
        buffer_append(&mailbox->waiting, buffer_slice(batch));
    }
    pthread_mutex_unlock(&mailbox->lock);
    buffer_close(batch);
    if (first)
        mailbox->receiver->wake(mailbox->receiver);
}

struct buffer mailbox_take(struct mailbox *mailbox)
{
    pthread_mutex_lock(&mailbox->lock);
    struct buffer taken = mailbox->waiting;
    mailbox->waiting = (struct buffer){0};
    pthread_mutex_unlock(&mailbox->lock);
    return taken;
}
