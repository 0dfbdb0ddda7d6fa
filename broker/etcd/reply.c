#include "broker/etcd/reply.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>

#include "store/base/memory.h"
#include "store/base/number.h"

enum { SHOWN_BYTES = 160 };

static struct slice text_of(const json_t *string)
{
    return json_is_string(string)
               ? (struct slice){json_string_value(string), json_string_length(string)}
               : SLICE("");
}

/* A streaming call wraps its messages in "result" and its error in "error". */
struct etcd_reply etcd_reply_parse(int http_status, struct slice text)
{
    struct etcd_reply reply = {0};
    json_auto_t *root = json_loadb(text.data, text.size, JSON_DISABLE_EOF_CHECK, NULL);
    json_t *result = json_object_get(root, "result"), *body = result ? result : root;
    if (http_status == 200 && json_is_object(json_object_get(body, "header"))) {
        reply.body = json_incref(body);
        return reply;
    }
    const json_t *failure = json_object_get(root, "error");
    if (!json_is_object(failure))
        failure = root;
    const json_t *code = json_object_get(failure, "grpc_code");
    reply.code = (enum etcd_code)json_integer_value(code ? code : json_object_get(failure, "code"));
    const json_t *message = json_object_get(failure, "message");
    const char *line_end = memchr(text.data, '\n', text.size);
    if (line_end)
        text.size = (size_t)(line_end - text.data);
    char shown[SHOWN_BYTES];
    etcd_copy_printable(shown, sizeof shown, message ? text_of(message) : text);
    if (reply.code)
        error_set(&reply.error, "%s", shown);
    else
        error_set(&reply.error, "not an answer of etcd's /v3 API: HTTP %d %s", http_status, shown);
    return reply;
}

/* From 3.6 on these have the code of a wrong state, though another member would serve. */
static bool is_members_own_state(const struct etcd_reply *reply)
{
    return strstr(reply->error.message, "not supported for learner") ||
           strstr(reply->error.message, "not capable");
}

bool etcd_reply_is_final(const struct etcd_reply *reply)
{
    return reply->body || reply->code == ETCD_INVALID || reply->code == ETCD_NOT_FOUND ||
           reply->code == ETCD_DENIED || reply->code == ETCD_EXHAUSTED ||
           reply->code == ETCD_UNAUTHENTICATED ||
           (reply->code == ETCD_WRONG_STATE && !is_members_own_state(reply));
}

int64_t etcd_integer(const json_t *object, const char *name)
{
    struct slice text = text_of(json_object_get(object, name));
    int64_t value;
    uint64_t large;
    if (number_parse(text, &value))
        return value;
    return number_parse_unsigned(text, &large) ? (int64_t)large : 0;
}

json_t *etcd_from_integer(int64_t value)
{
    return json_sprintf("%" PRId64, value);
}

struct buffer etcd_bytes(const json_t *object, const char *name)
{
    struct slice text = text_of(json_object_get(object, name));
    struct buffer bytes = {0};
    char *room = buffer_reserve(&bytes, text.size);
    size_t size;
    if (sodium_base642bin((uint8_t *)room, text.size, text.data, text.size, NULL, &size, NULL,
                          sodium_base64_VARIANT_ORIGINAL) == 0)
        buffer_commit(&bytes, room + size);
    return bytes;
}

json_t *etcd_from_bytes(struct slice bytes)
{
    size_t size = sodium_base64_encoded_len(bytes.size, sodium_base64_VARIANT_ORIGINAL);
    char *text = memory_alloc(size);
    json_t *string = json_string(sodium_bin2base64(text, size, (const uint8_t *)bytes.data,
                                                   bytes.size, sodium_base64_VARIANT_ORIGINAL));
    free(text);
    return string;
}

struct buffer etcd_encode(json_t *value)
{
    struct buffer text = {0};
    size_t size = json_dumpb(value, NULL, 0, JSON_COMPACT);
    json_dumpb(value, buffer_extend(&text, size), size, JSON_COMPACT);
    json_decref(value);
    return text;
}

void etcd_copy_printable(char *out, size_t capacity, struct slice text)
{
    size_t size = MIN_OF(text.size, capacity - 1);
    for (size_t i = 0; i < size; i++)
        out[i] = text.data[i] >= ' ' && text.data[i] <= '~' ? text.data[i] : '?';
    out[size] = '\0';
}
