#include "store/base/worker.h"

#include "store/base/thread.h"

static struct job *job_of(struct link *link)
{
    return CONTAINER_OF(link, struct job, link);
}

/* Called and left with the lock held. Returns false if nothing is queued. */
static bool run_next(struct worker *worker)
{
    struct link *link = chain_shift(&worker->queued);
    if (!link)
        return false;
    pthread_mutex_unlock(&worker->lock);
    job_of(link)->run(job_of(link));
    pthread_mutex_lock(&worker->lock);
    chain_append(&worker->finished, link);
    worker->has_finished = true;
    return true;
}

static void *serve(void *context)
{
    struct worker *worker = context;
    pthread_mutex_lock(&worker->lock);
    while (!worker->stopping) {
        if (!run_next(worker)) {
            pthread_cond_wait(&worker->changed, &worker->lock);
            continue;
        }
        pthread_mutex_unlock(&worker->lock);
        pthread_cond_broadcast(&worker->changed);
        worker->waker->wake(worker->waker);
        pthread_mutex_lock(&worker->lock);
    }
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

void worker_init(struct worker *worker)
{
    *worker = (struct worker){0};
    pthread_mutex_init(&worker->lock, NULL);
    pthread_cond_init(&worker->changed, NULL);
    chain_init(&worker->queued);
    chain_init(&worker->finished);
}

bool worker_start(struct worker *worker, const char *name, struct waker *waker, struct error *error)
{
    worker->waker = waker;
    if (!thread_start(&worker->thread, name, serve, worker, error))
        worker->waker = NULL;
    return worker->waker != NULL;
}

void worker_close(struct worker *worker)
{
    worker_drain(worker);
    if (worker->waker) {
        pthread_mutex_lock(&worker->lock);
        worker->stopping = true;
        pthread_mutex_unlock(&worker->lock);
        pthread_cond_broadcast(&worker->changed);
        pthread_join(worker->thread, NULL);
    }
    pthread_cond_destroy(&worker->changed);
    pthread_mutex_destroy(&worker->lock);
}

void worker_submit(struct worker *worker, struct job *job)
{
    worker->pending++;
    pthread_mutex_lock(&worker->lock);
    chain_append(&worker->queued, &job->link);
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_broadcast(&worker->changed);
}

void worker_collect(struct worker *worker)
{
    if (!worker->has_finished)
        return;
    struct chain finished;
    chain_init(&finished);
    pthread_mutex_lock(&worker->lock);
    chain_splice(&finished, &worker->finished);
    worker->has_finished = false;
    pthread_mutex_unlock(&worker->lock);
    for (struct link *link; (link = chain_shift(&finished));) {
        worker->pending--;
        job_of(link)->done(job_of(link));
    }
}

void worker_drain(struct worker *worker)
{
    while (worker->pending > 0) {
        pthread_mutex_lock(&worker->lock);
        if (!worker->waker)
            run_next(worker);
        while (!worker->has_finished)
            pthread_cond_wait(&worker->changed, &worker->lock);
        pthread_mutex_unlock(&worker->lock);
        worker_collect(worker);
    }
}
