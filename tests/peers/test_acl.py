"""ACL rules mean the same, and get the same replies, in weir and in Redis 8.8."""
import re

import pytest

from peers.test_differential import redis  # noqa: F401 (a fixture)
from support.calls import every_call
from support.resp import Error, fields

RULES = """on off nopass resetpass reset >one >two <one allkeys resetkeys ~* ~a* ~b %R~a* %W~a* %R~*
%W~c %rw~d %X~a %~a %RR~a allchannels resetchannels &* &a* &b allcommands nocommands +@all -@all
+@read -@read +@WRITE -@write +@list -@dangerous +@pubsub +@fast -@slow +@geo +@nope +get -GET +set
+client -client +client|id -client|id +client|nope +client|id|x +select|1 +select| -select|1 -select
+nope +geoadd -debug +eval +sort +publish +psubscribe clearselectors
skip-sanitize-payload""".split()
SELECTORS = ["(+get ~c)", "(+@all %R~* &c)", "()", "(+set +nope)", "(on)", "(+lpush", "~z)"]
PROBES = [words.split() for words in (
    "GET a", "GET c", "SET a 1", "SET a 1 GET", "SET c 1", "MGET a b c", "LPUSH a 1", "LPOP a",
    "LLEN a", "LMOVE a c LEFT LEFT", "COPY a c", "SELECT 1", "SELECT 2", "CLIENT ID", "CLIENT LIST",
    "PUBLISH a 1", "SUBSCRIBE a b c", "PSUBSCRIBE a*", "PSUBSCRIBE ab*", "SPUBLISH b 1",
    "EVAL x 1 a", "SORT a STORE c", "ZUNIONSTORE c 2 a b", "BITFIELD a GET u8 0", "AUTH x",
    "BITFIELD a SET u8 0 1", "XREAD STREAMS a b 0 0", "KEYS *", "GET", "NOPE", "CLIENT NOPE")]


@pytest.fixture
def pair(server, redis, protocol):  # noqa: F811
    return server.connect(protocol), redis.connect(protocol)


def agree(pair, *words):
    ours, theirs = (side.pipeline([words])[0] for side in pair)
    if isinstance(ours, Error) and "(redacted)" in ours.text:
        theirs = Error(re.sub("'.*?'", "'(redacted)'", theirs.text, count=1))
    assert ours == theirs, words
    return ours


def test_random_rules(pair, rng):
    for _ in range(1500):
        rules = rng.choices(RULES, k=rng.randint(1, 3))
        if rng.random() < 0.15:
            rules = rng.choices(SELECTORS)
        agree(pair, "ACL", "SETUSER", "ann", *rules)
        agree(pair, "ACL", "GETUSER", "ann")
        agree(pair, "ACL", "LIST")
        for probe in rng.sample(PROBES, 5):
            agree(pair, "ACL", "DRYRUN", "ann", *probe)
        if rng.random() < 0.02:
            agree(pair, "ACL", "DELUSER", "ann", "bob")


def shared_calls(pair):
    theirs = {name for name, *_ in every_call(pair[1])}
    return [(name, words) for name, _, words in every_call(pair[0]) if name in theirs]


@pytest.mark.parametrize("protocol", [2])
def test_every_command_is_in_the_same_categories(pair):
    shared = {name.encode() for name, _ in shared_calls(pair)}
    assert len(shared) > 250
    for category in agree(pair, "ACL", "CAT"):
        ours, theirs = (set(side.call("ACL", "CAT", category)) & shared for side in pair)
        assert ours ^ theirs <= {b"function|flush"}, category  # which changes nothing here


@pytest.mark.parametrize("protocol", [2])
def test_every_key_needs_the_same_rights(pair):
    calls = [words for _, words in shared_calls(pair)]
    renamed = [words[:at] + [2] + words[at + 1:] for words in calls for at in range(len(words))]
    found = pair[1].pipeline([("COMMAND", "GETKEYS", *words) for words in renamed])
    calls += [words for words, keys in zip(renamed, found)
              if isinstance(keys, list) and b"2" in keys]
    for rules in ("", "%R~1", "%W~1", "%R~1 %W~2", "%W~1 %R~2", "~1 %R~2", "~1 %W~2", "%R~1 ~2",
                  "%W~1 ~2", "&1"):
        agree(pair, "ACL", "SETUSER", "ann", "reset", "+@all", *rules.split())
        for words in calls:
            agree(pair, "ACL", "DRYRUN", "ann", *words)


def test_refusals_and_their_log(pair):
    script = '''ACL WHOAMI; ACL GETUSER nobody; ACL DELUSER default; ACL GENPASS 0; ACL GENPASS x
        ACL GENPASS 1 2; ACL CAT nope; ACL LOG x; ACL LOG -1; ACL SAVE; ACL LOAD; AUTH x
        ACL DRYRUN nobody GET a; ACL SETUSER ann on >secret ~a &a +@all -del; ACL USERS
        AUTH ann wrong; HELLO 2 AUTH ann wrong; AUTH ann secret; ACL WHOAMI; GET a; GET b; GET b
        DEL a; PUBLISH b x; SORT a BY w*; SORT a BY nosort; SORT a GET #
        EVAL return(redis.call('get','b')) 0; EVAL return(redis.pcall('del','a')) 0
        EVAL return(redis.pcall('publish','b','x')) 0; EVAL return(redis.acl_check_cmd('get','a')) 0
        EVAL return(redis.acl_check_cmd('get','b')) 0; MULTI; GET c; EXEC
        MULTI; ACL SETUSER ann -get resetchannels; GET a; SET a 1; PUBLISH a 1; EXEC
        ACL SETUSER ann resetkeys %R~*; SORT a BY w* GET #; ACL SETUSER ann -exec; MULTI; EXEC'''
    for command in re.split("[;\n]", script):
        agree(pair, *command.split())
    varying = {"age-seconds", "client-info", "timestamp-created", "timestamp-last-updated"}
    ours, theirs = ([{name: name in varying or value for name, value in fields(entry).items()}
                     for entry in side.call("ACL", "LOG", 100)] for side in pair)
    assert ours == theirs and len(ours) > 10
    agree(pair, "ACL", "LOG", "RESET")
    assert agree(pair, "ACL", "LOG") == []
    assert {len(side.call("ACL", "GENPASS", 5)) for side in pair} == {2}
