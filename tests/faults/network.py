"""Proxies on loopback that delay or hold back what one host sends to another, in that direction
alone. As on a real network, the sender notices nothing, and what was held can arrive much later."""
import asyncio
import contextlib
import math
import threading
import time


class Network(contextlib.AbstractContextManager):
    """Hosts are any objects. A caller is known by the address that its connections come from.

    `wiretap(caller, host)`, if set, makes what hears and may hold each connection: see wiretap.py.
    """

    def __init__(self):
        self.wiretap = None
        self._callers = {}
        self._rules = []
        self._flows = {}
        self._listeners = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def __exit__(self, *_):
        self._run(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def add_caller(self, host, source_address):
        self._callers[source_address] = host

    def expose(self, host, port):
        """Returns the port at which callers reach that one."""
        listener = self._run(asyncio.start_server(
            lambda *streams: self._relay(host, port, *streams), "127.0.0.1", 0))
        self._listeners.append(listener)
        return listener.sockets[0].getsockname()[1]

    @contextlib.contextmanager
    def slowed(self, senders, receivers, seconds=math.inf):
        rule = senders, receivers, seconds
        self._rules = [*self._rules, rule]
        try:
            yield
        finally:
            self._rules = [each for each in self._rules if each is not rule]

    @contextlib.contextmanager
    def split(self, some, others):
        with self.slowed(some, others), self.slowed(others, some):
            yield

    def reset(self, some, others):
        """Breaks the connections between those hosts. What was held is lost."""
        async def cancel():
            for flow, (one, other) in self._flows.items():
                if (one in some and other in others) or (one in others and other in some):
                    flow.cancel()
        self._run(cancel())

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _close(self):
        for listener in self._listeners:
            listener.close()
        for flow in self._flows:
            flow.cancel()
        while len(asyncio.all_tasks()) > 1:
            await asyncio.sleep(0.01)

    def _delay(self, sender, receiver):
        return max((seconds for senders, receivers, seconds in self._rules
                    if sender in senders and receiver in receivers), default=0)

    async def _relay(self, host, port, from_caller, to_caller):
        with contextlib.closing(to_caller), contextlib.suppress(OSError):
            caller = self._callers.get((to_caller.get_extra_info("peername") or [None])[0])
            from_host, to_host = await asyncio.open_connection("127.0.0.1", port)
            line = self.wiretap and self.wiretap(caller, host)
            flows = [asyncio.create_task(self._carry(caller, host, from_caller, to_host, line)),
                     asyncio.create_task(self._carry(host, caller, from_host, to_caller, line))]
            self._flows.update(dict.fromkeys(flows, (caller, host)))
            await asyncio.wait(flows)
            for flow in flows:
                del self._flows[flow]
            to_host.close()

    async def _carry(self, sender, receiver, reader, writer, line):
        """The end of the stream is delayed like its bytes."""
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while True:
                try:
                    data = await reader.read(1 << 20)
                except OSError:
                    data = b""
                sent = time.monotonic()
                if line and data:
                    line.hear(sender, data)
                while (time.monotonic() < sent + self._delay(sender, receiver)
                       or line and line.holds(sender)):
                    await asyncio.sleep(0.02)
                if not data:
                    return
                writer.write(data)
                await writer.drain()
