/* The bytes of a segment file: a header, then sealed blocks of any lists and streams, end to end.
 *
 *   header  | magic 8 | version 4 | id 8 | CRC32C of all that 4 |
 *   block   | CRC32C 4 | stored size 4 | size 4 | stored bytes |
 *
 * A block is compressed with zstd if its two sizes differ. Its checksum also covers the file's
 * random id and its own offset, so a block from another place cannot pass for it.
 * Safe from any thread that has a codec of its own. */
#pragma once

#include <zstd.h>

#include "store/base/buffer.h"
#include "store/base/disk.h"
#include "store/base/progress.h"

enum { SEGMENT_FORMAT_VERSION = 1, SEGMENT_HEADER_BYTES = 24, STORED_HEADER_BYTES = 12 };

/* Such a block is one large element. */
enum { LARGE_BLOCK_BYTES = 64 * 1024 };

/* Where a block is stored, its header included. Segments are numbered from 1. */
struct extent {
    uint32_t segment, offset, size;
};

struct segment_name {
    char text[sizeof "segment-01234567.seg"];
};

struct segment_name segment_name(uint32_t number);
bool segment_name_parse(const char *name, uint32_t *number);

/* All zeroes to begin. */
struct segment_codec {
    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;
    unsigned skips; /* blocks still to store plain, after one that hardly shrank */
    struct buffer stored;
    struct extent fetched; /* what `stored` holds */

    struct disk *disk;
    struct disk_file *file; /* the last one read */
    uint32_t file_number;
};

/* Drops what was fetched, and frees what only a large read needed. Call after a run of reads. */
void segment_codec_forget(struct segment_codec *codec);

/* The same, and closes the file. */
void segment_codec_rest(struct segment_codec *codec);
void segment_codec_close(struct segment_codec *codec);

void segment_pack_header(struct buffer *out, uint64_t id);

/* Appends a block that will lie at `offset` in the file. One that is not compressed gets only its
 * header, and the bytes that must follow that are returned. */
struct slice segment_pack(struct segment_codec *codec, struct buffer *out, uint64_t id,
                          uint32_t offset, struct slice bytes);

/* Reads a run of blocks in one call, for segment_read to take them from. If that fails, it reads
 * each by itself. */
void segment_fetch(struct segment_codec *codec, struct disk *disk, struct extent span);

/* Returns the block's `size` bytes, for the caller to free, or NULL. `error->code` is 0 for damage.
 */
char *segment_read(struct segment_codec *codec, struct disk *disk, uint64_t id,
                   struct extent extent, size_t size, struct error *error);

/* Checks a file's header, and that it has at least `length` bytes. */
bool segment_check_header(struct disk *disk, uint32_t number, uint64_t id, uint64_t length,
                          struct error *error);

/* Checks every byte of a file against its checksums, and tells how many from the start are good. */
bool segment_verify(struct disk *disk, uint32_t number, struct progress *progress,
                    uint64_t *sound_bytes, struct error *error);
