#include "store/checkpoint/file.h"

#include <inttypes.h>

#include "store/base/bytes.h"

#define MAGIC SLICE("weir-ckp")
/* The log's syncs may queue behind one of ours, so none has much to do. */
#define UNSYNCED_MAX_BYTES (4 * MIB)

enum { VERSION_AT = 8, POSITION_AT = 12, HEADER_BYTES = 24 };
enum { KIND_AT = 8, BODY_CHECKSUM_AT = 12, FRAME_HEADER_BYTES = 20 };
enum { CHECKSUM_BYTES = 4 };

static uint32_t header_checksum(const char *header, size_t size)
{
    return checksum(0, (struct slice){header, size - CHECKSUM_BYTES});
}

static bool write_sealed(struct checkpoint_file *file, char *header, size_t size, struct slice body,
                         struct error *error)
{
    put_32(header + size - CHECKSUM_BYTES, header_checksum(header, size));
    struct iovec parts[] = {{header, size}, {(char *)body.data, body.size}};
    uint64_t offset = file->offset;
    file->offset += size + body.size;
    return ballast_reserve(file->ballast, file->disk, file->file, file->offset, error) &&
           file->disk->write(file->file, offset, parts, body.size ? 2 : 1, error);
}

bool checkpoint_file_create(struct checkpoint_file *file, struct disk *disk,
                            struct ballast *ballast, uint64_t position, struct error *error)
{
    *file = (struct checkpoint_file){.disk = disk, .ballast = ballast, .position = position};
    file->file = ballast_create(ballast, disk, CHECKPOINT_TEMPORARY_NAME, error);
    char header[HEADER_BYTES];
    slice_write(header, MAGIC);
    put_32(header + VERSION_AT, CHECKPOINT_FORMAT_VERSION);
    put_64(header + POSITION_AT, position);
    return file->file && write_sealed(file, header, sizeof header, SLICE(""), error);
}

bool checkpoint_file_append(struct checkpoint_file *file, enum frame_kind kind, struct slice body,
                            struct error *error)
{
    char header[FRAME_HEADER_BYTES];
    file->checksum = checksum(file->checksum, body);
    put_64(header, body.size);
    put_32(header + KIND_AT, kind);
    put_32(header + BODY_CHECKSUM_AT, file->checksum);
    if (!write_sealed(file, header, sizeof header, body, error))
        return false;
    if (file->offset - file->synced < UNSYNCED_MAX_BYTES)
        return true;
    file->synced = file->offset;
    return file->disk->sync(file->file, error);
}

void checkpoint_file_close(struct checkpoint_file *file)
{
    if (file->file)
        file->disk->close(file->file);
    file->file = NULL;
}

bool checkpoint_file_install(struct checkpoint_file *file, struct error *error)
{
    struct disk *disk = file->disk;
    bool installed = disk->sync(file->file, error) &&
                     disk->rename(file->file, CHECKPOINT_NAME, error) &&
                     disk->sync_folder(disk, error);
    checkpoint_file_close(file);
    return installed;
}

void checkpoint_file_abandon(struct checkpoint_file *file)
{
    checkpoint_file_close(file);
    file->disk->remove(file->disk, CHECKPOINT_TEMPORARY_NAME, &(struct error){0});
}

static bool damaged(const struct checkpoint_file *file, const char *fault, struct error *error)
{
    return error_set(error, "%s/" CHECKPOINT_NAME " is damaged at offset %" PRIu64 ": %s",
                     file->disk->path, file->offset, fault);
}

static bool read_sealed(struct checkpoint_file *file, char *header, size_t size,
                        struct error *error)
{
    if (file->size - file->offset < size)
        return damaged(file, "the file is cut short", error);
    return file->disk->read(file->file, file->offset, header, size, error) &&
           (get_32(header + size - CHECKSUM_BYTES) == header_checksum(header, size) ||
            damaged(file, "a header fails its checksum", error));
}

static bool read_header(struct checkpoint_file *file, struct error *error)
{
    char header[HEADER_BYTES] = {0};
    if (!file->disk->size(file->file, &file->size, error) ||
        !read_sealed(file, header, sizeof header, error))
        return false;
    if (!slice_equal((struct slice){header, MAGIC.size}, MAGIC))
        return damaged(file, "it does not begin like a weir checkpoint", error);
    if (get_32(header + VERSION_AT) != CHECKPOINT_FORMAT_VERSION)
        return error_set(error,
                         "%s/" CHECKPOINT_NAME " has format version %" PRIu32
                         ", but this weir reads version %d: run a newer weir",
                         file->disk->path, get_32(header + VERSION_AT),
                         CHECKPOINT_FORMAT_VERSION) ||
               error_mark_unsupported(error);
    file->position = get_64(header + POSITION_AT);
    file->offset = sizeof header;
    return true;
}

bool checkpoint_file_open(struct checkpoint_file *file, struct disk *disk, struct error *error)
{
    *file = (struct checkpoint_file){.disk = disk};
    file->file = disk->open(disk, CHECKPOINT_NAME, DISK_READ, error);
    if (file->file && read_header(file, error))
        return true;
    checkpoint_file_close(file);
    return false;
}

bool checkpoint_file_read(struct checkpoint_file *file, enum frame_kind *kind, struct buffer *body,
                          struct error *error)
{
    char header[FRAME_HEADER_BYTES] = {0};
    if (!read_sealed(file, header, sizeof header, error))
        return false;
    uint64_t length = get_64(header), body_at = file->offset + sizeof header;
    if (length > file->size - body_at)
        return damaged(file, "a frame is cut short", error);
    buffer_clear(body);
    if (!file->disk->read(file->file, body_at, buffer_extend(body, length), length, error))
        return false;
    file->checksum = checksum(file->checksum, buffer_slice(body));
    if (file->checksum != get_32(header + BODY_CHECKSUM_AT))
        return damaged(file, "a frame fails its checksum", error);
    *kind = get_32(header + KIND_AT);
    file->offset = body_at + length;
    return *kind != FRAME_LAST || file->offset == file->size ||
           damaged(file, "there are bytes after its end", error);
}
