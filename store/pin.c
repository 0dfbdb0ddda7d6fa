#include "store/pin.h"

void pin_begin(struct pin *pin, struct storage *storage, void (*close_files)(struct pin *pin),
               void (*release)(struct pin *pin))
{
    *pin = (struct pin){storage, close_files, release, .worker = &storage->reader};
    storage->pins++;
}

void pin_submit(struct pin *pin, struct worker *worker, struct job job)
{
    pin->job = job;
    pin->worker = worker;
    worker_submit(worker, &pin->job);
}

static void run_ending(struct job *job)
{
    struct pin *pin = CONTAINER_OF(job, struct pin, ending);
    pin->close_files(pin);
}

static void finish_ending(struct job *job)
{
    struct pin *pin = CONTAINER_OF(job, struct pin, ending);
    pin->storage->pins--;
    pin->release(pin);
}

void pin_end(struct pin *pin)
{
    pin->ending = (struct job){.run = run_ending, .done = finish_ending};
    worker_submit(pin->worker, &pin->ending);
}
