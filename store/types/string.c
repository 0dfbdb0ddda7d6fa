#include "store/types/string.h"

#include <assert.h>
#include <malloc.h>
#include <stdlib.h>

#include "store/base/memory.h"

/* The allocator rounds sizes up, and the difference is free to use. */
static struct string *with_capacity_noted(struct string *string)
{
    string->capacity = (uint32_t)(malloc_usable_size(string) - sizeof *string);
    return string;
}

/* Every change comes through here. */
static void set_size(struct string *string, size_t size)
{
    string->size = (uint32_t)size;
    string->has_note = false;
}

static bool suits(const struct string *string, size_t size)
{
    enum { SLACK_BYTES = 24 };
    return string && size <= string->capacity && string->capacity <= size + size / 2 + SLACK_BYTES;
}

struct string *string_unfilled(struct string *string, size_t size)
{
    assert(size <= STRING_MAX_BYTES);
    if (!suits(string, size)) {
        free(string);
        string = with_capacity_noted(memory_alloc(sizeof *string + size));
    }
    set_size(string, size);
    return string;
}

struct string *string_assign(struct string *string, struct slice bytes)
{
    string = string_unfilled(string, bytes.size);
    slice_write(string->bytes, bytes);
    return string;
}

static struct string *with_room(struct string *string, size_t size)
{
    if (size <= string->capacity)
        return string;
    size_t capacity = MAX_OF(size, string->size + string->size / 4);
    return with_capacity_noted(memory_resize(string, sizeof *string + capacity));
}

struct string *string_patch(struct string *string, size_t offset, struct slice bytes)
{
    size_t end = offset + bytes.size;
    assert(end <= STRING_MAX_BYTES);
    if (!string) {
        /* Fresh pages are zero already, so a far offset touches none of them. */
        string = with_capacity_noted(memory_zeroed(sizeof *string + end));
    } else {
        string = with_room(string, end);
        if (offset > string->size)
            memset(string->bytes + string->size, 0, offset - string->size);
    }
    set_size(string, MAX_OF(string->size, end));
    slice_write(string->bytes + offset, bytes);
    return string;
}

void string_cut(struct string *string, size_t size)
{
    if (string && size < string->size)
        set_size(string, size);
}

struct string *string_annotate(struct string *string, int64_t note)
{
    string = with_room(string, string->size + sizeof note);
    memcpy(string->bytes + string->size, &note, sizeof note);
    string->has_note = true;
    return string;
}

bool string_note(const struct string *string, int64_t *note)
{
    if (string->has_note)
        memcpy(note, string->bytes + string->size, sizeof *note);
    return string->has_note;
}
