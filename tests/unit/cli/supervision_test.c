#include "cli/supervision.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "tests/unit/support/test.h"

struct hand_clock {
    struct clock clock;
    int64_t now_us;
};

static int64_t read_hand_clock(const struct clock *clock)
{
    return CONTAINER_OF(clock, struct hand_clock, clock)->now_us;
}

/* Returns a socket that stands in for systemd's, under an abstract name that the kernel picks. */
static int listen_for_notices(void)
{
    int receiver = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    assert_int_equal(bind(receiver, (struct sockaddr *)&address, sizeof(sa_family_t)), 0);
    getsockname(receiver, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    address.sun_path[0] = '@';
    setenv("NOTIFY_SOCKET", address.sun_path, true);
    return receiver;
}

static void a_recovery_that_makes_progress_is_given_more_time(void **state UNUSED)
{
    int receiver = listen_for_notices();
    struct hand_clock clock = {.clock = {.steady_us = read_hand_clock}};
    struct progress progress = {tmpfile(), &clock.clock, .on_shown = supervision_report_progress};
    char notice[128] = "";
    progress_begin(&progress, "Replaying the log", 0);
    progress_add(&progress, MIB);
    assert_int_equal(recv(receiver, notice, sizeof notice - 1, 0), -1);

    clock.now_us += 2000000;
    progress_add(&progress, MIB);
    assert_true(recv(receiver, notice, sizeof notice - 1, 0) > 0);
    assert_string_equal(notice, "STATUS=Replaying the log: 2 MiB\nEXTEND_TIMEOUT_USEC=300000000");
    fclose(progress.file);
    close(receiver);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_recovery_that_makes_progress_is_given_more_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
