#include "tests/unit/store/log/log_rig.h"

#include <endian.h>
#include <inttypes.h>

enum { SMALL_FILE = 500, ROOMY_FILE = 64 * 1024, RECORDS = 12 };

struct place {
    uint64_t file_start, offset, size;
};

static int set_up(void **state)
{
    struct log_rig *rig = *state = malloc(sizeof *rig);
    log_rig_init(rig, fake_disk_new(1), LOG_SYNC_ALWAYS, ROOMY_FILE);
    return 0;
}

static int tear_down(void **state)
{
    log_rig_free(*state);
    free(*state);
    return 0;
}

static void write_records(struct log_rig *rig, size_t file_bytes, struct place places[RECORDS])
{
    rig->options.file_bytes = file_bytes;
    log_rig_open(rig);
    for (uint64_t i = 0, start = 0; i < RECORDS; i++) {
        uint64_t position = log_position(&rig->log);
        if (log_file_offset(start, position) >= file_bytes)
            start = position;
        log_rig_commit(rig, 1);
        places[i] = (struct place){start, log_file_offset(start, position),
                                   log_position(&rig->log) - position};
    }
}

static void flip_bit(struct log_rig *rig, uint64_t file_start, uint64_t bit)
{
    struct buffer bytes = fake_disk_get(rig->disk, log_file_name(file_start).text);
    bytes.data[bit / 8] ^= (char)(1 << bit % 8);
    fake_disk_put(rig->disk, log_file_name(file_start).text, buffer_slice(&bytes));
    buffer_close(&bytes);
}

static void erase(struct log_rig *rig, struct place place)
{
    struct buffer bytes = fake_disk_get(rig->disk, log_file_name(place.file_start).text);
    memset(bytes.data + place.offset, 0, place.size);
    fake_disk_put(rig->disk, log_file_name(place.file_start).text, buffer_slice(&bytes));
    buffer_close(&bytes);
}

static void expect_refusal(struct log_rig *rig, const char *reason)
{
    size_t changes = fake_disk_count(rig->disk, FAKE_CHANGE);
    assert_false(log_rig_try_open(rig));
    assert_contains(rig->error.message, reason);
    assert_int_equal(fake_disk_count(rig->disk, FAKE_CHANGE), changes);
}

static void expect_damage(struct log_rig *rig, struct place place)
{
    char reason[128];
    snprintf(reason, sizeof reason, "fake/%s is damaged at offset %" PRIu64 ": ",
             log_file_name(place.file_start).text, place.offset);
    expect_refusal(rig, reason);
}

static void flip_each_bit(struct log_rig *rig, struct place place)
{
    for (uint64_t bit = place.offset * 8; bit < (place.offset + place.size) * 8; bit++) {
        flip_bit(rig, place.file_start, bit);
        expect_damage(rig, place);
        flip_bit(rig, place.file_start, bit);
    }
}

static void expect_every_flip_reported(struct log_rig *rig, const struct place places[RECORDS])
{
    for (size_t i = 0; i < RECORDS; i++) {
        if (places[i].offset == LOG_FILE_HEADER_BYTES)
            flip_each_bit(rig, (struct place){places[i].file_start, 0, LOG_FILE_HEADER_BYTES});
        flip_each_bit(rig, places[i]);
    }
    log_rig_open(rig);
    assert_int_equal(rig->count, RECORDS);
    assert_string_equal(rig->logged, "");
}

static void any_flipped_bit_is_reported_after_a_clean_shutdown(void **state)
{
    struct place places[RECORDS];
    write_records(*state, SMALL_FILE, places);
    log_rig_close(*state);
    expect_every_flip_reported(*state, places);
}

static void flip_after_a_pause_and_a_crash(struct log_rig *rig, int64_t pause_ms)
{
    struct place places[RECORDS];
    write_records(rig, 1200, places);
    assert_true(places[RECORDS - 1].offset + places[RECORDS - 1].size < 1200);
    log_rig_pass_time(rig, pause_ms);
    log_rig_crash(rig, fake_disk_lose_power);
    expect_every_flip_reported(rig, places);
}

static void any_flipped_bit_is_reported_after_a_crash(void **state)
{
    flip_after_a_pause_and_a_crash(*state, 200);
}

static void any_flipped_bit_is_reported_after_a_crash_with_everysec(void **state)
{
    struct log_rig *rig = *state;
    rig->options.sync = LOG_SYNC_EVERYSEC;
    flip_after_a_pause_and_a_crash(rig, 2000);
}

static void a_torn_tail_is_dropped_and_logged(void **state)
{
    struct log_rig *rig = *state;
    struct place places[RECORDS];
    write_records(rig, ROOMY_FILE, places);
    log_rig_crash(rig, fake_disk_kill);
    struct place last = places[RECORDS - 1];
    erase(rig, (struct place){0, last.offset, 8});

    log_rig_open(rig);
    assert_int_equal(rig->count, RECORDS - 1);
    char line[128];
    snprintf(line, sizeof line, "%" PRIu64 " bytes at offset %" PRIu64 " of fake/%s", last.size,
             last.offset, log_file_name(0).text);
    assert_contains(rig->logged, line);
}

static void whole_unsynced_records_after_a_hole_are_dropped_for_good(void **state)
{
    struct log_rig *rig = *state;
    struct place places[RECORDS];
    rig->options.sync = LOG_SYNC_NO;
    write_records(rig, ROOMY_FILE, places);
    log_rig_crash(rig, fake_disk_kill);
    erase(rig, places[3]);

    log_rig_open(rig);
    assert_int_equal(rig->count, 3);
    log_rig_commit(rig, 1); /* ends just where the old record 4 began */
    log_rig_crash(rig, fake_disk_kill);
    log_rig_open(rig);
    assert_int_equal(rig->count, 4);
}

static void a_long_hole_in_synced_records_is_damage(void **state)
{
    struct log_rig *rig = *state;
    struct place places[RECORDS];
    rig->largest_body = 200 * KIB;
    write_records(rig, 4 * MIB, places);
    log_rig_crash(rig, fake_disk_kill);
    struct place hole = {0, places[1].offset, places[RECORDS - 1].offset - places[1].offset};
    erase(rig, hole);
    expect_damage(rig, hole);
}

static bool accept_any(UNUSED void *context, UNUSED struct slice body, UNUSED struct error *error)
{
    return true;
}

static void a_witness_is_found_at_any_distance(UNUSED void **state)
{
    for (size_t size = 16 * KIB - 100; size < 16 * KIB + 10; size++) {
        struct log_rig rig;
        log_rig_init(&rig, fake_disk_new(1), LOG_SYNC_ALWAYS, ROOMY_FILE);
        log_rig_open(&rig);
        memset(buffer_extend(&rig.log.record, size), 0, size);
        log_submit(&rig.log);
        log_rig_pass_time(&rig, 200);
        log_rig_crash(&rig, fake_disk_lose_power);
        struct place header = {0, LOG_FILE_HEADER_BYTES, LOG_RECORD_HEADER_BYTES};
        erase(&rig, header);
        expect_damage(&rig, header);
        log_rig_free(&rig);
    }
}

/* Tears a record whose body holds a header that is right in every way, but for the salt. */
static void tear_imitation(struct log_rig *rig, bool knows_salt)
{
    rig->options.replay = accept_any;
    log_rig_open(rig);
    struct log_file_header file = {0};
    struct buffer bytes = fake_disk_get(rig->disk, log_file_name(0).text);
    if (knows_salt)
        assert_true(log_file_header_read(bytes.data, &file, &rig->error));
    buffer_close(&bytes);
    struct log_record_header header = {.position = LOG_RECORD_HEADER_BYTES,
                                       .durable = LOG_RECORD_HEADER_BYTES};
    log_record_header_write(buffer_extend(&rig->log.record, LOG_RECORD_HEADER_BYTES), &file,
                            &header);
    log_submit(&rig->log);
    log_write_submitted(&rig->log);
    log_rig_crash(rig, fake_disk_kill);
    erase(rig, (struct place){0, LOG_FILE_HEADER_BYTES, LOG_RECORD_HEADER_BYTES});
}

static void a_payload_cannot_pass_for_a_record(void **state)
{
    struct log_rig *rig = *state;
    tear_imitation(rig, false);
    log_rig_open(rig);
    assert_int_equal(log_position(&rig->log), 0);
    log_rig_close(rig);

    tear_imitation(rig, true);
    expect_refusal(rig, "is damaged");
}

static void a_file_cut_short_at_any_length_is_reported(void **state)
{
    struct log_rig *rig = *state;
    struct place places[RECORDS];
    write_records(rig, SMALL_FILE, places);
    log_rig_close(rig);
    for (size_t i = 0; i < RECORDS; i++) {
        if (places[i].offset != LOG_FILE_HEADER_BYTES)
            continue;
        struct log_file_name name = log_file_name(places[i].file_start);
        struct buffer bytes = fake_disk_get(rig->disk, name.text);
        for (size_t size = 0; size < bytes.end; size++) {
            fake_disk_put(rig->disk, name.text, (struct slice){bytes.data, size});
            expect_refusal(rig, "cut short");
            assert_contains(rig->error.message, name.text);
        }
        fake_disk_put(rig->disk, name.text, buffer_slice(&bytes));
        buffer_close(&bytes);
    }
}

static void a_missing_file_is_named(void **state)
{
    struct log_rig *rig = *state;
    struct place places[RECORDS];
    write_records(rig, SMALL_FILE, places);
    log_rig_close(rig);
    assert_true(log_rig_count_files(rig) > 3);
    for (size_t i = 0; i < RECORDS; i++) {
        struct log_file_name name = log_file_name(places[i].file_start);
        struct buffer bytes = fake_disk_get(rig->disk, name.text);
        assert_true(rig->disk->remove(rig->disk, name.text, &rig->error));
        char reason[64];
        snprintf(reason, sizeof reason, "%s is missing", name.text);
        expect_refusal(rig, reason);
        fake_disk_put(rig->disk, name.text, buffer_slice(&bytes));
        buffer_close(&bytes);
    }
}

static void put_empty_file(struct log_rig *rig, uint64_t named_start, uint64_t start,
                           uint32_t version)
{
    char bytes[LOG_FILE_HEADER_BYTES];
    log_file_header_write(bytes, &(struct log_file_header){.start = start});
    memcpy(bytes + 8, &(uint32_t){htole32(version)}, 4);
    memcpy(bytes + 36, &(uint32_t){htole32(checksum(0, (struct slice){bytes, 36}))}, 4);
    fake_disk_put(rig->disk, log_file_name(named_start).text, (struct slice){bytes, sizeof bytes});
}

static void a_newer_format_is_refused(void **state)
{
    put_empty_file(*state, 0, 0, 2);
    expect_refusal(*state, "has format version 2, but this weir reads version 1");
}

static void a_file_from_elsewhere_is_refused(void **state)
{
    struct place places[RECORDS];
    write_records(*state, ROOMY_FILE, places);
    log_rig_close(*state);
    put_empty_file(*state, 100, 100, LOG_FORMAT_VERSION);
    expect_refusal(*state, "overlaps log-0000000000000064.wal");
    put_empty_file(*state, 0, 100, LOG_FORMAT_VERSION);
    expect_refusal(*state, "has the wrong name");
}

static void a_record_that_cannot_be_replayed_is_located(void **state)
{
    struct log_rig *rig = *state;
    struct place places[RECORDS];
    write_records(rig, ROOMY_FILE, places);
    log_rig_crash(rig, fake_disk_kill);
    rig->largest_body = 1;
    expect_refusal(rig, "offset 40 of fake/log-0000000000000000.wal: not the record");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(any_flipped_bit_is_reported_after_a_clean_shutdown),
        TEST(any_flipped_bit_is_reported_after_a_crash),
        TEST(any_flipped_bit_is_reported_after_a_crash_with_everysec),
        TEST(a_torn_tail_is_dropped_and_logged),
        TEST(whole_unsynced_records_after_a_hole_are_dropped_for_good),
        TEST(a_long_hole_in_synced_records_is_damage),
        TEST(a_witness_is_found_at_any_distance),
        TEST(a_payload_cannot_pass_for_a_record),
        TEST(a_file_cut_short_at_any_length_is_reported),
        TEST(a_missing_file_is_named),
        TEST(a_newer_format_is_refused),
        TEST(a_file_from_elsewhere_is_refused),
        TEST(a_record_that_cannot_be_replayed_is_located),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
