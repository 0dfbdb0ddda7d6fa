#include "store/keyspace/string_changes.h"

#include "store/base/vector.h"
#include "store/keyspace/expiry.h"

static bool fits(uint64_t offset, struct slice bytes)
{
    return offset <= STRING_MAX_BYTES && bytes.size <= STRING_MAX_BYTES - offset;
}

/* | bytes | */
static bool replay_set(struct database *database, struct key *key, const struct operands *operands)
{
    if (!fits(0, operands->strings[0]))
        return false;
    string_set(database, key, operands->strings[0]);
    return true;
}

/* | offset | bytes | */
static bool replay_write(struct database *database, struct key *key,
                         const struct operands *operands)
{
    if (!fits(operands->numbers[0], operands->strings[0]))
        return false;
    string_write(database, key, operands->numbers[0], operands->strings[0]);
    return true;
}

static void truncate_to(struct database *database, struct key *key, size_t size);

/* | size | */
static bool replay_truncate(struct database *database, struct key *key,
                            const struct operands *operands)
{
    truncate_to(database, key, operands->numbers[0]);
    return true;
}

const struct effect string_set_effect = {64, 0, 1, 0, TYPE_STRING, "string-set", replay_set};
const struct effect string_write_effect = {65, 1, 1, 0, TYPE_STRING, "string-write", replay_write};
static const struct effect truncate_effect = {
    66, 1, 0, 0, TYPE_STRING, "string-truncate", replay_truncate,
};

const struct effect *const string_effects[] = {&string_set_effect, &string_write_effect,
                                               &truncate_effect, NULL};

void string_set(struct database *database, struct key *key, struct slice bytes)
{
    effect_record(database, key, &string_set_effect, NULL, &bytes);
    key->value = string_assign(key->value, bytes);
}

void string_write(struct database *database, struct key *key, size_t offset, struct slice bytes)
{
    effect_record(database, key, &string_write_effect, (uint64_t[]){offset}, &bytes);
    key->value = string_patch(key->value, offset, bytes);
}

static void truncate_to(struct database *database, struct key *key, size_t size)
{
    effect_record(database, key, &truncate_effect, (uint64_t[]){size}, NULL);
    string_cut(key->value, size);
}

/* Fewer equal bytes than this cost less to record than another effect does. */
enum { STRIDE_BYTES = VECTOR_BYTES };

static inline bool strides_differ(const char *a, const char *b)
{
    word_vector others = *(const word_vector *)a ^ *(const word_vector *)b;
    return others[0] | others[1] | others[2] | others[3];
}

/* Where the bytes first differ from `at` on, or `end`. */
VECTORISED static size_t next_difference(const char *a, const char *b, size_t at, size_t end)
{
    while (end - at >= STRIDE_BYTES && !strides_differ(a + at, b + at))
        at += STRIDE_BYTES;
    while (at < end && a[at] == b[at])
        at++;
    return at;
}

/* Just past the run of differences that begins at `at`. */
VECTORISED static size_t end_of_differences(const char *a, const char *b, size_t at, size_t end)
{
    while (end - at >= STRIDE_BYTES && strides_differ(a + at, b + at))
        at += STRIDE_BYTES;
    if (end - at < STRIDE_BYTES)
        at = end;
    while (a[at - 1] == b[at - 1])
        at--;
    return at;
}

void string_revise(struct database *database, struct key *key, struct slice bytes)
{
    /* Growing fills the gap with zeroes, so those need no recording either. */
    if (bytes.size > string_of(key).size)
        string_write(database, key, bytes.size - 1, slice_skip(bytes, bytes.size - 1));
    else if (bytes.size < string_of(key).size)
        truncate_to(database, key, bytes.size);
    size_t start, end = 0;
    while ((start = next_difference(string_of(key).data, bytes.data, end, bytes.size)) <
           bytes.size) {
        end = end_of_differences(string_of(key).data, bytes.data, start, bytes.size);
        string_write(database, key, start, (struct slice){bytes.data + start, end - start});
    }
}

struct key *string_put_revised(struct database *database, struct key *old, struct slice name,
                               struct slice bytes)
{
    /* A string that is cut keeps its memory. */
    bool is_kept = old && old->type == TYPE_STRING && string_of(old).size / 2 <= bytes.size;
    struct key *key = is_kept ? old : key_overwrite(database, old, name, TYPE_STRING);
    /* It counts as changed, for WATCH, even if no byte differs. And a string that has memory
     * already grows without asking for fresh pages, which would fault one by one. */
    string_write(database, key, 0, SLICE(""));
    string_revise(database, key, bytes);
    key_set_expiry(database, key, 0);
    return key;
}

struct key *string_put(struct database *database, struct key *old, struct slice name,
                       struct slice bytes, int64_t expires_ms)
{
    struct key *key =
        old && old->type == TYPE_STRING ? old : key_overwrite(database, old, name, TYPE_STRING);
    string_set(database, key, bytes);
    key_set_expiry(database, key, expires_ms);
    return key;
}
