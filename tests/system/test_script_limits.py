"""A script that wants too much memory or depth fails, and the server carries on."""
import pytest

from support.server import MIB

LIMIT_BYTES = 8 * MIB
NO_MEMORY = "ERR Script needs more memory than 'script-memory-limit' allows"
FILL = "local t = {} for i = 1, 1e9 do t[i] = {i} end"
# Small in memory, but 8^15 strings when written out.
SHARED = "local t = 'text' for i = 1, 15 do t = {t, t, t, t, t, t, t, t} end "


@pytest.fixture
def server(start_server):
    return start_server("--script-memory-limit", LIMIT_BYTES, "--appendfsync", "no")


def fails_cleanly(server, script, *arguments):
    client = server.connect()
    error = client.error("EVAL", script, 0, *arguments)
    assert client.call("EVAL", "return collectgarbage('count')", 0) < LIMIT_BYTES / 1024
    server.assert_memory_below(12 * LIMIT_BYTES)
    return error


@pytest.mark.parametrize("script", [
    FILL,
    f"while true do pcall(function() {FILL} end) end",
    f"while true do coroutine.resume(coroutine.create(function() {FILL} end)) end",
    "local s = 'x' while true do s = s .. s end",
    "pcall(string.rep, 'x', 1e9) return 'carried on'",
    "return (string.rep('x', 1e5):gsub('.', string.rep('y', 1e5)))",
    SHARED + "return t",
    SHARED + "return cjson.encode(t)",
    SHARED + "return cjson.new().encode(t)",
    SHARED + "return cmsgpack.pack(t)",
    "cjson.encode_sparse_array(false, 0) return cjson.encode({[2e9] = 1})",
    "return cjson.decode('[' .. string.rep('[],', 1e6) .. '1]')",
    "local s = string.rep('x', 2e6) return struct.pack('sssss', s, s, s, s, s)",
])
def test_too_much_memory_ends_the_script(server, script):
    assert fails_cleanly(server, script).startswith(NO_MEMORY)


def test_arguments_count_toward_the_limit(server):
    assert fails_cleanly(server, "return 1", b"x" * LIMIT_BYTES).startswith(NO_MEMORY)


def test_garbage_does_not_count(client):
    assert client.call("EVAL", """
        local kept = {}
        for i = 1, 600 do kept[i] = string.rep('k', 1e4) .. i end
        for i = 1, 5000 do local dropped = string.rep('d', 1e4) .. i end
        return #kept""", 0) == 600


def test_instances_of_cjson_do_not_each_keep_a_buffer(server, client):
    assert client.call("EVAL", """
        local text, instances = string.rep('x', 1e6), {}
        for i = 1, 150 do instances[i] = cjson.new() instances[i].encode(text) end
        return instances[1].encode({instances[1].encode_keep_buffer()})""", 0) == b"[true]"
    server.assert_memory_below(12 * LIMIT_BYTES)


def test_memory_goes_back_to_the_system_and_scripts_stay_known(server, client):
    client.call("CONFIG", "SET", "script-memory-limit", "1gb")
    script = "local t = {} for i = 1, ARGV[1] do t[i] = {i} end return #t"
    loaded = client.call("SCRIPT", "LOAD", "#!lua\n" + script)
    assert client.call("EVAL", script, 0, 2_000_000) == 2_000_000
    server.assert_memory_below(50 * MIB, "VmRSS")
    assert client.call("EVALSHA", loaded, 0, 3) == client.call("EVAL", script, 0, 3) == 3


def test_a_command_whose_reply_does_not_fit_still_completes(server, client):
    client.pipeline([["RPUSH", "jobs", b"x" * MIB]] * 11)
    script = "redis.pcall('LPOP', 'jobs', 10) redis.call('DEL', 'jobs')"
    assert fails_cleanly(server, script).startswith(NO_MEMORY)
    assert client.call("LLEN", "jobs") == 1
    assert server.crash_and_restart().connect().call("LLEN", "jobs") == 1


def test_large_scripts_of_eval_make_way_and_loaded_ones_are_refused(client):
    scripts = [f"return #'{number:0>200000}'" for number in range(100)]
    assert client.pipeline(["EVAL", script, 0] for script in scripts) == [200000] * 100
    for script in scripts[:10]:
        client.call("SCRIPT", "LOAD", script)
    assert "script-memory-limit" in client.error("SCRIPT", "LOAD", scripts[10])
    assert client.call("EVAL", scripts[10], 0) == 200000


@pytest.mark.parametrize("script, error", [
    ("local t = {} t[1] = t return t", "reached lua stack limit"),
    ("local t = {} t.map = {a = t} return t", "reached lua stack limit"),
    ("local t = {} for i = 1, 5000 do t = {t} end return t", "reached lua stack limit"),
    ("local t = {} t.a = t return cjson.encode(t)", "excessive nesting"),
    ("return cjson.decode(string.rep('[', 5000))", "too many nested"),
    ("return cmsgpack.unpack(string.rep('\\145', 5000))", "nested more than 32 deep"),
    ("return cmsgpack.unpack('\\220\\255\\255')", "Missing bytes"),
    ("local function f() return 1 + f() end f()", "stack overflow"),
    ("local function f() assert(pcall(f)) end f()", "stack overflow"),
    ("local function f() string.gsub('a', 'a', f) end f()", "stack overflow"),
    ("local function f() table.sort({1, 2}, f) end f()", "stack overflow"),
    ("return tostring(setmetatable({}, {__tostring = tostring}))", "stack overflow"),
    ("return string.find(string.rep('a', 1e5), string.rep('a?', 1e5))", "too complex"),
    ("return " + "{" * 5000, "too many syntax levels"),
], ids=lambda value: value[:40])
def test_too_much_depth_is_an_error(server, script, error):
    assert error in fails_cleanly(server, script)


@pytest.mark.parametrize("script", [
    "local function f() coroutine.resume(coroutine.create(f)) end f()",
    # These two go deep while running few instructions, or none.
    "local f = type for i = 1, 1e5 do f = coroutine.wrap(f) end f(1)",
    """local calls = {} for i = 1, 7000 do calls[i] = pcall end
       local function f() coroutine.resume(coroutine.create(pcall), unpack(calls)) end
       calls[#calls] = f f()""",
], ids=["lua", "wrap", "pcall"])
def test_coroutines_cannot_overflow_the_stack_even_without_a_memory_limit(client, script):
    client.call("CONFIG", "SET", "script-memory-limit", 0)
    assert client.error("EVAL", script, 0).startswith("ERR C stack overflow")
    assert client.error("EVAL", "local f = coroutine.wrap(type) f(1) f(1)", 0).startswith(
        "ERR user_script:1: cannot resume dead coroutine")
