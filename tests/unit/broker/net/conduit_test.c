/* Two conduits under TLS, a client and a server, on the ends of a socket pair. */
#include "broker/net/conduit.h"

#include <openssl/ssl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "store/base/memory.h"
#include "tests/unit/support/test.h"

struct pair {
    struct conduit client, server;
};

static SSL_CTX *self_signed_context(void)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();
    X509_set_pubkey(certificate, key);
    X509_gmtime_adj(X509_getm_notBefore(certificate), 0);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 60);
    X509_sign(certificate, key, EVP_sha256());
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    assert_int_equal(SSL_CTX_use_cert_and_key(context, certificate, key, NULL, 1), 1);
    X509_free(certificate);
    EVP_PKEY_free(key);
    return context;
}

static int connect_pair(void **state)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    struct pair *pair = *state = memory_alloc(sizeof *pair);
    *pair = (struct pair){{.descriptor = ends[0]}, {.descriptor = ends[1]}};
    SSL_CTX *context = self_signed_context();
    conduit_start_tls(&pair->client, context, CONDUIT_CLIENT);
    conduit_start_tls(&pair->server, context, CONDUIT_SERVER);
    SSL_CTX_free(context);
    struct error error;
    assert_int_equal(conduit_handshake(&pair->client, &error), HANDSHAKE_WANTS_READ);
    assert_int_equal(conduit_handshake(&pair->server, &error), HANDSHAKE_WANTS_READ);
    assert_int_equal(conduit_handshake(&pair->client, &error), HANDSHAKE_DONE);
    assert_int_equal(conduit_handshake(&pair->server, &error), HANDSHAKE_DONE);
    return 0;
}

static int close_pair(void **state)
{
    struct pair *pair = *state;
    conduit_end(&pair->client);
    conduit_end(&pair->server);
    close(pair->client.descriptor);
    close(pair->server.descriptor);
    free(pair);
    return 0;
}

/* As after shedding, what was not taken is never offered again. */
static void what_is_taken_arrives_whatever_is_offered_next(void **state)
{
    enum { PARTS = 64, SOURCE_BYTES = 40000 };
    struct pair *pair = *state;
    struct random random = test_random();
    char source[SOURCE_BYTES], room[SOURCE_BYTES];
    for (size_t i = 0; i < SOURCE_BYTES; i++)
        source[i] = (char)random_below(&random, 256);
    struct buffer expected = {0};
    int stalls = 0;
    for (int round = 0; round < 300 || buffer_size(&expected) > 0; round++) {
        struct iovec parts[PARTS];
        size_t count = round < 300 ? 1 + random_below(&random, PARTS) : 0;
        for (size_t i = 0; i < count; i++) {
            size_t size = 1 + random_below(&random, i % 16 ? 100 : SOURCE_BYTES - 1);
            parts[i] = (struct iovec){source + random_below(&random, SOURCE_BYTES - size), size};
        }
        assert_true(conduit_flush(&pair->client));
        ssize_t taken = conduit_write(&pair->client, parts, count);
        assert_true(taken >= 0);
        for (size_t i = 0, left = (size_t)taken; i < count; i++) {
            struct slice part = {parts[i].iov_base, MIN_OF(left, parts[i].iov_len)};
            buffer_append(&expected, part);
            left -= part.size;
        }
        stalls += conduit_pending_bytes(&pair->client) > 0;

        ssize_t size = conduit_read(&pair->server, room, 1 + random_below(&random, SOURCE_BYTES));
        assert_in_range(size, 1, buffer_size(&expected));
        assert_memory_equal(room, buffer_begin(&expected), (size_t)size);
        buffer_consume(&expected, (size_t)size);
    }
    assert_true(stalls > 0);
}

static void small_parts_share_a_record(void **state)
{
    struct pair *pair = *state;
    struct iovec parts[1000];
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        parts[i] = (struct iovec){"+OK\r\n", 5};
    assert_int_equal(conduit_write(&pair->client, parts, COUNT_OF(parts)), 5000);
    char wire[8000];
    assert_in_range(recv(pair->server.descriptor, wire, sizeof wire, 0), 5000, 5050);
}

static ssize_t read_after_key_updates(struct pair *pair, int count)
{
    for (int i = 0; i < count; i++) {
        SSL_key_update(pair->client.tls->ssl, SSL_KEY_UPDATE_REQUESTED);
        assert_int_equal(conduit_handshake(&pair->client, &(struct error){0}), HANDSHAKE_DONE);
    }
    assert_int_equal(conduit_write(&pair->client, &(struct iovec){"PING", 4}, 1), 4);
    char room[16];
    return conduit_read(&pair->server, room, sizeof room);
}

static void a_flood_of_key_updates_ends_the_input(void **state)
{
    for (int i = 0; i < 100; i++)
        assert_int_equal(read_after_key_updates(*state, 2), 4);
    assert_int_equal(read_after_key_updates(*state, 100), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(what_is_taken_arrives_whatever_is_offered_next,
                                        connect_pair, close_pair),
        cmocka_unit_test_setup_teardown(small_parts_share_a_record, connect_pair, close_pair),
        cmocka_unit_test_setup_teardown(a_flood_of_key_updates_ends_the_input, connect_pair,
                                        close_pair),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
