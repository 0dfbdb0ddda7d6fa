#include "store/blocks/segment_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "store/base/bytes.h"
#include "store/base/memory.h"

#define MAGIC SLICE("weir-seg")
#define NAME_PREFIX "segment-"

enum { VERSION_AT = 8, ID_AT = 12, HEADER_CHECKSUM_AT = 20 };
enum { STORED_SIZE_AT = 4, SIZE_AT = 8 };
/* A negative level finds repeats but does no entropy coding, which for a large element without
 * repeats, such as base64, costs more than writing it. */
enum { COMPRESSION_LEVEL = 1, LARGE_COMPRESSION_LEVEL = -1, SKIPS_AFTER_POOR_RESULT = 31 };

struct segment_name segment_name(uint32_t number)
{
    struct segment_name name;
    snprintf(name.text, sizeof name.text, NAME_PREFIX "%08" PRIx32 ".seg", number);
    return name;
}

bool segment_name_parse(const char *name, uint32_t *number)
{
    if (strncmp(name, NAME_PREFIX, strlen(NAME_PREFIX)) != 0)
        return false;
    *number = (uint32_t)strtoul(name + strlen(NAME_PREFIX), NULL, 16);
    return strcmp(name, segment_name(*number).text) == 0;
}

static void close_file(struct segment_codec *codec)
{
    if (codec->file)
        codec->disk->close(codec->file);
    codec->file = NULL;
}

void segment_codec_forget(struct segment_codec *codec)
{
    codec->fetched = (struct extent){0};
    if (codec->stored.capacity > 64 * KIB)
        buffer_close(&codec->stored);
}

void segment_codec_rest(struct segment_codec *codec)
{
    close_file(codec);
    segment_codec_forget(codec);
}

void segment_codec_close(struct segment_codec *codec)
{
    close_file(codec);
    buffer_close(&codec->stored);
    ZSTD_freeCCtx(codec->compressor);
    ZSTD_freeDCtx(codec->decompressor);
}

void segment_pack_header(struct buffer *out, uint64_t id)
{
    char *header = buffer_extend(out, SEGMENT_HEADER_BYTES);
    slice_write(header, MAGIC);
    put_32(header + VERSION_AT, SEGMENT_FORMAT_VERSION);
    put_64(header + ID_AT, id);
    put_32(header + HEADER_CHECKSUM_AT, checksum(0, (struct slice){header, HEADER_CHECKSUM_AT}));
}

static uint32_t block_checksum(uint64_t id, uint32_t offset, struct slice stored)
{
    char place[12];
    put_64(place, id);
    put_32(place + 8, offset);
    return checksum(checksum(0, (struct slice){place, sizeof place}),
                    slice_skip(stored, STORED_SIZE_AT));
}

/* Returns how many bytes it wrote, or 0 if they are better stored as they are. */
static size_t compress(struct segment_codec *codec, char *out, struct slice bytes)
{
    if (codec->skips > 0) {
        codec->skips--;
    } else {
        if (!codec->compressor)
            codec->compressor = ZSTD_createCCtx();
        size_t worthwhile = bytes.size - bytes.size / 5 - 1;
        int level = bytes.size < LARGE_BLOCK_BYTES ? COMPRESSION_LEVEL : LARGE_COMPRESSION_LEVEL;
        size_t size =
            ZSTD_compressCCtx(codec->compressor, out, worthwhile, bytes.data, bytes.size, level);
        if (!ZSTD_isError(size))
            return size;
        codec->skips = SKIPS_AFTER_POOR_RESULT;
    }
    return 0;
}

struct slice segment_pack(struct segment_codec *codec, struct buffer *out, uint64_t id,
                          uint32_t offset, struct slice bytes)
{
    char *header = buffer_reserve(out, STORED_HEADER_BYTES + bytes.size);
    size_t compressed_size = compress(codec, header + STORED_HEADER_BYTES, bytes);
    struct slice packed = {header, STORED_HEADER_BYTES + compressed_size};
    struct slice plain = compressed_size ? SLICE("") : bytes;
    put_32(header + STORED_SIZE_AT, (uint32_t)(compressed_size + plain.size));
    put_32(header + SIZE_AT, (uint32_t)bytes.size);
    put_32(header, checksum(block_checksum(id, offset, packed), plain));
    buffer_commit(out, header + packed.size);
    return plain;
}

static bool damaged(const struct disk *disk, uint32_t number, uint64_t offset, const char *fault,
                    struct error *error)
{
    return error_set(error, "%s/%s is damaged at offset %" PRIu64 ": %s", disk->path,
                     segment_name(number).text, offset, fault);
}

static bool unpack(struct segment_codec *codec, struct slice stored, char *bytes, size_t size)
{
    struct slice body = slice_skip(stored, STORED_HEADER_BYTES);
    if (get_32(stored.data + STORED_SIZE_AT) != body.size || get_32(stored.data + SIZE_AT) != size)
        return false;
    if (body.size == size) {
        slice_write(bytes, body);
        return true;
    }
    if (!codec->decompressor)
        codec->decompressor = ZSTD_createDCtx();
    return ZSTD_decompressDCtx(codec->decompressor, bytes, size, body.data, body.size) == size;
}

static bool fetch(struct segment_codec *codec, struct disk *disk, struct extent extent,
                  struct error *error)
{
    if (!codec->file || codec->file_number != extent.segment) {
        close_file(codec);
        codec->disk = disk;
        codec->file_number = extent.segment;
        codec->file = disk->open(disk, segment_name(extent.segment).text, DISK_READ, error);
    }
    char *room = buffer_reserve(&codec->stored, extent.size);
    bool fetched = codec->file && disk->read(codec->file, extent.offset, room, extent.size, error);
    codec->fetched = fetched ? extent : (struct extent){0};
    return fetched;
}

void segment_fetch(struct segment_codec *codec, struct disk *disk, struct extent span)
{
    fetch(codec, disk, span, &(struct error){0});
}

static bool lies_within(struct extent part, struct extent whole)
{
    return part.segment == whole.segment && part.offset >= whole.offset &&
           (uint64_t)part.offset + part.size <= (uint64_t)whole.offset + whole.size;
}

char *segment_read(struct segment_codec *codec, struct disk *disk, uint64_t id,
                   struct extent extent, size_t size, struct error *error)
{
    if (!lies_within(extent, codec->fetched) && !fetch(codec, disk, extent, error)) {
        error_wrap(error, "the block at offset %" PRIu32, extent.offset);
        return NULL;
    }

    struct slice stored = {codec->stored.data + (extent.offset - codec->fetched.offset),
                           extent.size};
    char *bytes = memory_alloc(size);
    if (get_32(stored.data) == block_checksum(id, extent.offset, stored) &&
        unpack(codec, stored, bytes, size))
        return bytes;
    free(bytes);
    damaged(disk, extent.segment, extent.offset, "a block fails its checksum", error);
    return NULL;
}

static bool read_header(struct disk *disk, struct disk_file *file, uint32_t number, uint64_t *id,
                        uint64_t length, struct error *error)
{
    uint64_t size;
    char header[SEGMENT_HEADER_BYTES];
    if (!disk->size(file, &size, error))
        return false;
    if (size < MAX_OF(length, sizeof header))
        return damaged(disk, number, size, "the file is cut short", error);
    if (!disk->read(file, 0, header, sizeof header, error))
        return false;
    if (!slice_equal((struct slice){header, MAGIC.size}, MAGIC) ||
        get_32(header + HEADER_CHECKSUM_AT) !=
            checksum(0, (struct slice){header, HEADER_CHECKSUM_AT}))
        return damaged(disk, number, 0, "the file header fails its checksum", error);
    if (get_32(header + VERSION_AT) != SEGMENT_FORMAT_VERSION)
        return error_set(error, "%s/%s has format version %" PRIu32 ": run a newer weir",
                         disk->path, segment_name(number).text, get_32(header + VERSION_AT)) ||
               error_mark_unsupported(error);
    *id = get_64(header + ID_AT);
    return true;
}

bool segment_check_header(struct disk *disk, uint32_t number, uint64_t id, uint64_t length,
                          struct error *error)
{
    struct disk_file *file = disk->open(disk, segment_name(number).text, DISK_READ, error);
    if (!file)
        return false;
    uint64_t found = 0;
    bool sound = read_header(disk, file, number, &found, length, error) &&
                 (found == id ||
                  damaged(disk, number, 0, "it is not the file that the checkpoint names", error));
    disk->close(file);
    return sound;
}

/* Leaves `extent` on the first block that is not sound. */
static bool verify_blocks(struct segment_codec *codec, uint64_t id, struct extent *extent,
                          struct progress *progress, struct error *error)
{
    struct disk *disk = codec->disk;
    uint64_t file_bytes;
    if (!disk->size(codec->file, &file_bytes, error))
        return false;
    for (extent->offset = SEGMENT_HEADER_BYTES; extent->offset < file_bytes;
         extent->offset += extent->size) {
        char header[STORED_HEADER_BYTES] = {0};
        uint64_t left = file_bytes - extent->offset;
        if (!disk->read(codec->file, extent->offset, header, MIN_OF(left, sizeof header), error))
            return false;
        uint64_t size = sizeof header + (uint64_t)get_32(header + STORED_SIZE_AT);
        if (size > left || extent->offset + size > UINT32_MAX)
            return damaged(disk, extent->segment, extent->offset, "a block is cut short", error);
        extent->size = (uint32_t)size;
        char *stored = buffer_reserve(&codec->stored, size);
        if (!disk->read(codec->file, extent->offset, stored, size, error))
            return false;
        if (get_32(stored) != block_checksum(id, extent->offset, (struct slice){stored, size}))
            return damaged(disk, extent->segment, extent->offset, "a block fails its checksum",
                           error);
        progress_add(progress, size);
    }
    return true;
}

bool segment_verify(struct disk *disk, uint32_t number, struct progress *progress,
                    uint64_t *sound_bytes, struct error *error)
{
    struct segment_codec codec = {.disk = disk};
    struct extent extent = {.segment = number};
    uint64_t id = 0;
    codec.file = disk->open(disk, segment_name(number).text, DISK_READ, error);
    bool sound = codec.file && read_header(disk, codec.file, number, &id, 0, error) &&
                 verify_blocks(&codec, id, &extent, progress, error);
    segment_codec_close(&codec);
    *sound_bytes = extent.offset;
    return sound;
}
