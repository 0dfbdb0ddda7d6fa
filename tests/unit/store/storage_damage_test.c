/* A flipped bit stops recovery, or is reported when its block is read, or changes nothing. */
#include <stdlib.h>

#include "broker/node.h"
#include "store/blocks/sequence.h"
#include "tests/unit/support/digest.h"
#include "tests/unit/support/fake_disk.h"
#include "tests/unit/support/player.h"
#include "tests/unit/support/test.h"

enum { ACTS = 120, FLIPS_PER_KIND = 150, EDGE_BYTES = 64 };

enum outcome { HARMLESS, REFUSED, REPORTED, OUTCOMES };

/* The fake disk, but for one bit of one file. Its functions take no context of the test's. */
static struct {
    struct disk plain;
    char name[64];
    uint64_t offset;
    unsigned bit;
    struct disk_file *file;
} flaw;

static struct disk_file *open_flawed(struct disk *disk, const char *name, enum disk_access access,
                                     struct error *error)
{
    struct disk_file *file = flaw.plain.open(disk, name, access, error);
    if (strcmp(name, flaw.name) == 0)
        flaw.file = file;
    else if (file == flaw.file)
        flaw.file = NULL;
    return file;
}

static bool read_flawed(struct disk_file *file, uint64_t offset, void *bytes, size_t size,
                        struct error *error)
{
    if (!flaw.plain.read(file, offset, bytes, size, error))
        return false;
    if (file == flaw.file && flaw.offset - offset < size)
        ((unsigned char *)bytes)[flaw.offset - offset] ^= 1U << flaw.bit;
    return true;
}

static void expect_place(const struct error *error)
{
    const char *offset = strstr(error->message, "offset ");
    if (!offset || !strstr(error->message, flaw.name) ||
        strtoull(offset + strlen("offset "), NULL, 10) > flaw.offset)
        fail_msg("for byte %zu of %s: %s", (size_t)flaw.offset, flaw.name, error->message);
}

/* Notes the report, and stands in with the undamaged block so that the test can go on. */
static char *note_unreadable(void *context, const struct sealed_block *block,
                             const struct error *error)
{
    struct pages *pages = context;
    expect_place(error);
    flaw.name[0] = '\0';
    flaw.file = NULL;
    struct extent extent = block->page->extent;
    char *bytes = segment_read(&pages->own_codec, pages->disk,
                               segments_find(&pages->segments, extent.segment)->id, extent,
                               block->size, &(struct error){0});
    assert_non_null(bytes);
    return bytes;
}

static enum outcome recover(struct rig *rig, uint64_t digest)
{
    struct keyspace keyspace;
    struct storage storage;
    struct log log;
    struct error error;
    keyspace_init(&keyspace, WORKLOAD_DATABASES, 1);
    keyspace.backlog.unreadable = note_unreadable;
    keyspace.backlog.context = &keyspace.backlog.pages;
    struct storage_options options = {rig->disk, &rig->logger, &rig->clock, .read_only = true};
    if (!storage_open(&storage, &keyspace, &log, &options, &error)) {
        expect_place(&error);
        return REFUSED;
    }
    if (keyspace_digest(&keyspace) != digest)
        fail_msg("byte %zu of %s was served", (size_t)flaw.offset, flaw.name);
    assert_true(storage_close(&storage, &error));
    return flaw.name[0] ? HARMLESS : REPORTED;
}

struct search {
    const char *prefix;
    struct random *random;
    size_t count;
};

static void choose_file(void *context, const char *name)
{
    struct search *search = context;
    if (strncmp(name, search->prefix, strlen(search->prefix)) == 0 &&
        random_below(search->random, ++search->count) == 0)
        snprintf(flaw.name, sizeof flaw.name, "%s", name);
}

/* Headers and trailers are small, so half of the flips are aimed at them. */
static void choose_flaw(struct disk *disk, struct random *random, const char *prefix)
{
    struct search search = {prefix, random, 0};
    assert_true(disk->list(disk, choose_file, &search, &(struct error){0}) && search.count > 0);
    struct buffer bytes = fake_disk_get(disk, flaw.name);
    size_t size = buffer_size(&bytes);
    buffer_close(&bytes);
    flaw.offset = random_below(random, random_below(random, 2) ? size : MIN_OF(size, EDGE_BYTES));
    if (random_below(random, 3) == 0)
        flaw.offset = size - 1 - flaw.offset;
    flaw.bit = (unsigned)random_below(random, 8);
}

static void push_a_backlog(struct rig *rig)
{
    rig_expect_reply(rig,
                     "EVAL \"for i=1,99 do redis.call('rpush','jobs',string.rep(i,900)) end\" 0",
                     "$-1\r\n");
}

/* Leaves a checkpoint that names segments, and a log to replay on top of it. Returns the digest. */
static uint64_t play(struct player *player)
{
    struct error error;
    struct broker *broker = &player->rig->broker;
    assert_true(player_open(player, &error));
    while (!player_is_done(player))
        assert_true(player_turn(player));
    push_a_backlog(player->rig);
    broker->keyspace.backlog.limit_bytes = 0;
    assert_true(storage_checkpoint_now(&broker->storage, &error));
    push_a_backlog(player->rig);
    rig_expect_reply(player->rig, "LTRIM jobs 20 -1", "+OK\r\n");
    uint64_t digest = keyspace_digest(&broker->keyspace);
    assert_true(node_close(broker, &error));
    return digest;
}

static void a_flipped_bit_is_never_served(void **state UNUSED)
{
    static const char *const kinds[] = {CHECKPOINT_NAME, "log-", "segment-"};
    struct player player;
    player_init(&player, test_random().state, ACTS, LOG_SYNC_ALWAYS, workload_new);
    uint64_t digest = play(&player);
    struct disk *disk = player.rig->disk;
    flaw.plain = *disk;
    disk->open = open_flawed;
    disk->read = read_flawed;

    size_t seen[COUNT_OF(kinds)][OUTCOMES] = {0};
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        for (int i = 0; i < FLIPS_PER_KIND; i++) {
            choose_flaw(disk, &player.random, kinds[kind]);
            seen[kind][recover(player.rig, digest)]++;
        }
        print_message("%s: %zu refused, %zu reported, %zu harmless\n", kinds[kind],
                      seen[kind][REFUSED], seen[kind][REPORTED], seen[kind][HARMLESS]);
        assert_true(seen[kind][REFUSED] > 0);
    }
    assert_int_equal(seen[0][REFUSED], FLIPS_PER_KIND);
    assert_true(seen[2][REPORTED] > 0);

    *disk = flaw.plain;
    rig_must_open(player.rig);
    player_close(&player);
}

static void a_folder_opened_to_read_is_never_written(void **state)
{
    struct rig *rig = *state;
    push_a_backlog(rig);
    size_t changes = fake_disk_count(rig->disk, FAKE_CHANGE);
    struct keyspace keyspace;
    struct storage storage;
    struct log log;
    struct error error;
    keyspace_init(&keyspace, 1, 1);
    keyspace.backlog.limit_bytes = 0;
    struct storage_options options = {rig->disk, &rig->logger, &rig->clock, .read_only = true};
    assert_true(storage_open(&storage, &keyspace, &log, &options, &error));
    storage_step(&storage, rig->now_us, 0);
    assert_true(storage_close(&storage, &error));
    assert_int_equal(fake_disk_count(rig->disk, FAKE_CHANGE), changes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flipped_bit_is_never_served),
        RIG_TEST(a_folder_opened_to_read_is_never_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
