#include "gateway/access.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <strings.h>

#include "gateway/tls.h"
#include "store/base/memory.h"

/* "name" or "name:port". */
struct authority {
    struct slice name, port;
};

struct origin {
    struct slice scheme;
    struct authority authority;
};

static struct words copy_words(const struct words *words)
{
    struct words copy = {memory_alloc(words->count * sizeof *copy.items), words->count};
    for (size_t i = 0; i < words->count; i++)
        copy.items[i] = memory_text(slice_of(words->items[i]));
    return copy;
}

static void free_words(struct words *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->items[i]);
    free(words->items);
}

void access_init(struct access *access, const struct config *config)
{
    *access = (struct access){copy_words(&config->http_origins), copy_words(&config->http_hosts),
                              (size_t)config->http_max_request_bytes, tls_is_configured(config)};
}

void access_close(struct access *access)
{
    free_words(&access->origins);
    free_words(&access->hosts);
}

static bool same_letters(struct slice a, struct slice b)
{
    return a.size == b.size && strncasecmp(a.data, b.data, a.size) == 0;
}

static struct authority split_authority(struct slice text)
{
    size_t port_at = text.size;
    while (port_at && text.data[port_at - 1] >= '0' && text.data[port_at - 1] <= '9')
        port_at--;
    if (!port_at || text.data[port_at - 1] != ':')
        return (struct authority){text, SLICE("")};
    return (struct authority){{text.data, port_at - 1}, slice_skip(text, port_at)};
}

/* Drops what a person may write and a browser leaves out: a final slash, the scheme's own port. */
static struct origin split_origin(struct slice text)
{
    if (text.size && text.data[text.size - 1] == '/')
        text.size--;
    const char *mark = memmem(text.data, text.size, "://", 3);
    struct origin origin = {.scheme = {text.data, mark ? (size_t)(mark - text.data) : 0}};
    origin.authority = split_authority(mark ? slice_skip(text, origin.scheme.size + 3) : text);
    if ((slice_is(origin.scheme, "http") && slice_is(origin.authority.port, "80")) ||
        (slice_is(origin.scheme, "https") && slice_is(origin.authority.port, "443")))
        origin.authority.port.size = 0;
    return origin;
}

static bool parse_address(int family, struct slice name, void *address)
{
    char text[INET6_ADDRSTRLEN];
    if (name.size >= sizeof text)
        return false;
    *slice_write(text, name) = '\0';
    return inet_pton(family, text, address) == 1;
}

bool host_is_address(struct slice host)
{
    struct slice name = split_authority(host).name;
    if (name.size >= 2 && name.data[0] == '[' && name.data[name.size - 1] == ']')
        return parse_address(AF_INET6, (struct slice){name.data + 1, name.size - 2},
                             &(struct in6_addr){0});
    return parse_address(AF_INET, name, &(struct in_addr){0});
}

static bool is_loopback(struct slice name)
{
    if (slice_is(name, "localhost") || slice_is(name, "[::1]"))
        return true;
    struct in_addr address;
    return parse_address(AF_INET, name, &address) &&
           ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

static bool has_wildcard(const struct words *words)
{
    for (size_t i = 0; i < words->count; i++)
        if (strcmp(words->items[i], "*") == 0)
            return true;
    return false;
}

static bool is_web(struct origin origin)
{
    return slice_is(origin.scheme, "http") || slice_is(origin.scheme, "https");
}

static bool lists_origin(const struct access *access, struct origin given)
{
    for (size_t i = 0; i < access->origins.count; i++) {
        struct origin listed = split_origin(slice_of(access->origins.items[i]));
        if (same_letters(listed.scheme, given.scheme) &&
            same_letters(listed.authority.name, given.authority.name) &&
            slice_equal(listed.authority.port, given.authority.port))
            return true;
    }
    return false;
}

static bool lists_host(const struct access *access, struct authority given)
{
    for (size_t i = 0; i < access->hosts.count; i++) {
        struct authority listed = split_authority(slice_of(access->hosts.items[i]));
        if (same_letters(listed.name, given.name) &&
            (!listed.port.size || slice_equal(listed.port, given.port)))
            return true;
    }
    return false;
}

bool access_allows_origin(const struct access *access, struct slice origin)
{
    struct origin given = split_origin(origin);
    return !origin.size || (is_web(given) && is_loopback(given.authority.name)) ||
           has_wildcard(&access->origins) || lists_origin(access, given);
}

bool access_allows_host(const struct access *access, struct slice host)
{
    struct authority given = split_authority(host);
    return !host.size || is_loopback(given.name) || has_wildcard(&access->hosts) ||
           lists_host(access, given);
}

bool access_is_own_origin(const struct access *access, struct slice origin, struct slice host)
{
    if (!origin.size)
        return true;
    struct origin page = split_origin(origin);
    struct authority server = split_authority(host);
    /* A proxy may have added TLS, but none takes it away. */
    if (!(access->is_encrypted ? slice_is(page.scheme, "https") : is_web(page)) ||
        !same_letters(page.authority.name, server.name) ||
        !slice_equal(page.authority.port, server.port))
        return false;
    return is_loopback(server.name) || lists_host(access, server) ||
           (has_wildcard(&access->hosts) && (host_is_address(host) || lists_origin(access, page)));
}
