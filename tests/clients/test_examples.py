"""Each program in docs/examples prints what the comment at its end says."""
import os
import re
import subprocess
import sys

import pytest

from support.resp import TIMEOUT_SECONDS
from support.server import ROOT

FOLDER = ROOT / "docs/examples"
INTERPRETERS = {".py": sys.executable, ".js": "node", ".sh": "bash"}
# A page's script runs in tests/browser.
EXAMPLES = sorted(path.name for path in FOLDER.iterdir()
                  if path.suffix in INTERPRETERS and not path.with_suffix(".html").exists())


def promised_output(path):
    _code, comment = re.split(r"^(?:#|//) Output:\n", path.read_text(), flags=re.MULTILINE)
    return [line.partition(" ")[2] for line in comment.splitlines()]


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(url, client, name):
    path = FOLDER / name
    client.call("SET", "bystander", "untouched")
    for run in "first", "second":
        output = subprocess.run(
            [INTERPRETERS[path.suffix], path], env={**os.environ, "WEIR_URL": url}, check=True,
            stdout=subprocess.PIPE, text=True, timeout=TIMEOUT_SECONDS).stdout
        assert output.splitlines() == promised_output(path), f"on the {run} run"
    others = [key for key in client.call("KEYS", "*") if not key.startswith(b"example:")]
    assert others == [b"bystander"]


def test_the_index_lists_every_example():
    rows = re.findall(r"^\| \[(.+?)\]\(\1\)", (FOLDER / "README.md").read_text(), re.MULTILINE)
    assert sorted(rows) == EXAMPLES
