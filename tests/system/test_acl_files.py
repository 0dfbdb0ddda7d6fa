"""Users in the configuration file and in an ACL file."""
import hashlib
import stat

import pytest

HASH = hashlib.sha256(b"hashed").hexdigest()
USERS = f"""# Workers
user ann on >secret #{HASH} ~jobs:* +@list -lpop (~cache:* +get)

USER bob ON >secret allkeys +@all -@geo -@json -debug -cluster|reset -client|tracking +json.get
"""


def assert_users_work(server):
    ann = server.connect()
    assert ann.call("AUTH", "ann", "hashed") == ann.call("AUTH", "ann", "secret") == "OK"
    assert ann.call("LPUSH", "jobs:1", "a") > 0 and ann.call("GET", "cache:1") is None
    assert ann.error("LPOP", "jobs:1").startswith("NOPERM")
    assert server.connect().call("AUTH", "bob", "secret") == "OK"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "users.acl"


@pytest.mark.parametrize("is_acl_file", [True, False])
def test_users_load_from_a_file_saved_on_windows(start_server, path, is_acl_file):
    path.write_bytes(b"\xef\xbb\xbf" + USERS.replace("\n", "\r\n").replace(" ", " \t").encode())
    assert_users_work(start_server("--aclfile", path) if is_acl_file else start_server(config=path))


@pytest.mark.parametrize("line, cause", [
    ("user eve -flushal", "'-flushal': Unknown command"), ("user ann", "'ann' is defined twice"),
    ("user eve (+get", "Unmatched parenthesis"), ("user eve on sesame", "Syntax error")])
def test_a_bad_line_is_named_and_changes_nothing(new_server, start_server, path, line, cause):
    path.write_text(USERS)
    admin = start_server("--aclfile", path).connect()
    before = admin.call("ACL", "LIST")
    path.write_text(USERS.replace("-lpop", "") + line)
    messages = [admin.error("ACL", "LOAD")]
    assert admin.call("ACL", "LIST") == before
    for server in (new_server("--aclfile", path), new_server(config=path)):
        server.start_fails()
        messages.append(server.stderr)
    for message in messages:
        assert f"{path}, line 5" in message and cause in message and "sesame" not in message


def test_loading_applies_to_open_connections(start_server, path):
    path.write_text(USERS)
    server = start_server("--aclfile", path, "--requirepass", "sesame")
    admin, ann, bob = server.connect(), server.connect(), server.connect()
    for client, *login in ((admin, "sesame"), (ann, "ann", "secret"), (bob, "bob", "secret")):
        client.call("AUTH", *login)
    path.write_text("user ann on >secret +ping\n")
    admin.call("ACL", "LOAD")
    assert ann.call("PING") == "PONG" and ann.error("LPUSH", "jobs:1", "a").startswith("NOPERM")
    assert bob.read_until_closed() == b""
    assert server.connect().error("PING").startswith("NOAUTH")


@pytest.mark.parametrize("save", ["ACL SAVE", "CONFIG REWRITE"])
@pytest.mark.parametrize("default", ["-keys", "resetpass", "resetpass >other"])
def test_saved_users_come_back_the_same(start_server, path, save, default):
    path.write_text(USERS)
    flags = ("--requirepass", "sesame")
    is_acl_file = save == "ACL SAVE"
    server = start_server(*flags, "--aclfile", path) if is_acl_file else start_server(
        *flags, config=path)
    admin = server.connect()
    admin.call("AUTH", "sesame")
    admin.call("ACL", "SETUSER", "o'hara", "%RW~*", '%R~"é\\', "(&a +select|1)", "()")
    admin.call("ACL", "SETUSER", "cat", "~a", "%R~*", "%W~*")
    admin.call("ACL", "SETUSER", "default", *default.split())
    before = admin.call("ACL", "LIST")
    admin.call(*save.split())
    assert ">secret" not in path.read_text()
    if is_acl_file:
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert "immutable" in admin.error("CONFIG", "SET", "aclfile", "elsewhere")
    else:
        assert hashlib.sha256(b"sesame").hexdigest() not in path.read_text()
    server.restart()
    assert_users_work(server)
    bob = server.connect()
    bob.call("AUTH", "bob", "secret")
    assert bob.call("ACL", "LIST") == before


def test_requirepass_guards_a_default_user_whose_line_has_no_password(start_server, path):
    path.write_text("user default on nopass ~* &* +@all\nrequirepass sesame\n")
    client = start_server(config=path).connect()
    assert client.error("PING").startswith("NOAUTH")
    assert client.call("AUTH", "sesame") == "OK"
