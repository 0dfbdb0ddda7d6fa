#include "store/base/mailbox.h"

#include <semaphore.h>

#include "tests/unit/support/test.h"

enum { NUMBERS = 100000 };

struct receiver {
    struct waker waker;
    struct mailbox mailbox;
    sem_t wakeups;
};

static void wake(struct waker *waker)
{
    sem_post(&CONTAINER_OF(waker, struct receiver, waker)->wakeups);
}

static void receiver_init(struct receiver *receiver)
{
    receiver->waker.wake = wake;
    mailbox_init(&receiver->mailbox, &receiver->waker);
    sem_init(&receiver->wakeups, 0, 0);
}

static int post(struct receiver *receiver, struct slice bytes)
{
    struct buffer batch = {0};
    int wakeups;
    buffer_append(&batch, bytes);
    mailbox_post(&receiver->mailbox, &batch);
    assert_int_equal(buffer_size(&batch), 0);
    buffer_close(&batch);
    sem_getvalue(&receiver->wakeups, &wakeups);
    return wakeups;
}

static void waiting_batches_join_and_wake_once(UNUSED void **state)
{
    struct receiver receiver;
    receiver_init(&receiver);
    assert_int_equal(post(&receiver, SLICE("")), 0);
    assert_int_equal(post(&receiver, SLICE("ab")), 1);
    assert_int_equal(post(&receiver, SLICE("c")), 1);
    struct buffer taken = mailbox_take(&receiver.mailbox);
    assert_slice_equal(buffer_slice(&taken), SLICE("abc"));
    assert_int_equal(post(&receiver, SLICE("d")), 2);
    buffer_close(&taken);
    mailbox_close(&receiver.mailbox);
}

static void *post_numbers(void *mailbox)
{
    struct buffer batch = {0};
    for (int number = 0; number < NUMBERS; number++) {
        *BUFFER_PUSH(&batch, int) = number;
        mailbox_post(mailbox, &batch);
    }
    return NULL;
}

static void another_thread_is_woken_for_everything_in_order(UNUSED void **state)
{
    struct receiver receiver;
    pthread_t sender;
    receiver_init(&receiver);
    assert_int_equal(pthread_create(&sender, NULL, post_numbers, &receiver.mailbox), 0);
    for (int expected = 0; expected < NUMBERS;) {
        sem_wait(&receiver.wakeups);
        struct buffer taken = mailbox_take(&receiver.mailbox);
        const int *numbers = buffer_begin(&taken);
        for (size_t i = 0; i < BUFFER_COUNT(&taken, int); i++)
            assert_int_equal(numbers[i], expected++);
        buffer_close(&taken);
    }
    pthread_join(sender, NULL);
    mailbox_close(&receiver.mailbox);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(waiting_batches_join_and_wake_once),
        cmocka_unit_test(another_thread_is_woken_for_everything_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
