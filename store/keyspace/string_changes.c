#include "store/keyspace/string_changes.h"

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

enum { STRIDE_BYTES = 64 };

/* Where the bytes before `end` first differ, or `end`. */
static size_t first_difference(const char *a, const char *b, size_t end)
{
    size_t at = 0;
    while (end - at >= STRIDE_BYTES && memcmp(a + at, b + at, STRIDE_BYTES) == 0)
        at += STRIDE_BYTES;
    while (at < end && a[at] == b[at])
        at++;
    return at;
}

/* Just past the last difference between `start` and `end`, or `start`. */
static size_t end_of_differences(const char *a, const char *b, size_t start, size_t end)
{
    while (end - start >= STRIDE_BYTES &&
           memcmp(a + end - STRIDE_BYTES, b + end - STRIDE_BYTES, STRIDE_BYTES) == 0)
        end -= STRIDE_BYTES;
    while (end > start && a[end - 1] == b[end - 1])
        end--;
    return end;
}

void string_revise(struct database *database, struct key *key, struct slice bytes)
{
    struct slice old = string_of(key);
    size_t start = first_difference(old.data, bytes.data, MIN_OF(old.size, bytes.size));
    size_t end = bytes.size > old.size
                     ? bytes.size
                     : end_of_differences(old.data, bytes.data, start, bytes.size);
    if (start < end)
        string_write(database, key, start, (struct slice){bytes.data + start, end - start});
    if (bytes.size < old.size)
        truncate_to(database, key, bytes.size);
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
