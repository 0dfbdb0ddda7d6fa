"""Follows moves of slots by what passes through the proxies, and stalls one in a chosen phase.

    offered     the taker has accepted, and the giver has not heard
    copying     the taker has committed some staged keys, and the giver has not ended the copy
    held        the giver holds the slots still, and has sent the end
    ready       the taker has promised, and the giver has not heard
    proposing   the giver's transaction is on its way to etcd
    decided     etcd has changed the owner, and neither leader has heard
    switched    etcd has changed the owner, and nothing is held back
    adopting    the taker has heard, and what it logs then does not reach its followers
    purging     the same, for the giver
"""
import base64
import contextlib
import math
import re
import struct
import threading
import time

from support.shard import CLUSTER_NAME

PHASES = ("offered", "copying", "held", "ready", "proposing", "decided", "switched", "adopting",
          "purging")
MAP_KEY = base64.b64encode(f"/weir/{CLUSTER_NAME}/slots".encode())
GREETING = re.compile(rb"WEIR.PEER\r\n\$\d+\r\n(move|log)\r\n")
HEADER = struct.Struct("<BQI")
RECORD, OFFER, ACCEPTANCE, RECEIPT, END, READY, RESUME = 8, 32, 34, 36, 37, 38, 39


class Frames:
    """Splits what one end of a peer link sends. See peer_link.h."""

    def __init__(self):
        self._input = bytearray()

    def feed(self, data):
        self._input += data
        if self._input.startswith(b"+OK\r\n"):
            del self._input[:5]
        while len(self._input) >= HEADER.size:
            kind, size, _ = HEADER.unpack_from(self._input)
            if len(self._input) < HEADER.size + size:
                return
            body = self._input[HEADER.size:HEADER.size + size]
            del self._input[:HEADER.size + size]
            yield kind, body


class Move:
    def __init__(self, link, offer):
        self.link, self.giver, self.taker = link, link.caller, link.host
        self.phase = None
        self.etcd_lines = set()  # a slow transaction is sent again on another
        self.informed = set()  # the nodes that etcd has sent the new map
        self._bits = int.from_bytes(offer[16:], "little")

    def has(self, slot):
        return self._bits >> slot & 1


class Line:
    """One connection through a proxy."""

    def __init__(self, wiretap, caller, host):
        self.wiretap, self.caller, self.host = wiretap, caller, host
        self.purpose = self.move = None
        self._frames = {caller: Frames(), host: Frames()}

    def hear(self, sender, data):
        if self.host is self.wiretap.etcd:
            return self.wiretap.hear_etcd(self, sender, data)
        if self.purpose is None:
            greeting = GREETING.search(data)
            self.purpose = greeting[1] if greeting else b""
            data = data[greeting.end():] if greeting else b""
        if self.purpose:
            for kind, body in self._frames[sender].feed(data):
                self.wiretap.hear_frame(self, kind, body)

    def holds(self, sender):
        ambush = self.wiretap.ambush
        return ambush is not None and ambush.holds(self, sender)


class Ambush:
    """Waits for any move to reach `phase`, and holds back what would take it further."""

    def __init__(self, phase, spared_records):
        self.phase = phase
        self.move = None
        self.sprung = threading.Event()
        self._spared_records = spared_records
        self._until = math.inf

    @property
    def is_on_target(self):
        is_past = PHASES.index(self.phase) >= PHASES.index("decided")
        return self.move.phase == ("decided" if is_past else self.phase)

    def release_in(self, seconds):
        self._until = time.monotonic() + seconds

    def note_phase(self, move):
        if self.sprung.is_set():
            return
        if self.phase == "decided" and move.phase == "proposing":
            self.move = move  # the watches could tell before the answer does
            self.release_in(1)  # in case etcd refuses
        elif move.phase == ("decided" if self.phase == "switched" else self.phase):
            self._spring(move)
        elif move is self.move:
            self.move = None

    def note_record(self, move, leader):
        side = {"adopting": move.taker, "purging": move.giver}.get(self.phase)
        if leader is side and not self.sprung.is_set():
            self._spared_records -= 1
            if self._spared_records < 0:
                self._spring(move)

    def holds(self, line, sender):
        move = self.move
        if not move or time.monotonic() > self._until:
            return False
        match self.phase:
            case "proposing":
                return line in move.etcd_lines and sender is move.giver
            case "decided":
                return sender is line.wiretap.etcd and line.caller in (move.giver, move.taker)
            case "switched":
                return False
            case "adopting" | "purging":
                side = move.taker if self.phase == "adopting" else move.giver
                return line.purpose == b"log" and sender is line.host is side
        return line is move.link and sender is move.taker

    def _spring(self, move):
        self.move, self._until = move, math.inf
        self.sprung.set()


class Wiretap:
    """`on_move(move)` is called, on the network's thread, when a taker has accepted."""

    def __init__(self, etcd, on_move):
        self.etcd = etcd
        self.ambush = None
        self._on_move = on_move
        self._proposals = {}  # by giver, the last that was sent since the ambush was laid

    def __call__(self, caller, host):
        return Line(self, caller, host)

    def forget_moves(self):
        self._proposals = {}

    @contextlib.contextmanager
    def lay(self, phase, spared_records):
        self.forget_moves()
        self.ambush = Ambush(phase, spared_records)
        try:
            yield self.ambush
        finally:
            self.ambush = None

    def hear_frame(self, line, kind, body):
        move, ambush = line.move, self.ambush
        if line.purpose == b"log":
            for move in self._proposals.values():
                if kind == RECORD and ambush and line.host in move.informed:
                    ambush.note_record(move, line.host)
        elif kind == OFFER:
            line.move = Move(line, body)
        elif kind == ACCEPTANCE:
            self._on_move(move)
            self._advance(move, "offered")
        elif kind == RECEIPT and any(body) and move.phase == "offered":
            self._advance(move, "copying")
        elif kind == END:
            self._advance(move, "held")
        elif kind == READY and move.phase == "held":
            move.etcd_lines.clear()
            self._proposals[move.giver] = move
            self._advance(move, "ready")
        elif kind == RESUME:
            self._advance(move, "resumed")

    def hear_etcd(self, line, sender, data):
        for move in self._proposals.values():
            if sender is move.giver and move.phase in ("ready", "proposing") and MAP_KEY in data:
                move.etcd_lines.add(line)
                self._advance(move, "proposing")
            elif sender is self.etcd and move.phase in ("proposing", "decided"):
                if line in move.etcd_lines and b'"succeeded":true' in data:
                    self._advance(move, "decided")
                if MAP_KEY in data:
                    move.informed.add(line.caller)

    def _advance(self, move, phase):
        move.phase = phase
        if ambush := self.ambush:
            ambush.note_phase(move)
