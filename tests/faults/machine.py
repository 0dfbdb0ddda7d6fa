"""A node with an address and a disk of its own, which can lose power. See machine.c."""
import os
import shutil
import struct
import subprocess
import uuid
from pathlib import Path

from support.server import Server

CHANGE = struct.Struct("=qqq")


def build_library(folder):
    library = folder / "machine.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-O1", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-o",
                    library, Path(__file__).with_name("machine.c")], check=True)
    return library


def read_changes(undo):
    """Each is the file's old size, an offset, and the bytes that were there."""
    data, at, changes = undo.read_bytes(), 0, []
    while at + CHANGE.size <= len(data):
        file_size, offset, size = CHANGE.unpack_from(data, at)
        end = at + CHANGE.size + size
        if end > len(data):
            break
        changes.append((file_size, offset, data[at + CHANGE.size:end]))
        at = end
    os.truncate(undo, at)  # a kill can tear the last, whose change was then never made
    return changes


class Machine(Server):
    def __init__(self, folder, *flags, library, source_address):
        self.name = folder.name
        self.disk = folder / "disk"
        sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
        super().__init__(folder, *flags, wrapper=[
            "env", f"LD_PRELOAD={library}", f"MACHINE_ADDRESS={source_address}",
            f"MACHINE_DATA={folder / 'data'}", f"MACHINE_DISK={self.disk}",
            f"ASAN_OPTIONS={sanitizer}"])
        self.disk.mkdir()
        self.starts = 0

    @property
    def log(self):
        """Of every start."""
        return "".join(path.read_text(errors="replace")
                       for path in sorted(self.folder.glob("stdout*")))

    def launch(self):
        if self.starts:
            for name in ("stdout", "stderr"):
                (self.folder / name).rename(self.folder / f"{name}-{self.starts:03}")
        self.starts += 1
        self.hang_disk(False)
        for undo in self.disk.glob("*.undo"):
            read_changes(undo)
        super().launch()

    def hang_disk(self, hangs):
        if hangs:
            (self.disk / "hung").touch()
        else:
            (self.disk / "hung").unlink(missing_ok=True)

    def lose_unsynced(self, count_kept=lambda count: 0):
        """For a node that has been killed. `count_kept` says how many of a file's unsynced changes
        had reached the disk. Returns how many were taken back."""
        count = 0
        for undo in sorted(self.disk.glob("*.undo")):
            changes = read_changes(undo)
            lost = changes[count_kept(len(changes)):]
            with open(undo.with_suffix(""), "r+b") as file:
                for file_size, offset, old in reversed(lost):
                    file.seek(offset)
                    file.write(old)
                    file.truncate(file_size)
            count += len(lost)
            undo.unlink()
        for path in self.dir.iterdir():
            if path.is_file():
                path.unlink()
        names = []
        for inode, name in map(str.split, (self.disk / "names").read_text().splitlines()):
            if name.startswith("unsynced-"):  # a power cut changes the boot id
                name = f"unsynced-{uuid.uuid4()}"
            os.link(self.disk / inode, self.dir / name)
            names.append(f"{inode} {name}\n")
        (self.disk / "names").write_text("".join(names))
        return count

    def wipe(self):
        shutil.rmtree(self.dir)
        shutil.rmtree(self.disk)
        self.disk.mkdir()
