#include "store/base/disk.h"

#include <unistd.h>

#include "tests/unit/support/test.h"

/* Stands in for the C library's, and answers with the errno that the test has queued. */
int fsync(int descriptor UNUSED) /* NOLINT(readability-inconsistent-declaration-parameter-name) */
{
    errno = mock_type(int);
    return errno ? -1 : 0;
}

/* Linux reports a failure once. The next sync, which may be another thread's, would succeed. */
static void once_a_sync_of_the_folder_has_failed_none_succeeds(void **state UNUSED)
{
    struct error error;
    struct disk *disk = disk_open_existing(".", false, &error);
    assert_non_null(disk);
    will_return(fsync, 0);
    will_return(fsync, EIO);
    will_return_maybe(fsync, 0);
    assert_true(disk->sync_folder(disk, &error));
    for (int i = 0; i < 2; i++) {
        error = (struct error){0};
        assert_false(disk->sync_folder(disk, &error));
        assert_int_equal(error.code, EIO);
    }
    disk_close(disk);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(once_a_sync_of_the_folder_has_failed_none_succeeds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
