#include "store/base/worker.h"

#include <semaphore.h>
#include <unistd.h>

#include "store/base/util.h"
#include "tests/unit/support/test.h"

enum { JOBS = 5000, PATIENCE_SECONDS = 60 };

struct office {
    struct worker worker;
    struct waker waker;
    sem_t woken;
    pthread_t owner;
    size_t ran, done;
};

struct errand {
    struct job job;
    struct office *office;
    size_t number, ran_as;
    bool ran_on_owner;
};

static void wake(struct waker *waker)
{
    sem_post(&CONTAINER_OF(waker, struct office, waker)->woken);
}

static void run(struct job *job)
{
    struct errand *errand = CONTAINER_OF(job, struct errand, job);
    errand->ran_as = errand->office->ran++;
    errand->ran_on_owner = pthread_equal(pthread_self(), errand->office->owner);
}

static void done(struct job *job)
{
    struct errand *errand = CONTAINER_OF(job, struct errand, job);
    assert_true(pthread_equal(pthread_self(), errand->office->owner));
    assert_int_equal(errand->ran_on_owner, !errand->office->worker.waker);
    assert_int_equal(errand->ran_as, errand->number);
    assert_int_equal(errand->office->done++, errand->number);
}

static void submit(struct office *office, size_t number)
{
    static struct errand errands[JOBS];
    errands[number] = (struct errand){{.run = run, .done = done}, office, .number = number};
    worker_submit(&office->worker, &errands[number].job);
}

static void jobs_run_in_order_and_no_wake_is_lost(void **state UNUSED)
{
    struct random random = test_random();
    struct office office = {.waker = {wake}, .owner = pthread_self()};
    sem_init(&office.woken, 0, 0);
    alarm(PATIENCE_SECONDS);
    worker_init(&office.worker);
    assert_true(worker_start(&office.worker, "test", &office.waker, &(struct error){0}));
    for (size_t number = 0; number < JOBS; number++) {
        uint64_t roll = random_below(&random, 16);
        if (roll == 0)
            worker_drain(&office.worker);
        for (; roll == 1 && office.worker.pending > 0; worker_collect(&office.worker))
            sem_wait(&office.woken);
        if (roll <= 1)
            assert_int_equal(office.done, number);
        submit(&office, number);
    }
    worker_close(&office.worker);
    assert_int_equal(office.done, JOBS);
    sem_destroy(&office.woken);
}

static void without_a_thread_jobs_wait_for_a_drain(void **state UNUSED)
{
    struct office office = {.owner = pthread_self()};
    worker_init(&office.worker);
    submit(&office, 0);
    submit(&office, 1);
    worker_collect(&office.worker);
    assert_int_equal(office.ran, 0);
    worker_drain(&office.worker);
    assert_int_equal(office.done, 2);
    worker_close(&office.worker);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(jobs_run_in_order_and_no_wake_is_lost),
        cmocka_unit_test(without_a_thread_jobs_wait_for_a_drain),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
