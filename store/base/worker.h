/* A thread that runs jobs in order for the thread that owns it. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "store/base/chain.h"
#include "store/base/error.h"
#include "store/base/waker.h"

struct job {
    struct link link;
    void (*run)(struct job *job);  /* on the worker's thread */
    void (*done)(struct job *job); /* then on the owner's, which frees the job here */
};

struct worker {
    struct waker *waker;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct chain queued, finished;
    atomic_bool has_finished;
    bool stopping;
    size_t pending; /* submitted, and not yet collected; the owner's */
};

/* Until it is started it has no thread, and its jobs run only in worker_drain. */
void worker_init(struct worker *worker);

/* `waker` is woken when there is a job to collect. */
bool worker_start(struct worker *worker, const char *name, struct waker *waker,
                  struct error *error);

/* Drains it first. */
void worker_close(struct worker *worker);

void worker_submit(struct worker *worker, struct job *job);

/* Calls `done` for the jobs that have run. */
void worker_collect(struct worker *worker);

/* Waits for every job, and collects it. */
void worker_drain(struct worker *worker);
