#include <getopt.h>
#include <hiredis/hiredis.h>
#include <inttypes.h>
#include <stdlib.h>

#include "cli/subcommand.h"
#include "store/backup_writer.h"
#include "store/base/number.h"
#include "store/check/scan.h"

#define PASSWORD_VARIABLE "WEIR_PASSWORD"

enum { TIMEOUT_SECONDS = 60, READS_AHEAD = 8 };

struct request {
    const char *host, *socket, *user, *password, *destination;
    int64_t port;
};

struct download {
    redisContext *server;
    struct backup_writer writer;
    struct disk *disk;
    struct progress progress;
};

/* Returns a reply of that type for the caller to free, or NULL. */
static redisReply *receive(redisContext *server, int type, struct error *error)
{
    void *received = NULL;
    if (redisGetReply(server, &received) != REDIS_OK || !received) {
        error_set(error, "lost the connection to the server: %s", server->errstr);
        return NULL;
    }
    redisReply *reply = received;
    if (reply->type == type)
        return reply;
    if (reply->type == REDIS_REPLY_ERROR)
        error_set(error, "the server answered: %s", reply->str);
    else
        error_set(error, "the server does not answer as weir does");
    freeReplyObject(reply);
    return NULL;
}

static bool connect_to(struct download *download, const struct request *request,
                       struct error *error)
{
    struct timeval timeout = {TIMEOUT_SECONDS, 0};
    redisContext *server = download->server =
        request->socket ? redisConnectUnixWithTimeout(request->socket, timeout)
                        : redisConnectWithTimeout(request->host, (int)request->port, timeout);
    if (!server || server->err || redisSetTimeout(server, timeout) != REDIS_OK) {
        error_set(error, "%s", server ? server->errstr : "out of memory");
        return request->socket ? error_wrap(error, "cannot connect to %s", request->socket)
                               : error_wrap(error, "cannot connect to %s port %" PRId64,
                                            request->host, request->port);
    }
    if (!request->password || !*request->password)
        return true;
    if (request->user)
        redisAppendCommand(server, "AUTH %s %s", request->user, request->password);
    else
        redisAppendCommand(server, "AUTH %s", request->password);
    redisReply *reply = receive(server, REDIS_REPLY_STATUS, error);
    if (!reply)
        return false;
    freeReplyObject(reply);
    return true;
}

static bool is_size(const redisReply *number)
{
    return number->type == REDIS_REPLY_INTEGER && number->integer >= 0;
}

/* The log position, then each file's name and size. */
static bool read_listing(const redisReply *listing, struct buffer *files)
{
    if (listing->elements % 2 == 0 || !is_size(listing->element[0]))
        return false;
    for (size_t i = 1; i < listing->elements; i += 2) {
        const redisReply *name = listing->element[i], *size = listing->element[i + 1];
        struct backup_file file = {.size = (uint64_t)size->integer};
        if (name->type != REDIS_REPLY_STRING || name->len >= sizeof file.name || !is_size(size))
            return false;
        memcpy(file.name, name->str, name->len);
        *BUFFER_PUSH(files, struct backup_file) = file;
    }
    return true;
}

static bool start(struct download *download, struct error *error)
{
    redisAppendCommand(download->server, "BACKUP START");
    redisReply *listing = receive(download->server, REDIS_REPLY_ARRAY, error);
    if (!listing)
        return false;
    struct buffer files = {0};
    bool is_valid = read_listing(listing, &files)
                        ? backup_writer_init(&download->writer, buffer_begin(&files),
                                             BUFFER_COUNT(&files, struct backup_file),
                                             (uint64_t)listing->element[0]->integer, error)
                        : error_set(error, "the server does not list its files as weir does");
    buffer_close(&files);
    freeReplyObject(listing);
    return is_valid;
}

static void note_name(void *is_empty, const char *name)
{
    *(bool *)is_empty &= strcmp(name, "lost+found") == 0;
}

static bool open_destination(struct download *download, const char *path, struct error *error)
{
    struct disk *disk = download->disk = disk_open(path, error);
    bool is_empty = true;
    return disk && disk->list(disk, note_name, &is_empty, error) &&
           (is_empty || error_set(error, "%s is not empty", path)) &&
           disk_put(disk, BACKUP_PARTIAL_NAME, SLICE(""), error);
}

static bool copy_files(struct download *download, struct error *error)
{
    struct backup_writer *writer = &download->writer;
    writer->disk = download->disk;
    writer->prefix = "";
    progress_begin(&download->progress, "Copying", writer->total_bytes);
    for (size_t i = 0; i < READS_AHEAD; i++)
        redisAppendCommand(download->server, "BACKUP READ");
    while (!backup_writer_has_all(writer)) {
        redisAppendCommand(download->server, "BACKUP READ");
        redisReply *chunk = receive(download->server, REDIS_REPLY_STRING, error);
        if (!chunk)
            return false;
        bool written = backup_writer_write(writer, (struct slice){chunk->str, chunk->len}, error);
        progress_add(&download->progress, chunk->len);
        freeReplyObject(chunk);
        if (!written)
            return false;
    }
    /* The server may remove its files again. */
    redisFree(download->server);
    download->server = NULL;
    return backup_writer_finish(writer, error);
}

static bool mark_complete(struct disk *disk, struct error *error)
{
    return disk_rename(disk, BACKUP_PARTIAL_NAME, BACKUP_COMPLETE_NAME, error) &&
           disk->sync_folder(disk, error);
}

/* A true copy of damaged files is still worth having, so it is marked complete first. */
static bool verify(struct download *download, struct error *error)
{
    struct disk *disk = download->disk;
    struct findings findings = {stdout, .progress = &download->progress};
    struct inventory inventory;
    bool sound = inventory_take(&inventory, disk, error);
    if (sound)
        scan_folder(disk, &inventory, &findings);
    if (findings.gave_up) {
        *error = findings.obstacle;
        sound = error_wrap(error, "cannot verify the copy");
    } else if (findings.damage_count > 0) {
        sound = error_set(error,
                          "the copy is complete but damaged, and the server's files may be too. "
                          "Run `weir check %s`.",
                          disk->path);
    }
    inventory_close(&inventory);
    findings_close(&findings);
    return sound;
}

static bool parse(int argc, char **argv, struct request *request)
{
    static const struct option options[] = {
        {"host", required_argument, NULL, 'h'},
        {"port", required_argument, NULL, 'p'},
        {"socket", required_argument, NULL, 's'},
        {"password", required_argument, NULL, 'a'},
        {"to", required_argument, NULL, 't'},
        {"user", required_argument, NULL, 'u'},
        {0},
    };
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'h')
            request->host = optarg;
        else if (option == 's')
            request->socket = optarg;
        else if (option == 'u')
            request->user = optarg;
        else if (option == 'a')
            request->password = optarg;
        else if (option == 't')
            request->destination = optarg;
        else if (option != 'p' || !number_parse(slice_of(optarg), &request->port))
            return false;
    }
    return optind == argc && request->destination && request->port > 0 &&
           request->port <= UINT16_MAX;
}

static int backup_main(int argc, char **argv)
{
    struct request request = {"127.0.0.1", .password = getenv(PASSWORD_VARIABLE), .port = 6379};
    if (!parse(argc, argv, &request))
        return subcommand_misused(&backup_subcommand);

    struct error error;
    struct download download = {.progress = progress_on_stderr()};
    bool done = connect_to(&download, &request, &error) && start(&download, &error) &&
                open_destination(&download, request.destination, &error) &&
                copy_files(&download, &error) && mark_complete(download.disk, &error) &&
                verify(&download, &error);
    progress_clear(&download.progress);
    if (done)
        printf("Copied and verified %" PRIu64 " bytes. `weir --dir %s` starts on the copy.\n",
               download.writer.total_bytes, request.destination);
    if (download.server)
        redisFree(download.server);
    backup_writer_close(&download.writer);
    disk_close(download.disk);
    return done ? EXIT_SUCCESS : subcommand_failed(&error);
}

const struct subcommand backup_subcommand = {
    "backup",
    "--to DIR [--host HOST] [--port PORT] [--socket PATH] [--user USER] [--password PASSWORD]",
    "Copies a running server's data, with every write that it has acknowledged.",
    "  --to DIR              A folder that is new or empty.\n"
    "  --host HOST           127.0.0.1 by default.\n"
    "  --port PORT           6379 by default.\n"
    "  --socket PATH         A Unix socket, in place of those two.\n"
    "  --user USER           Whose password it is. The user needs +backup.\n"
    "  --password PASSWORD   Or set " PASSWORD_VARIABLE ", which other users cannot see.\n",
    backup_main,
};
