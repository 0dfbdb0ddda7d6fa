"""Which tokens and keys are taken, and `weir token`."""
import hmac
import json
import subprocess
import time

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from jwt.utils import base64url_encode

from support.server import WEIR
from support.tokens import SECRET, claims, code, holder, token
from support.websocket import WebSocket, request

RSA, OTHER_RSA = (rsa.generate_private_key(65537, 2048) for _ in range(2))
P256 = ec.generate_private_key(ec.SECP256R1())
UNSIGNED = "the token is not signed with this server's key and algorithm"


def pem(key):
    return key.public_key().public_bytes(serialization.Encoding.PEM,
                                         serialization.PublicFormat.SubjectPublicKeyInfo)


def jwk(key, **members):
    return {**json.loads(jwt.algorithms.RSAAlgorithm.to_jwk(key.public_key())), **members}


def forge(header, key):
    """With HMAC-SHA256, whatever the header says. PyJWT will not make these."""
    signed = b".".join(base64url_encode(json.dumps(part).encode()) for part in (header, claims()))
    return (signed + b"." + base64url_encode(hmac.digest(key, signed, "sha256"))).decode()


def refusal(server, text):
    """Why the token is refused, or None. Checks that access agrees with the answer."""
    browser = WebSocket(server)
    reply = browser.reply("auth", token=text)
    assert (code(reply), code(browser.reply("sub", channel="news"))) in [
        (None, None), ("WRONGPASS", "NOAUTH")]
    return reply.get("error", {}).get("message")


@pytest.fixture
def server(start_server):
    return start_server("--jwt-secret", SECRET, "--loglevel", "debug", http=True)


@pytest.fixture
def with_keys(new_server, tmp_path):
    def make(content):
        (tmp_path / "keys").write_bytes(content)
        return new_server("--jwt-key-file", tmp_path / "keys", http=True)
    return make


def test_claims_are_checked(server):
    now = int(time.time())
    for good in ({}, {"exp": now + 60}, {"exp": 1e300}, {"nbf": now + 5}, {"sub": None}):
        assert refusal(server, token(**good)) is None, good
    for bad, cause in [
            ({"exp": now - 2}, "has expired"), ({"exp": -1e300}, "has expired"),
            ({"exp": None}, '"exp"'), ({"exp": str(now + 60)}, '"exp"'),
            ({"nbf": now + 60}, "not valid yet"), ({"nbf": "now"}, '"nbf"'),
            ({"aud": "billing"}, "jwt-audience is not set"),
            ({"sub": 7}, '"sub"'), ({"sub": "a" * 257}, '"sub"'), ({"sub": "ann\0e"}, "claims"),
            ({"weir": None}, '"weir"'), ({"read": "*"}, '"read" must be an array'),
            ({"write": [1]}, '"write" must hold strings'), ({"read": ["a" * 1025]}, "1024 bytes"),
            ({"read": ["a"] * 257}, "256 globs"), ({"padding": "x" * 8192}, "8192 bytes"),
            ({"headers": {"crit": ["b64"]}}, '"crit"')]:
        assert cause in refusal(server, token(**bad)), bad


def test_the_audience_must_be_named(start_server):
    server = start_server("--jwt-secret", SECRET, "--jwt-audience", "weir", http=True)
    for good in ("weir", ["billing", "weir"]):
        assert refusal(server, token(aud=good)) is None
    for bad in (None, "billing", "weir2", [], ["billing"], 1):
        assert '"aud"' in refusal(server, token(aud=bad))


def test_unsigned_and_wrongly_signed_tokens_are_refused_and_nothing_is_logged(server):
    header, payload, signature = token().split(".")
    assert refusal(server, forge({"alg": "HS256"}, SECRET.encode())) is None
    for text in (token(key=None, algorithm="none"), f"{header}.{payload}.",
                 f"{header}.{payload}.{signature[:-3]}", f"{header}.{payload}.{signature}AAAA",
                 f"{header}.{token(sub='root').split('.')[1]}.{signature}",
                 token(key=SECRET + "!"), token(key=SECRET + "!", exp=0), token(algorithm="HS512"),
                 token(key=RSA, algorithm="RS256"), forge({"alg": "HS256"}, b""),
                 forge({"alg": "none"}, SECRET.encode()), forge({"alg": "hs256"}, SECRET.encode())):
        assert refusal(server, text) == UNSIGNED, text
    for text in ("", ".", "..", "a.b.c", f"{header}.{payload}", token() + "\0", {"b64": "/y7/Lv8="},
                 forge({}, SECRET.encode()), forge([], SECRET.encode())):
        assert refusal(server, text) == "the token is not a JWT", text
    assert server.stderr == ""
    assert SECRET not in server.stdout and payload not in server.stdout


@pytest.mark.parametrize("key, algorithm", [(RSA, "RS256"), (P256, "ES256")])
def test_a_damaged_token_is_refused(with_keys, rng, key, algorithm):
    server = with_keys(pem(key)).start()
    client = server.connect()
    good = token(key=key, algorithm=algorithm)
    for _ in range(300):
        at = rng.randrange(len(good) - 1)  # the last letter has bits to spare
        bad = good[:at] + rng.choice(["", *".=éA_"]) + good[at + rng.choice([1, 40]):]
        if bad != good:
            assert client.error("WEIR.AUTH", bad).startswith("WRONGPASS the token")
    assert client.call("WEIR.AUTH", good) == "OK"
    assert server.stderr == ""


def test_a_public_key_pins_its_algorithm(with_keys):
    server = with_keys(pem(RSA)).start()
    assert refusal(server, token(key=RSA, algorithm="RS256", headers={"kid": "any"})) is None
    for text in (forge({"alg": "HS256"}, pem(RSA)), forge({"alg": "RS256"}, pem(RSA)),
                 token(key=None, algorithm="none"), token(key=RSA, algorithm="RS512"),
                 token(key=RSA, algorithm="PS256"), token(key=P256, algorithm="ES256"),
                 token(key=OTHER_RSA, algorithm="RS256", headers={"jwk": jwk(OTHER_RSA)})):
        assert refusal(server, text) == UNSIGNED, text


def test_a_pem_file_may_hold_several_keys_and_come_from_windows(with_keys):
    server = with_keys(b"\xef\xbb\xbf" + (pem(P256) + b"\n" + pem(RSA)).replace(b"\n", b"\r\n"))
    server.start()
    assert refusal(server, token(key=P256, algorithm="ES256")) is None
    assert refusal(server, token(key=RSA, algorithm="RS256")) is None
    header, payload, _ = token(key=P256, algorithm="ES256").split(".")
    assert refusal(server, f"{header}.{payload}.{base64url_encode(bytes(64)).decode()}") == UNSIGNED


def test_a_key_set_is_chosen_from_by_id(with_keys):
    point = P256.public_key().public_numbers()
    x, y = (base64url_encode(value.to_bytes(32, "big")).decode() for value in (point.x, point.y))
    keys = [jwk(RSA, kid="old"), jwk(OTHER_RSA, kid="new", alg="RS256", use="sig"),
            {"kty": "EC", "crv": "P-256", "x": x, "y": y, "kid": "curve"},
            jwk(RSA, kid="wrap", use="enc"),
            {"kty": "oct", "alg": "HS256", "k": base64url_encode(SECRET.encode()).decode()}]
    server = with_keys(b"\xef\xbb\xbf" + json.dumps({"keys": keys}).encode()).start()
    for key, kid, expected in [(RSA, "old", None), (OTHER_RSA, "new", None), (OTHER_RSA, "", None),
                               (RSA, "new", UNSIGNED), (RSA, "wrap", UNSIGNED)]:
        headers = {"kid": kid} if kid else None
        assert refusal(server, token(key=key, algorithm="RS256", headers=headers)) == expected
    assert refusal(server, token(key=P256, algorithm="ES256", headers={"kid": "curve"})) is None
    assert refusal(server, token()) == UNSIGNED


def test_unusable_keys_stop_start_up(new_server, with_keys):
    error = new_server("--jwt-secret", "sesame" * 5).start_fails()
    assert "32 to 1024 bytes" in error and "sesame" not in error
    assert "not both" in new_server("--jwt-secret", SECRET, "--jwt-key-file", "k").start_fails()
    assert "No such file" in new_server("--jwt-key-file", "absent").start_fails()
    private = RSA.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
                                serialization.NoEncryption())
    for content, cause in [
            (b"", "not valid JSON"), (b'{"keys":[]}', "no public key"), (private, "private key"),
            (jwt.algorithms.RSAAlgorithm.to_jwk(RSA).encode(), "private key"),
            (b'{"kty":"RSA"}', "malformed"), (b'{"kty":"EC","crv":"P-256","x":"AA"}', "malformed"),
            (pem(rsa.generate_private_key(65537, 1024)), "1024 bits"),
            (pem(ed25519.Ed25519PrivateKey.generate()), "no public key"),
            (pem(ec.generate_private_key(ec.SECP384R1())), "no public key")]:
        assert cause in with_keys(content).start_fails()


def test_requests_sent_behind_a_token_wait_for_it_even_as_others_leave(with_keys):
    server = with_keys(pem(P256)).start()
    batch = request("auth", id=1, token=token(key=P256, algorithm="ES256"))
    batch += request("sub", id=2, channel="news")
    browsers = [WebSocket(server) for _ in range(100)]
    for browser in browsers:
        browser.send_raw(batch)
    for browser in browsers[::2]:
        browser.wire.close()
    for browser in browsers[1::2]:
        assert [browser.read(), browser.read()] == [{"id": 1, "ok": "OK"}, {"id": 2, "ok": 1}]


def test_without_a_key_no_token_is_taken(start_server):
    server = start_server("--requirepass", SECRET, http=True)
    assert "takes no tokens" in refusal(server, token())


def test_without_a_password_no_password_is_taken(server):
    browser = WebSocket(server)
    for password in ("", SECRET):
        assert code(browser.reply("auth", password=password)) == "WRONGPASS"
    assert code(browser.reply("pub", channel="news", data="x")) == "NOAUTH"


def test_a_token_does_not_open_the_resp_port(start_server):
    server = start_server("--jwt-secret", SECRET, "--requirepass", "sesame", http=True)
    client = server.connect()
    assert client.error("WEIR.AUTH", token()).startswith("NOAUTH")
    assert client.error("GET", "key").startswith("NOAUTH")
    client.call("AUTH", "sesame")
    client.call("WEIR.AUTH", token())
    assert client.error("SET", "key", 1).startswith("NOPERM")
    client.call("RESET")
    assert client.error("GET", "key").startswith("NOAUTH")
    assert code(holder(server).reply("auth", password="sesame")) == "NOPERM"
    assert WebSocket(server).call("auth", password="sesame") == "OK"


def mint(*arguments):
    return subprocess.run([WEIR, "token", *arguments], capture_output=True, text=True, timeout=30)


def test_weir_token_takes_its_secret_from_a_flag_a_file_or_the_configuration(server, tmp_path):
    (tmp_path / "secret").write_bytes(b"\xef\xbb\xbf" + SECRET.encode() + b"\r\n")
    (tmp_path / "weir.conf").write_text(f'jwt-secret "{SECRET}"\n')
    for source in (["--secret", SECRET], ["--secret-file", tmp_path / "secret"],
                   [tmp_path / "weir.conf"]):
        text = mint(*source, "--subject", 'é"', "--lifetime", "500", "--read", "news", "--read",
                    "room.*", "--write", "room.7").stdout.strip()
        assert jwt.decode(text, SECRET, ["HS256"]) == {
            "sub": 'é"', "exp": pytest.approx(time.time() + 500, abs=60),
            "weir": {"read": ["news", "room.*"], "write": ["room.7"]}}
        assert refusal(server, text) is None
    (tmp_path / "weir.conf").write_text(f'jwt-secret "{SECRET}"\njwt-audience weir\n')
    text = mint(tmp_path / "weir.conf", "--read", "*").stdout.strip()
    assert jwt.decode(text, SECRET, ["HS256"], audience="weir")["aud"] == "weir"


@pytest.mark.parametrize("arguments, cause", [
    (["--read", "*"], "no secret"),
    (["--secret", "short", "--read", "*"], "32 to 1024 bytes"),
    (["--secret-file", "absent", "--read", "*"], "No such file"),
    (["--secret", SECRET], "would allow nothing"),
    (["--secret", SECRET, "--read", "*", "--lifetime", "1h"], "--lifetime"),
    (["--secret", SECRET, "--read", b"\xff"], "UTF-8"),
    (["--secret", SECRET, "--read", "a" * 1025], "1024 bytes"),
    ([f"--sekret={SECRET}"], "Usage"),
])
def test_weir_token_says_what_is_wrong(arguments, cause):
    result = mint(*arguments)
    assert result.returncode > 0 and result.stdout == ""
    assert cause in result.stderr and SECRET not in result.stderr


@pytest.mark.parametrize("when", [{}, {"delay": 0}], ids=["now", "delayed"])
def test_a_token_that_may_only_write_cannot_trim(server, client, when):
    browser = WebSocket(server)
    browser.reply("auth", token=token(read=["chat"], write=["chat", "orders"]))
    entry = {"fields": ["item", "tea"], **when}
    client.call("XADD", "orders", "*", "item", "cake")
    assert code(browser.reply("add", stream="orders", maxlen=0, **entry)) == "NOPERM"
    assert client.call("XLEN", "orders") == 1
    assert code(browser.reply("add", stream="orders", **entry)) is None
    assert code(browser.reply("add", stream="chat", maxlen=9, **entry)) is None
