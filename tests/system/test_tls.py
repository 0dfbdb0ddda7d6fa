"""RESP over TLS: who gets in, what happens to the bytes, and new certificates."""
import ssl
import subprocess

import jwt
import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from support.resp import Closed, encode
from support.server import MIB
from support.tls import Identity, client_context
from support.tokens import claims, code
from support.wait import blocked_ids, wait_for_info, wait_until
from support.websocket import WebSocket

SMALL_BUFFER = {"receive_buffer": 16 * 1024}
TLS_1_2, TLS_1_3 = ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3


@pytest.fixture
def server(start_server, pki):
    return start_server(*pki.flags, tls=True)


@pytest.fixture
def connect(server, pki):
    return lambda context=pki.context, **options: server.connect(
        address=server.tls_address, tls=context, **options)


def is_let_in(connect, context):
    try:
        return connect(context).call("PING") == "PONG"
    except (ssl.SSLError, ConnectionError):
        return False


def shown(client):
    return client.socket.getpeercert(binary_form=True)


def limited(pki, version):
    context = client_context(pki.authority, pki.ann)
    context.maximum_version = version
    return context


def test_client_certificates_are_checked(server, client, connect, pki, tmp_path):
    stranger = Identity(tmp_path / "stranger", "ann", Identity(tmp_path / "other", "authority"))
    expired = Identity(tmp_path / "expired", "ann", pki.authority, days_left=-1)
    contexts = [client_context(pki.authority, each) for each in (expired, stranger, None, pki.ann)]
    assert [is_let_in(connect, each) for each in contexts] == [False, False, False, True]
    assert "failed: its certificate is refused: certificate has expired" in server.stdout
    client.call("CONFIG", "SET", "tls-auth-clients", "optional")
    assert [is_let_in(connect, each) for each in contexts] == [False, False, True, True]
    client.call("CONFIG", "SET", "tls-auth-clients", "no")
    assert all(is_let_in(connect, each) for each in contexts)

    begun = server.connect(address=server.tls_address)
    assert is_let_in(connect, pki.context)  # so the one before it has been accepted
    client.call("CONFIG", "SET", "tls-auth-clients", "yes")
    begun.socket = contexts[2].wrap_socket(begun.socket, server_hostname="localhost")
    assert begun.read_until_closed() == b""


def test_a_certificate_can_name_its_user(client, connect, pki, tmp_path):
    default = client_context(pki.authority, Identity(tmp_path / "d", "default", pki.authority))
    client.call("CONFIG", "SET", "requirepass", "sesame")
    assert connect(default).error("PING").startswith("NOAUTH")
    client.call("CONFIG", "SET", "tls-auth-clients-user", "CN")
    assert connect(default).call("PING") == "PONG"
    assert connect().error("PING").startswith("NOAUTH")


def test_a_folder_of_authorities(client, connect, pki):
    folder = pki.authority.cert_file.parent
    pki.authority.key_file.unlink()
    subprocess.run(["openssl", "rehash", folder], check=True, capture_output=True)
    client.call("CONFIG", "SET", "tls-ca-cert-file", "", "tls-ca-cert-dir", folder)
    assert is_let_in(connect, pki.context)
    assert not is_let_in(connect, client_context(pki.authority))


def test_versions_ciphers_and_sessions(client, connect, pki):
    def resumes(context):
        first = connect(context)
        first.call("PING")
        return connect(context, tls_session=first.socket.session).socket.session_reused

    old, new = limited(pki, TLS_1_2), limited(pki, TLS_1_3)
    assert resumes(old) and resumes(new)
    client.call("CONFIG", "SET", "tls-session-caching", "no", "tls-prefer-server-ciphers", "yes",
                "tls-ciphers", "ECDHE-ECDSA-AES128-GCM-SHA256:ECDHE-ECDSA-AES256-GCM-SHA384",
                "tls-ciphersuites", "TLS_CHACHA20_POLY1305_SHA256")
    assert not resumes(old) and not resumes(new)
    assert connect(old).socket.cipher()[0] == "ECDHE-ECDSA-AES128-GCM-SHA256"
    assert connect(new).socket.cipher()[0] == "TLS_CHACHA20_POLY1305_SHA256"
    client.call("CONFIG", "SET", "tls-protocols", "tlsv1.3")
    assert not is_let_in(connect, old) and is_let_in(connect, new)
    assert "among TLSv1," in client.error("CONFIG", "SET", "tls-protocols", "TLSv1.2 SSLv3")
    assert client.call("CONFIG", "GET", "tls-protocols")[1] == b"TLSv1.3"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_versions_before_1_2_have_to_be_asked_for(client, connect, pki):
    context = limited(pki, ssl.TLSVersion.TLSv1_1)
    context.minimum_version = ssl.TLSVersion.TLSv1_1
    context.set_ciphers("DEFAULT:@SECLEVEL=0")
    client.call("CONFIG", "SET", "tls-ciphers", "DEFAULT:@SECLEVEL=0")
    assert not is_let_in(connect, context)
    client.call("CONFIG", "SET", "tls-protocols", "TLSv1.1 TLSv1.2")
    assert is_let_in(connect, context)


def test_bad_settings_are_named_and_change_nothing(new_server, client, connect, pki, tmp_path):
    missing, key = tmp_path / "missing", pki.server.key_file
    locked = Identity(tmp_path / "locked", issuer=pki.authority, passphrase=b"sesame")
    pair = ("tls-cert-file", locked.cert_file, "tls-key-file", locked.key_file)
    for settings, expected in [
            (("tls-cert-file", missing), f"tls-cert-file {missing}: No such file"),
            (("tls-key-file", pki.ann.key_file), f"{pki.ann.key_file} is not the certificate's"),
            (("tls-key-file", ""), "must be set together"),
            (("tls-ca-cert-file", key), f"tls-ca-cert-file {key} is not certificates"),
            (("tls-ca-cert-file", ""), "set tls-ca-cert-file or"),
            (("tls-ca-cert-dir", missing), f"tls-ca-cert-dir {missing}: No such file"),
            (("tls-dh-params-file", key), f"tls-dh-params-file {key} is not usable"),
            (("tls-ciphers", "ROT13"), "tls-ciphers ROT13 is not"),
            (("tls-ciphersuites", "ROT13"), "tls-ciphersuites ROT13 is not"),
            (pair, "is encrypted, and tls-key-file-pass is not set"),
            ((*pair, "tls-key-file-pass", "barley"), "tls-key-file-pass does not open it")]:
        assert expected in client.error("CONFIG", "SET", *settings)
        assert shown(connect()) == pki.server.der
    assert f"tls-cert-file {missing}: No such" in new_server(
        *pki.flags, "--tls-cert-file", missing, tls=True).start_fails()
    client.call("CONFIG", "SET", *pair, "tls-key-file-pass", "sesame")
    assert shown(connect()) == locked.der


def test_a_new_certificate_drops_nobody(server, client, connect, pki, tmp_path):
    def renew(**options):
        return Identity(tmp_path / "server", issuer=pki.authority, **options).der

    subscriber = connect()
    subscriber.call("SUBSCRIBE", "news")
    renewed = renew()
    client.call("CONFIG", "SET", "tls-cert-file", pki.server.cert_file)
    assert shown(connect()) == renewed
    renewed = renew(rsa_bits=2048)
    server.hang_up("Reloaded tls-cert-file")
    assert shown(connect()) == renewed

    pki.server.cert_file.write_text("half written")
    server.hang_up(f"stay in use: tls-cert-file {pki.server.cert_file} is not a certificate")
    client.call("CONFIG", "SET", "tls-auto-reload-interval", 1)
    assert shown(connect()) == renewed
    renewed = renew()
    wait_until(lambda: server.stdout.count("Reloaded") == 3, "the change is noticed")
    assert shown(connect()) == renewed
    client.call("PUBLISH", "news", "still here")
    assert subscriber.read()[2] == b"still here"


def test_the_gateway_reloads_its_certificate_and_token_keys(start_server, pki, tmp_path):
    def trust(identity):
        (tmp_path / "keys").write_bytes(
            identity.key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo))

    def accepts(identity):
        token = jwt.encode(claims(), identity.key, "ES256")
        return code(browser.reply("auth", token=token)) is None

    trust(pki.ann)
    first = Identity(tmp_path / "gateway", rsa_bits=2048)
    server = start_server(*first.flags("http-tls"), "--jwt-key-file", tmp_path / "keys", http=True)
    browser = WebSocket(server)
    assert accepts(pki.ann) and not accepts(pki.server)

    trust(pki.server)
    middle = Identity(tmp_path / "middle", "middle", pki.authority, is_authority=True)
    renewed = Identity(tmp_path / "gateway", issuer=middle)
    renewed.cert_file.write_text(renewed.cert_file.read_text() + middle.cert_file.read_text())
    server.hang_up("Reloaded http-tls-cert-file")
    address = ("127.0.0.1", server.http_port)
    assert shown(server.connect(address=address, tls=pki.context)) == renewed.der
    assert accepts(pki.server) and not accepts(pki.ann)
    (tmp_path / "keys").write_text("")
    server.hang_up("stay in use: 'jwt-key-file'")
    assert accepts(pki.server)


def test_plain_text_and_stalled_handshakes_are_turned_away(server, client, connect):
    plain = server.connect(address=server.tls_address)
    plain.send("PING")
    assert plain.read_until_closed() == b"-ERR this port speaks only TLS\r\n"
    assert "it sent plain text to tls-port" in server.stdout

    client.call("CONFIG", "SET", "tls-handshake-timeout", 300, "maxclients", 3)
    silent, stalled = (server.connect(address=server.tls_address) for _ in range(2))
    stalled.send_raw(b"\x16\x03\x01")
    with pytest.raises((ssl.SSLError, ConnectionError)):
        connect()
    assert client.info()["rejected_connections"] == "1"
    assert silent.read_until_closed() == stalled.read_until_closed() == b""
    client.call("CONFIG", "SET", "tls-handshake-timeout", 60_000)
    assert connect().call("PING") == "PONG"
    server.connect(address=server.tls_address).send_raw(b"\x16")
    client.call("PING")
    server.stop()


@pytest.mark.parametrize("version", [TLS_1_2, TLS_1_3])
def test_values_of_any_size_survive_partial_reads_and_writes(connect, pki, rng, version):
    client = connect(limited(pki, version), **SMALL_BUFFER)
    sizes = [0, 16_350, 16_384, 256 * 1024, 6 * MIB] + [rng.randrange(40_000) for _ in range(200)]
    values = [rng.randbytes(size) for size in sizes]
    assert client.pipeline(("ECHO", value) for value in values) == values
    assert client.pipeline([("PING",)] * 50_000) == ["PONG"] * 50_000


def test_a_client_that_half_closes_gets_its_replies(connect):
    client = connect(**SMALL_BUFFER)
    client.send_raw(encode("ECHO", b"x" * 6 * MIB) + encode("INCR", "n"))
    client.half_close()
    assert client.read() == b"x" * 6 * MIB and client.read() == 1
    assert client.read_until_closed() == b""


@pytest.mark.parametrize("says_goodbye", [False, True])
def test_a_waiter_that_hangs_up_takes_no_job(server, client, connect, says_goodbye):
    waiter = connect()
    waiter.send("BRPOP", "jobs", 0)
    wait_until(lambda: blocked_ids(client), "it waits")
    with server.paused():
        client.send("LPUSH", "jobs", "a")
        if says_goodbye:
            waiter.socket.setblocking(False)
            with pytest.raises(ssl.SSLWantReadError):
                waiter.socket.unwrap()
        else:
            waiter.close()
    assert client.read() == 1
    wait_for_info(client, "connected_clients", 1)
    assert client.call("LRANGE", "jobs", 0, -1) == [b"a"]


def test_a_job_that_is_not_all_written_is_returned(client, connect):
    """Each job is a record of its own, so the last that is taken is stuck inside TLS."""
    worker, size = connect(**SMALL_BUFFER), 16_000
    identity = worker.call("CLIENT", "ID")
    for count in range(1, 1000):
        client.call("LPUSH", "jobs", str(count).ljust(size))
        worker.send("BRPOP", "jobs", 0)
        wait_until(lambda: client.call("LLEN", "jobs") == 0, "the job is taken")
        client.call("SET", "committed", 1)
        if any(row["id"] == str(identity) and row["omem"] != "0" for row in client.clients()):
            break
    client.call("CLIENT", "KILL", "ID", identity)
    received = []
    with pytest.raises((Closed, ssl.SSLError)):
        while True:
            received.append(int(worker.read()[1]))
    returned = [int(job) for job in client.call("LRANGE", "jobs", 0, -1)]
    assert len(returned) >= 2 and received + returned[::-1] == list(range(1, count + 1))


@pytest.mark.parametrize("mode", ["disconnect", "drop"])
def test_a_slow_subscriber_sees_only_whole_messages(client, connect, mode):
    count = 12_000
    client.call("CONFIG", "SET", "client-output-buffer-limit", "pubsub 1mb 0 0")
    subscriber = connect(**SMALL_BUFFER)
    subscriber.call("WEIR.SLOW", mode)
    subscriber.call("SUBSCRIBE", "even", "odd")
    subscriber.read()
    for start in range(0, count, 200):
        client.pipeline(("PUBLISH", ("even", "odd")[number % 2], str(number).ljust(1000))
                        for number in range(start, start + 200))
    expected, missed = 0, 0
    try:
        while expected < count:
            _, channel, data = subscriber.read()
            if channel == b"__weir__:missed":
                missed += int(data)
                expected += int(data)
            else:
                assert data == str(expected).ljust(1000).encode()
                expected += 1
    except Closed:
        assert mode == "disconnect" and subscriber.read_until_closed() == b""
    assert (missed > 0, expected == count) == (mode == "drop", mode == "drop")
