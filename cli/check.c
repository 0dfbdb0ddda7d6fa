#include "store/check/check.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <unistd.h>

#include "cli/import.h"
#include "cli/subcommand.h"
#include "store/install.h"

static int cannot_check(const struct error *error)
{
    fprintf(stderr, "weir: could not check: %s\n", error->message);
    return CHECK_IMPOSSIBLE;
}

/* Makes the first of repair-1, repair-2 ... that is not there. */
static struct disk *open_keep_folder(const struct disk *disk, struct error *error)
{
    struct buffer path = {0};
    unsigned number = 0;
    do {
        buffer_clear(&path);
        buffer_printf(&path, "%s/repair-%u", disk->path, ++number);
    } while (access(path.data, F_OK) == 0);
    struct disk *keep = disk_open(path.data, error);
    buffer_close(&path);
    return keep;
}

static int repair(struct check *check)
{
    struct error error;
    struct disk *keep = open_keep_folder(check->disk, &error);
    struct check after = {check->disk, DATABASES_MAX,
                          .findings = {stdout, .progress = check->findings.progress}};
    int result = CHECK_IMPOSSIBLE;
    if (keep && repair_keep_files(check, keep, &error) && repair_run(check, &error))
        result = check_run(&after, &error);
    if (result == CHECK_SOUND)
        printf("%s is repaired, and holds %" PRIu64 " keys. What was taken out is in %s.\n",
               check->disk->path, after.key_count, keep->path);
    else
        fprintf(stderr, "weir: the repair did not finish, and can be run again: %s\n",
                result == CHECK_DAMAGED ? "there is more damage" : error.message);
    check_close(&after);
    disk_close(keep);
    return result;
}

static int check_folder(struct check *check, bool repairs, bool is_in_use)
{
    struct error error;
    const char *path = check->disk->path;
    enum folder_state state;
    if ((!is_in_use && !install_resume(check->disk, &error)) ||
        !folder_state_read(check->disk, &state, &error))
        return cannot_check(&error);
    if (state == FOLDER_INTERRUPTED) {
        error_set(&error, "an import into %s was interrupted: run it again", path);
        return cannot_check(&error);
    }
    enum check_result result = check_run(check, &error);
    if (result == CHECK_DAMAGED && is_in_use) {
        error_set(&error,
                  "%s is in use, so what looks like damage may be its server at work. "
                  "Stop the server, or check a backup",
                  path);
        result = CHECK_IMPOSSIBLE;
    }
    if (result == CHECK_IMPOSSIBLE)
        return cannot_check(&error);
    if (result == CHECK_SOUND)
        printf("%s is sound, and holds %" PRIu64 " keys.\n", path, check->key_count);
    else if (check->plan.is_hopeless)
        printf(
            "%s is damaged, and nothing in it can be saved. It is unchanged. Restore a backup.\n",
            path);
    else if (repairs)
        return repair(check);
    else
        printf("%s is damaged, and unchanged. `weir check --repair %s` would keep %" PRIu64
               " keys, and give up only what is marked as lost.\n",
               path, path, check->key_count);
    return result;
}

static int check_main(int argc, char **argv)
{
    static const struct option options[] = {{"repair", no_argument, NULL, 'r'}, {0}};
    bool repairs = false;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1; repairs = true)
        if (option != 'r')
            return subcommand_misused(&check_subcommand);
    if (optind != argc - 1)
        return subcommand_misused(&check_subcommand);

    struct error error;
    struct disk *disk = disk_open_existing(argv[optind], true, &error);
    bool is_in_use = !disk && !repairs && error.code == EWOULDBLOCK;
    if (is_in_use)
        disk = disk_open_existing(argv[optind], false, &error);
    if (!disk)
        return cannot_check(&error);
    struct progress progress = progress_on_stderr();
    struct check check = {disk, DATABASES_MAX, .findings = {stdout, .progress = &progress}};
    int result = check_folder(&check, repairs, is_in_use);
    check_close(&check);
    disk_close(disk);
    return result;
}

const struct subcommand check_subcommand = {
    "check",
    "[--repair] DIR",
    "Verifies a data folder, and says what any damage costs.",
    "  --repair   Give up what is lost, so that the server starts again. The files that\n"
    "             go are kept in DIR/repair-N. The server must be stopped.\n"
    "\n"
    "Exit status: 0 sound or repaired, 1 damaged, 2 could not check or repair.\n",
    check_main,
};
