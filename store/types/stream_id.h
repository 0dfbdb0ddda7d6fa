/* The id of a stream entry, and its text: "<milliseconds>-<sequence>". */
#pragma once

#include <stdint.h>

#include "store/base/number.h"
#include "store/base/util.h"

struct stream_id {
    uint64_t ms, sequence;
};

#define STREAM_ID_ZERO ((struct stream_id){0, 0})
#define STREAM_ID_MAX ((struct stream_id){UINT64_MAX, UINT64_MAX})

static inline bool stream_id_equal(struct stream_id a, struct stream_id b)
{
    return a.ms == b.ms && a.sequence == b.sequence;
}

static inline bool stream_id_before(struct stream_id a, struct stream_id b)
{
    return a.ms < b.ms || (a.ms == b.ms && a.sequence < b.sequence);
}

/* Negative, zero or positive, as `a` lies before, at or after `b`. */
static inline int stream_id_compare(struct stream_id a, struct stream_id b)
{
    return stream_id_before(a, b) ? -1 : !stream_id_equal(a, b);
}

/* These return false, and leave `id` alone, if it is already the last or the first there is. */
static inline bool stream_id_increment(struct stream_id *id)
{
    if (stream_id_equal(*id, STREAM_ID_MAX))
        return false;
    id->ms += id->sequence++ == UINT64_MAX;
    return true;
}

static inline bool stream_id_decrement(struct stream_id *id)
{
    if (stream_id_equal(*id, STREAM_ID_ZERO))
        return false;
    id->ms -= id->sequence-- == 0;
    return true;
}

/* Milliseconds given alone get `missing_sequence`. */
bool stream_id_parse(struct slice text, uint64_t missing_sequence, struct stream_id *id);

/* Parses up to the first text that is no id, and returns how many it parsed. A missing sequence is
 * 0. Neighbours that share their milliseconds cost little. */
size_t stream_ids_parse(const struct slice *texts, size_t count, struct stream_id *ids);

/* Formats ids one after another, redoing the milliseconds only when they change.
 * All zeroes is ready for use. */
struct stream_id_writer {
    uint64_t ms;
    size_t prefix_size;
    char text[2 * NUMBER_MAX_DIGITS + 1];
};

/* The text lasts until the writer's next use. */
static inline struct slice stream_id_write(struct stream_id_writer *writer, struct stream_id id)
{
    if (writer->ms != id.ms || writer->prefix_size == 0) {
        char *dash = number_write_unsigned(writer->text, id.ms);
        *dash = '-';
        writer->ms = id.ms;
        writer->prefix_size = (size_t)(dash + 1 - writer->text);
    }
    char *end = number_write_unsigned(writer->text + writer->prefix_size, id.sequence);
    return (struct slice){writer->text, (size_t)(end - writer->text)};
}
