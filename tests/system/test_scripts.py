"""What scripts may do, and what becomes of their writes. tests/peers compares the conversions."""
import hashlib

from support.resp import Error, push
from support.wait import block

READ_ONLY = "Attempt to modify a readonly table"


def sha(script):
    return hashlib.sha1(script.encode()).hexdigest()


def run(client, script, *arguments):
    return client.call("EVAL", script, 0, *arguments)


def failure(client, script, *arguments):
    return client.error("EVAL", script, 0, *arguments)


def test_numbers_pass_through_a_call_exactly(client):
    numbers = [8589934592000001, 2 ** 53, -3, 0.1, 1e30]
    script = "for i, n in ipairs(ARGV) do ARGV[i] = redis.call('ECHO', n + 0) end return ARGV"
    assert run(client, script, *numbers) == [str(number).encode() for number in numbers]


def test_an_error_names_the_script_and_the_line(client):
    for script in ("local a\nredis.call('LPOP')\nreturn 1", "local a\nreturn redis.call('LPOP')"):
        assert failure(client, script) == (
            "ERR Wrong number of args calling Redis command from script "
            f"script: {sha(script)}, on @user_script:2.")


def test_no_line_is_named_when_a_tail_call_has_hidden_it(client):
    script = "if ARGV[1] then return 1 end\nreturn redis.call('nothing')"
    assert failure(client, script).endswith(f"script: {sha(script)}.")


def test_a_script_saved_on_windows_runs(client):
    script = "\ufeff#!lua flags=no-writes\r\nreturn redis.pcall('DEL', 'a')\r\n"
    assert failure(client, script) == "ERR Write commands are not allowed from read-only scripts."


def test_select_and_setresp_end_with_the_script_even_if_it_fails(client):
    failure(client, "redis.setresp(3) redis.call('SELECT', 1) redis.call('RPUSH', 'a', 1) error()")
    assert run(client, "return redis.call('LPOP', 'a') == false") == 1
    client.call("SELECT", 1)
    assert client.call("LLEN", "a") == 1


def test_waiters_and_subscribers_hear_of_a_script_when_it_has_ended(server, client, protocol):
    waiter = block(server, "BLPOP", "jobs", 0)
    listener = server.connect(protocol)
    listener.call("SUBSCRIBE", "news")
    assert run(client, """
        redis.call('LPUSH', 'jobs', 'first')
        redis.call('PUBLISH', 'news', 'ready')
        return redis.call('LPUSH', 'jobs', 'second')""") == 2
    assert waiter.read() == [b"jobs", b"second"]
    assert listener.read() == push(protocol, b"message", b"news", b"ready")


def test_a_script_that_is_cut_from_the_log_leaves_none_of_its_writes(server, client):
    client.call("RPUSH", "before", "a")
    run(client, "for i = 1, 3000 do redis.call('RPUSH', 'jobs', string.rep('x', 1000) .. i) end")
    server.kill()
    [log] = [path for path in server.dir.glob("*.wal") if b"x2999" in path.read_bytes()]
    log.write_bytes(log.read_bytes().partition(b"x2999")[0])
    client = server.start().connect()
    assert (client.call("LLEN", "before"), client.call("LLEN", "jobs")) == (1, 0)


def test_writes_before_an_error_are_kept(server, client):
    failure(client, "redis.call('RPUSH', 'jobs', 'a') error('stop')")
    assert server.crash_and_restart().connect().call("LLEN", "jobs") == 1


def test_out_of_memory_refuses_only_a_first_write_that_adds_data(client):
    client.call("RPUSH", "jobs", "a", "b")
    client.call("CONFIG", "SET", "maxmemory", 1)
    grow = "return redis.call('RPUSH', 'done', 'a')"
    assert failure(client, grow).startswith("OOM ")
    assert failure(client, "#!lua\nreturn 1").startswith("OOM ")
    assert run(client, "#!lua flags=no-writes\nreturn redis.call('LLEN', 'jobs')") == 2
    assert run(client, "redis.call('LPOP', 'jobs') " + grow) == 1
    assert run(client, "#!lua flags=allow-oom\n" + grow) == 2
    [reply] = client.pipeline([["MULTI"], ["EVAL", grow, 0], ["EXEC"]])[-1]
    assert isinstance(reply, Error) and reply.text.startswith("OOM ")


def test_only_the_latest_used_scripts_of_eval_stay_but_loaded_ones_all_do(client):
    scripts = [f"return {number}" for number in range(504)]
    client.call("SCRIPT", "LOAD", scripts[0])
    client.pipeline(["EVAL", script, 0] for script in scripts[:501])
    client.call("SCRIPT", "LOAD", scripts[1])
    assert client.call("EVALSHA", sha(scripts[2]).upper(), 0) == 2
    client.pipeline(["EVAL", script, 0] for script in scripts[501:])
    assert client.call("SCRIPT", "EXISTS", *map(sha, scripts[:6])) == [1, 1, 1, 0, 0, 1]
    client.call("SCRIPT", "FLUSH")
    assert client.error("EVALSHA", sha(scripts[0]), 0).startswith("NOSCRIPT ")


def test_the_globals_are_those_that_are_documented(client):
    names = run(client, "local r = {} for name in pairs(_G) do r[#r + 1] = name end return r")
    assert sorted(names) == b"""
        ARGV KEYS _G _VERSION assert bit cjson cmsgpack collectgarbage coroutine error gcinfo
        getmetatable ipairs loadstring math next os pairs pcall rawequal rawget rawset redis select
        server setmetatable string struct table tonumber tostring type unpack xpcall""".split()
    assert run(client, "local r = {} for name in pairs(os) do r[#r + 1] = name end return r") == [
        b"clock"]


def test_loaded_text_stays_in_the_sandbox_and_bytecode_is_refused(client):
    assert run(client, "return loadstring('return ARGV[1]')()", "a") == b"a"
    assert "nonexistent global variable 'io'" in failure(client, "loadstring('return io')()")
    assert run(client, "return loadstring(string.dump(function() end)) == nil") == 1
    bytecode = run(client, "return string.dump(function() end)")
    assert failure(client, bytecode).startswith("ERR Error compiling script")


def test_nothing_shared_can_be_changed(client):
    for script in ("a = 1", "KEYS = {}", "redis.call = nil", "string.rep = nil",
                   "rawset(_G, 'a', 1)", "rawset(cjson, 'encode', 1)", "table.insert(math, 1)",
                   "setmetatable(_G, nil)", "getmetatable(_G).__index = {}",
                   "getmetatable('').__index = {}", "rawset(getmetatable(''), 1, 1)",
                   "coroutine.wrap(function() a = 1 end)()"):
        assert READ_ONLY in failure(client, script), script
    run(client, "local _, copy = pairs(redis) copy.call = nil")
    assert run(client, "return rawget(_G, 'redis').call('PING')") == "PONG"


def test_settings_and_seeds_do_not_reach_the_next_script(client):
    assert run(client, "cjson.encode_number_precision(2) return cjson.encode(1.2345)") == b"1.2"
    assert run(client, "return cjson.encode(1.2345)") == b"1.2345"
    draws = set()
    for _ in range(2):
        run(client, "math.randomseed(1)")
        draws.add(run(client, "return tostring(math.random())"))
    assert len(draws) == 2


def test_a_logged_message_stays_on_one_line(server, client):
    run(client, "redis.log(redis.LOG_WARNING, 'one\\ntwo', 3) redis.log(redis.LOG_DEBUG, 'four')")
    [line] = [line for line in server.stdout.splitlines() if "Script says" in line]
    assert "one" in line and line.endswith("two 3")
