/* Hands out a consistent copy of a running storage's files: the checkpoint, the segments that it
 * names, and the log from there to what was committed at the start. None of those bytes change
 * again, and no file is removed meanwhile. All reading is done by the storage's workers. */
#pragma once

#include "store/storage.h"

struct backup_file {
    char name[32];
    uint64_t size;
};

struct backup {
    bool is_busy; /* until then, touch nothing below */
    bool failed;
    struct error error;

    uint64_t end;        /* the log position that the copy reaches */
    struct buffer files; /* of struct backup_file */
    struct buffer chunk; /* what was last read; empty once all has been */
};

/* It is busy until `files` is known. There must be a disk. */
struct backup *backup_begin(struct storage *storage);

/* Makes it busy reading the next chunk of the files, in order. No chunk spans two of them. */
void backup_read(struct backup *backup);

/* May be called while it is busy. Accepts NULL. */
void backup_end(struct backup *backup);
