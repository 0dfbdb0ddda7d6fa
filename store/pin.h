/* Reads a running storage's files on its workers, one job at a time. No file is removed until the
 * pin has ended. For the thread that owns the storage. */
#pragma once

#include "store/storage.h"

struct pin {
    struct storage *storage;
    void (*close_files)(struct pin *pin); /* on a worker, since that may free much space */
    void (*release)(struct pin *pin);     /* then on the owner's thread */
    struct job job, ending;
    struct worker *worker; /* that was last given `job` */
};

void pin_begin(struct pin *pin, struct storage *storage, void (*close_files)(struct pin *pin),
               void (*release)(struct pin *pin));

/* The last job must be done. */
void pin_submit(struct pin *pin, struct worker *worker, struct job job);

/* May be called while a job is under way, which is done first. */
void pin_end(struct pin *pin);
