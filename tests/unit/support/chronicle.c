#include "tests/unit/support/chronicle.h"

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

void chronicle_init(struct chronicle *chronicle, unsigned databases)
{
    struct keyspace empty;
    keyspace_init(&empty, databases, 1);
    *chronicle = (struct chronicle){0};
    *BUFFER_PUSH(&chronicle->moments, struct moment) = (struct moment){0, keyspace_digest(&empty)};
    keyspace_close(&empty);
}

void chronicle_close(struct chronicle *chronicle)
{
    buffer_close(&chronicle->moments);
}

static const struct moment *find(const struct chronicle *chronicle, uint64_t position)
{
    const struct moment *moments = buffer_begin(&chronicle->moments);
    for (size_t i = BUFFER_COUNT(&chronicle->moments, struct moment); i-- > 0;)
        if (moments[i].position == position)
            return &moments[i];
    return NULL;
}

void chronicle_note(struct chronicle *chronicle, struct keyspace *keyspace, struct disk *disk)
{
    assert_int_equal(buffer_size(&keyspace->log->record), 0);
    struct moment moment = {.position = keyspace->log->sealed};
    if (find(chronicle, moment.position))
        return;
    int ends[2], status;
    assert_int_equal(pipe(ends), 0);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", true);
        chronicle->is_looking = true;
        fake_disk_fail(disk, 0, 0, 0);
        moment.digest = keyspace_digest(keyspace);
        _exit(write(ends[1], &moment, sizeof moment) != sizeof moment);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_int_equal(read(ends[0], &moment, sizeof moment), sizeof moment);
    close(ends[0]);
    close(ends[1]);
    *BUFFER_PUSH(&chronicle->moments, struct moment) = moment;
}

void chronicle_verify(const struct chronicle *chronicle, struct keyspace *keyspace,
                      uint64_t position)
{
    const struct moment *moment = find(chronicle, position);
    if (!moment || moment->digest != keyspace_digest(keyspace))
        fail_msg("the keyspace is not as it was at position %" PRIu64, position);
}

void chronicle_rewind(struct chronicle *chronicle, uint64_t position)
{
    const struct moment *moment = find(chronicle, position);
    assert_non_null(moment);
    chronicle->moments.end = (size_t)((const char *)(moment + 1) - chronicle->moments.data);
}
