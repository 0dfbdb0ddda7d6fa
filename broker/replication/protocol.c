#include "broker/replication/protocol.h"

#include <assert.h>
#include <ctype.h>

#include "store/base/bytes.h"

enum { NUMBERS_MAX = 6, NAME_BYTES = sizeof((struct backup_file){0}).name };

void protocol_send(struct peer_link *link, uint8_t type, const uint64_t *numbers, size_t count,
                   struct slice rest)
{
    char head[8 * NUMBERS_MAX];
    assert(count <= NUMBERS_MAX);
    for (size_t i = 0; i < count; i++)
        put_64(head + 8 * i, numbers[i]);
    peer_link_send(link, type, (struct slice){head, 8 * count}, rest);
}

bool protocol_take(struct slice *body, uint64_t *numbers, size_t count)
{
    if (body->size < 8 * count)
        return false;
    for (size_t i = 0; i < count; i++)
        numbers[i] = get_64(body->data + 8 * i);
    *body = slice_skip(*body, 8 * count);
    return true;
}

void hello_send(struct peer_link *link, const struct hello *hello)
{
    uint64_t numbers[] = {PROTOCOL_VERSION, hello->node_id,        hello->shard_id,
                          hello->epoch,     hello->database_count, (uint64_t)hello->address.port};
    protocol_send(link, FRAME_HELLO, numbers, COUNT_OF(numbers), slice_of(hello->address.host));
}

/* It is shown in INFO, whose lines a comma or a line break would forge. */
static bool is_host(struct slice text)
{
    for (size_t i = 0; i < text.size; i++)
        if (!text.data[i] ||
            !(isalnum((unsigned char)text.data[i]) || strchr(".-_:%", text.data[i])))
            return false;
    return text.size < HOST_MAX_BYTES;
}

bool hello_read(struct slice body, struct hello *hello)
{
    uint64_t numbers[6];
    if (!protocol_take(&body, numbers, COUNT_OF(numbers)) || numbers[0] != PROTOCOL_VERSION ||
        numbers[1] == 0 || numbers[5] > UINT16_MAX || !is_host(body))
        return false;
    *hello =
        (struct hello){numbers[1], numbers[2], numbers[3], numbers[4], {.port = (int)numbers[5]}};
    slice_write(hello->address.host, body);
    return true;
}

void welcome_send(struct peer_link *link, struct history history, uint64_t commit)
{
    struct buffer terms = {0};
    for (size_t i = 0; i < history.count; i++) {
        put_64(buffer_extend(&terms, 8), history.terms[i].id);
        put_64(buffer_extend(&terms, 8), history.terms[i].epoch);
        put_64(buffer_extend(&terms, 8), history.terms[i].start);
    }
    protocol_send(link, FRAME_WELCOME, (uint64_t[]){history.end, commit}, 2, buffer_slice(&terms));
    buffer_close(&terms);
}

bool welcome_read(struct slice body, struct buffer *terms, uint64_t *end, uint64_t *commit)
{
    if (!protocol_take(&body, end, 1) || !protocol_take(&body, commit, 1) || *commit > *end)
        return false;
    uint64_t earliest = 0;
    for (uint64_t numbers[3]; protocol_take(&body, numbers, 3); earliest = numbers[2] + 1) {
        if (numbers[2] < earliest || numbers[2] >= *end ||
            BUFFER_COUNT(terms, struct term) == TERMS_MAX)
            return false;
        *BUFFER_PUSH(terms, struct term) = (struct term){numbers[0], numbers[1], numbers[2]};
    }
    return body.size == 0;
}

void files_send(struct peer_link *link, const struct backup *backup)
{
    struct buffer listing = {0};
    const struct backup_file *files = buffer_begin(&backup->files);
    for (size_t i = 0; i < BUFFER_COUNT(&backup->files, struct backup_file); i++) {
        put_64(buffer_extend(&listing, 8), files[i].size);
        slice_write(memset(buffer_extend(&listing, NAME_BYTES), 0, NAME_BYTES),
                    slice_of(files[i].name));
    }
    protocol_send(link, FRAME_FILES, &backup->end, 1, buffer_slice(&listing));
    buffer_close(&listing);
}

bool files_read(struct slice body, struct buffer *files, uint64_t *end)
{
    if (!protocol_take(&body, end, 1) || body.size % (8 + NAME_BYTES) != 0)
        return false;
    for (uint64_t size; protocol_take(&body, &size, 1); body = slice_skip(body, NAME_BYTES)) {
        if (body.data[NAME_BYTES - 1])
            return false;
        struct backup_file *file = BUFFER_PUSH(files, struct backup_file);
        memcpy(file->name, body.data, NAME_BYTES);
        file->size = size;
    }
    return true;
}
