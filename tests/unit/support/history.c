#include "tests/unit/support/history.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/support/digest.h"
#include "tests/unit/support/fake_disk.h"
#include "tests/unit/support/test.h"

struct moment {
    uint64_t position, digest;
};

void history_init(struct history *history, unsigned databases)
{
    struct keyspace empty;
    keyspace_init(&empty, databases, 1);
    *history = (struct history){0};
    *BUFFER_PUSH(&history->moments, struct moment) = (struct moment){0, keyspace_digest(&empty)};
    keyspace_close(&empty);
}

void history_close(struct history *history)
{
    buffer_close(&history->moments);
}

static const struct moment *find(const struct history *history, uint64_t position)
{
    const struct moment *moments = buffer_begin(&history->moments);
    for (size_t i = BUFFER_COUNT(&history->moments, struct moment); i-- > 0;)
        if (moments[i].position == position)
            return &moments[i];
    return NULL;
}

void history_note(struct history *history, struct keyspace *keyspace, struct disk *disk)
{
    assert_int_equal(buffer_size(&keyspace->log->record), 0);
    struct moment moment = {.position = keyspace->log->sealed};
    if (find(history, moment.position))
        return;
    int ends[2], status;
    assert_int_equal(pipe(ends), 0);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", true);
        history->is_looking = true;
        fake_disk_fail(disk, 0, 0, 0);
        moment.digest = keyspace_digest(keyspace);
        _exit(write(ends[1], &moment, sizeof moment) != sizeof moment);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_int_equal(read(ends[0], &moment, sizeof moment), sizeof moment);
    close(ends[0]);
    close(ends[1]);
    *BUFFER_PUSH(&history->moments, struct moment) = moment;
}

void history_verify(const struct history *history, struct keyspace *keyspace, uint64_t position)
{
    const struct moment *moment = find(history, position);
    if (!moment || moment->digest != keyspace_digest(keyspace))
        fail_msg("the keyspace is not as it was at position %" PRIu64, position);
}

void history_rewind(struct history *history, uint64_t position)
{
    const struct moment *moment = find(history, position);
    assert_non_null(moment);
    history->moments.end = (size_t)((const char *)(moment + 1) - history->moments.data);
}
