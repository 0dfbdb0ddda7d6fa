"""The checker, on histories that are small enough to judge by eye."""
import pytest

from faults.checker import (Operation, Outcome, check_ledger, check_queue, check_replicas,
                            check_tasks)

REFUSED, UNKNOWN = Outcome.REFUSED, Outcome.UNKNOWN


def add(value, began, ended, outcome=Outcome.DONE, client=None):
    return Operation(client or value, "add", "key", value, began, ended, outcome)


def read(value, began, ended, from_leader=True):
    return Operation("reader", "read", "key", value, began, ended, from_leader=from_leader)


def take(value, outcome=Outcome.DONE):
    return Operation("worker", "take", "key", value, 10, 11, outcome)


A, B = add("a", 0, 1), add("b", 2, 3)


def kinds(anomalies):
    return [each.kind for each in anomalies]


@pytest.mark.parametrize("history, final, expected", [
    ([A, B], "ab", []),
    ([A, B], "a", ["lost write"]),
    ([A, B], "abb", ["applied twice"]),
    ([A, B], "ba", ["out of order"]),
    ([A], "ax", ["made up"]),
    ([add("a", 0, 2), add("b", 1, 3)], "ba", []),
    ([add("a", 0, 1, client="one"), add("b", 0, 1, client="one")], "ba", ["out of order"]),
    ([add("a", 0, 1, UNKNOWN), B], "b", []),
    ([add("a", 0, 1, UNKNOWN), B], "ba", []),
    ([add("a", 0, 1, REFUSED)], "a", ["refused but applied"]),
    ([A, B, read("a", 2.5, 9), read("b", 4, 5)], "ab", []),
    ([A, B, read("a", 4, 5)], "ab", ["stale read"]),
    ([A, read(None, 4, 5)], "a", ["stale read"]),
    ([A, B, read("a", 4, 5, from_leader=False)], "ab", []),
    ([A, add("b", 2, 3, UNKNOWN), read("a", 4, 5)], "ab", []),
    ([A, add("b", 2, 3, UNKNOWN), read("b", 4, 5, False), read("a", 6, 7)], "ab", ["stale read"]),
    ([A, add("b", 2, 3, UNKNOWN), read("b", 4, 5, False)], "a", ["shown but lost"]),
])
def test_a_ledger(history, final, expected):
    assert kinds(check_ledger(history, list(final))) == expected


@pytest.mark.parametrize("history, final, expected", [
    ([A, B, take("a"), take(None), take(None)], "b", []),
    ([A, take("a"), take("a")], "", ["handed out twice"]),
    ([A, take("a")], "a", ["taken but still queued"]),
    ([A], "aa", ["applied twice"]),
    ([take("x")], "", ["made up"]),
    ([A, take(None, REFUSED)], "", ["lost write"]),
    ([A, take(None, UNKNOWN)], "", []),
    ([A, B, take(None, UNKNOWN)], "", ["lost write"]),
])
def test_a_queue(history, final, expected):
    assert kinds(check_queue(history, list(final))) == expected


@pytest.mark.parametrize("done, expected", [
    ("ba", []), ("a", ["lost write"]), ("aba", ["applied twice"])])
def test_a_task_list(done, expected):
    assert kinds(check_tasks([A, B], list(done))) == expected


def test_replicas():
    same = {"list": ("list", [1, 2]), "other": 1}
    assert not list(check_replicas({"one": same, "two": dict(same)}))
    found = check_replicas({"one": same, "two": same, "three": {"list": ("list", [1, 3]), "x": 1}})
    assert [each.detail for each in found] == ["list: one and three have 2 and 3",
                                               "other: one and three have 1 and None",
                                               "x: one and three have None and 1"]
