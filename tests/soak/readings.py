"""What a server uses, and whether that stays flat."""
import contextlib
import os
import statistics

KIB = 1 << 10
# By how much the lowest reading of the last quarter may pass the median of the second. Buffers and
# checkpoints make readings rise and fall, but only a leak lifts the floor.
ALLOWANCES = {
    "allocated KiB": 512, "backlog KiB": 2 * KIB, "resident KiB": 4 * KIB, "Lua KiB": 256,
    "disk KiB": 16 * KIB,
    "files": 2, "descriptors": 0, "threads": 0, "clients": 0, "keys": 0, "subscriptions": 0,
}


def file_sizes(folder):
    sizes = []
    for path in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):
            sizes.append(path.stat().st_blocks * 512)
    return sizes


class Chart:
    def __init__(self, server):
        self.server, self.client = server, server.connect()
        self.readings = []

    def read(self):
        """Takes a reading, and returns it as text."""
        info, sizes = self.client.info(), file_sizes(self.server.dir)
        backlog_bytes = int(info["backlog_memory"])
        reading = {
            "allocated KiB": (int(info["used_memory"]) - backlog_bytes) // KIB,
            "backlog KiB": backlog_bytes // KIB,
            "resident KiB": self.server.memory_bytes() // KIB,
            "Lua KiB": int(info["used_memory_lua"]) // KIB,
            "disk KiB": sum(sizes) // KIB,
            "files": len(sizes),
            "descriptors": self.server.descriptor_count(),
            "threads": len(os.listdir(f"/proc/{self.server.process.pid}/task")),
            "clients": int(info["connected_clients"]),
            "keys": self.client.call("DBSIZE"),
            "subscriptions": sum(int(info[name]) for name in (
                "pubsub_channels", "pubsub_patterns", "pubsubshard_channels")),
        }
        if self.server.is_sanitized():
            del reading["resident KiB"]  # mostly the sanitizer's own
        self.readings.append(reading)
        figures = ", ".join(f"{value} {name}" for name, value in reading.items())
        return f"{self.server.folder.name}: {figures}"

    def judge(self):
        """Prints early and late figures, and returns whether all are flat."""
        quarter = len(self.readings) // 4
        print(f"\n{self.server.folder.name:14}{'early':>10}{'late':>10}{'lowest':>10}")
        is_flat = True
        for name in self.readings[0]:
            values = [each[name] for each in self.readings]
            early, late = statistics.median_high(values[quarter:2 * quarter]), values[-quarter:]
            has_grown = min(late) > early + ALLOWANCES[name]
            print(f"{name:14}{early:10}{statistics.median_high(late):10}{min(late):10}"
                  + ("  has grown" if has_grown else ""))
            is_flat &= not has_grown
        return is_flat
