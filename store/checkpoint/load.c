#include "store/checkpoint/load.h"

#include <inttypes.h>

#include "store/base/varint.h"
#include "store/checkpoint/file.h"
#include "store/keyspace/replay.h"

static bool take_last_frame(struct segments *segments, struct slice body,
                            struct checkpoint_summary *summary)
{
    uint64_t seconds;
    if (!varint_take(&body, &summary->end) || !varint_take(&body, &seconds))
        return false;
    summary->unix_seconds = (int64_t)seconds;
    size_t count = 0;
    for (uint64_t number, id, length; body.size > 0; count++) {
        if (!varint_take(&body, &number) || !varint_take(&body, &id) ||
            !varint_take(&body, &length))
            return false;
        struct segment *segment = segments_find(segments, (uint32_t)number);
        if (!segment || segment->length || length == 0)
            return false;
        segment->id = id;
        segment_set_length(segments, segment, length);
    }
    return count == segments->by_number.weight;
}

static bool load_frames(struct keyspace *keyspace, struct checkpoint_file *file,
                        struct buffer *body, struct checkpoint_summary *summary,
                        struct progress *progress, struct error *error)
{
    struct replay replay;
    replay_init(&replay, keyspace);
    replay.is_checkpoint = true;
    for (;;) {
        enum frame_kind kind;
        uint64_t offset = file->offset;
        if (!checkpoint_file_read(file, &kind, body, error))
            return false;
        progress_add(progress, file->offset - offset);
        if (kind == FRAME_LAST &&
            take_last_frame(&keyspace->backlog.pages.segments, buffer_slice(body), summary))
            return true;
        if (kind != FRAME_EFFECTS)
            error_set(error, "it is malformed");
        else if (replay_record(&replay, buffer_slice(body), error))
            continue;
        return error_wrap(error,
                          "cannot load the frame at offset %" PRIu64 " of %s/" CHECKPOINT_NAME,
                          offset, file->disk->path);
    }
}

bool checkpoint_load(struct keyspace *keyspace, struct disk *disk,
                     struct checkpoint_summary *summary, struct progress *progress,
                     struct error *error)
{
    struct checkpoint_file file;
    if (!checkpoint_file_open(&file, disk, error))
        return false;
    *summary = (struct checkpoint_summary){.position = file.position, .bytes = file.size};
    progress_begin(progress, "Loading the checkpoint", file.size);
    struct buffer body = {0};
    bool loaded = load_frames(keyspace, &file, &body, summary, progress, error);
    buffer_close(&body);
    checkpoint_file_close(&file);
    return loaded;
}
