"""Lua: conversions in both directions, errors, and the libraries that weir supplies."""
import hashlib

KEYS = ["script:a", "script:b"]
DUMPS = {"string": lambda key: ["GET", key], "list": lambda key: ["LRANGE", key, 0, -1]}

NUMBERS = ["0", "1", "-1", "3.9", "-3.9", "0.1", "1.5", "127", "128", "-33", "65536", "2^32",
           "8589934592000001", "-2^53", "1e15", "1e-7"]
SCALARS = NUMBERS + ["nil", "true", "false", "''", "'a/b'", "'\\0\\255\\r\\n\"'", "ARGV[1]"]
TAGGED = ["{ok='FINE'}", "{ok='a\\r\\nb'}", "{err='MY own'}", "{err='bare'}", "{err=1}",
          "{double=1.5}", "{double=1/0}", "{big_number='12\\n3'}", "{set={a=1}}", "{map={}}",
          "{verbatim_string={format='md', string='x'}}", "{verbatim_string={}}", "{a=1}", "pairs",
          "redis.error_reply('x')", "redis.error_reply('-A b\\n')", "redis.status_reply(1)"]
MISTAKES = ["error('x')", "error('x', 0)", "error()", "error({})", "error({err='MY own'})", "a = 1",
            "local a = b", "local a = {} .. 1", "redis.call()", "redis.call('nothing')",
            "redis.call('GET')", "redis.call('GET', {})", "redis.call('MULTI')", "redis.sha1hex()",
            "redis.setresp(4)", "redis.log(9, 'a')", "redis.set_repl(9)",
            "cjson.decode('[1,')", "cjson.encode(0/0)", "cjson.encode({[99]=1})", "cmsgpack.pack()",
            "redis.acl_check_cmd('x')", "math.random(0)", "os.exit()", "struct.pack('z')",
            "table.insert({})", "x y"]
SHEBANGS = ["#!lua", "#!lua flags=", "#!lua flags=no-writes", "#!lua flags=allow-oom,no-cluster",
            "#!lua flags=x", "#!lua a=b", "#!js"]
PATTERN_PIECES = ["a", "b", "1", " ", ".", "%a", "%D", "%s", "%z", "%.", "[ab]", "[^a]", "[0-9%s]",
                  "[]-]", "*", "+", "-", "?", "(", ")", "()", "(.)", "(a*)", "(%w+)", "^", "$",
                  "%1", "%b()", "%f[%w]", "[", "%"]
FIELDS = {"b": "-2", "B": "200", "h": "-300", "H": "7", "i": "-5", "I3": "70000", "i7": "-9",
          "l": "-2^40", "L": "2^63", "T": "1", "f": "1.5", "d": "0.1", "s": "'ab'", "c2": "'xyz'",
          "Bc0": "2, 'ab'", "x": "", ">": "", "<": "", "!4": "", "!": "", " ": ""}


def run(session, script, *arguments, command="EVAL"):
    session.run(command, script, 1, session.key(KEYS), *arguments, garble=False)


def show(session, expressions, *arguments):
    """Every result, or the error, as text: a reply would round numbers and stop at a nil."""
    run(session, f"""
        local function texts(...)
            local all = {{}}
            for i = 1, select('#', ...) do all[i] = tostring((select(i, ...))) end
            return all
        end
        return {{pcall(function() return texts({expressions}) end)}}""", *arguments)


def value(session, leaves, depth=3):
    """No table has two named fields, whose order would be the interpreter's own."""
    if depth == 0 or session.chance(0.5):
        return session.pick(*leaves)
    items = session.some(lambda: value(session, leaves, depth - 1))
    return session.pick("{%s}" % ", ".join(items), "{map={k=%s}}" % items[0], "{}")


def protocol(session):
    return session.pick("", "redis.setresp(3) ")


def return_value(session):
    run(session, f"{protocol(session)}return {value(session, SCALARS + TAGGED)}", session.value())


def call(session):
    number = session.pick(*NUMBERS)
    words = session.pick(
        "'SET', KEYS[1], ARGV[1]", f"'SET', KEYS[1], {number}", "'GET', KEYS[1]", "'DEL', KEYS[1]",
        "'INCR', KEYS[1]", f"'RPUSH', KEYS[1], ARGV[1], {number}", "'LPOP', KEYS[1], 2",
        "'LRANGE', KEYS[1], 0, -1", "'BLPOP', KEYS[1], 0", "'MGET', KEYS[1], 'none', KEYS[1]",
        "'TYPE', KEYS[1]", "'SELECT', 1", "'PUBLISH', 'nobody', 1", f"'ECHO', {number}")
    body = session.pick("return redis.call(%s)", "return redis.pcall(%s)",
                        "return {pcall(redis.call, %s)}", "return type(redis.pcall(%s))")
    shebang = session.pick(*SHEBANGS) + "\n" if session.chance(0.2) else ""
    run(session, shebang + protocol(session) + body % words, session.value(),
        command=session.pick("EVAL", "EVAL", "EVAL_RO"))


def call_for_aggregates(session):
    add, read = session.pick(("'HSET', 'brief', 'a', 1", "'HGETALL', 'brief'"),
                             ("'SADD', 'brief', 'a'", "'SMEMBERS', 'brief'"),
                             ("'ZADD', 'brief', 1.5, 'a'", "'ZSCORE', 'brief', 'a'"),
                             ("'ZADD', 'brief', 'inf', 'a'", "'ZPOPMIN', 'brief', 1"))
    run(session, f"{protocol(session)}redis.call({add}) local reply = redis.call({read}) "
                 "redis.call('DEL', 'brief') return reply")


def fail(session):
    mistake = session.pick(*MISTAKES)
    run(session, session.pick(f"\n{mistake}", f"return {{pcall(function() {mistake} end)}}"))


def by_sha(session):
    script = f"return {{#KEYS, ARGV, {session.rng.randrange(9)}}}"
    sha = hashlib.sha1(script.encode()).hexdigest()
    session.run("SCRIPT", "FLUSH", garble=False)  # a restart has emptied only weir's
    session.run("SCRIPT", *session.pick(["LOAD", script], ["KILL"], ["FLUSH", "SYNC"]))
    session.run("SCRIPT", "EXISTS", sha, "a")
    session.run(session.pick("EVALSHA", "EVALSHA_RO"), session.pick(sha, sha.upper()),
                session.pick(0, 1, 2, 3), "a", "b")


def match_pattern(session):
    subject = "".join(session.some(lambda: session.pick(*"aab1 ()-\0"), 8))
    pattern = "".join(session.some(lambda: session.pick(*PATTERN_PIECES), 4))
    start = session.pick("nil", 1, 2, -2, 0, 20)
    replacement = session.pick("'<%0>'", "'%1%%'", "'%2'", "''", "{a='A', b=false}", "string.upper")
    show(session, session.pick(
        f"ARGV[1]:find(ARGV[2], {start})", f"ARGV[1]:find(ARGV[2], {start}, true)",
        f"ARGV[1]:match(ARGV[2], {start})", f"ARGV[1]:gsub(ARGV[2], {replacement}, {start})",
        "(function(next) next() return 1, next() end)(ARGV[1]:gmatch(ARGV[2]))"), subject, pattern)


def encode(session):
    item = value(session, SCALARS)
    run(session, session.pick(
        f"local text = cjson.encode({item}) return {{text, cjson.decode(text)}}",
        f"local data = cmsgpack.pack({item}, 1) return {{data, cmsgpack.unpack(data)}}",
        f"return {{cmsgpack.unpack(cmsgpack.pack({item}):sub(1, -2))}}",
        f"return {{cmsgpack.unpack_one(cmsgpack.pack(1, {item}, 2), {session.pick(0, 1)})}}",
        f"return {{cmsgpack.unpack_limit(cmsgpack.pack({item}, 1, 2), {session.pick(0, 2, 5)})}}",
    ), session.value())


def pack_struct(session):
    layout = session.some(lambda: session.pick(*FIELDS), 5)
    packed = f"struct.pack({', '.join(['ARGV[1]', *filter(None, map(FIELDS.get, layout))])})"
    show(session, session.pick(packed, f"struct.unpack(ARGV[1], {packed})", "struct.size(ARGV[1])",
                               f"struct.unpack(ARGV[1], {packed}:sub(1, -2))"), "".join(layout))


def compute(session):
    number, small = session.pick(*NUMBERS[:12]), session.rng.randint(-9, 9)
    show(session, session.pick(
        f"math.randomseed({small}), math.random(), math.random(9), math.random(-5, 5)",
        f"bit.tohex({number}, {small}), bit.band({number}, 255), math.mod({number}, 7)",
        f"(function(t) table.insert(t, {abs(small) % 4 + 1}, 0) return unpack(t) end)({{1, 2, 3}})",
        f"redis.sha1hex({number}), {number} .. '', string.format('%d %.2f', {small}, {number})"))


STEPS = {return_value: 4, call: 6, call_for_aggregates: 1, fail: 1, by_sha: 0.5, match_pattern: 8,
         encode: 3, pack_struct: 2, compute: 1}
