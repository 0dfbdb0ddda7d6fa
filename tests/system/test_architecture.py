"""Dependencies run one way, in the order of the table in docs/architecture.md."""
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LAYERS = ("store", "broker", "gateway", "cli")


def ranks():
    """Each folder's row in the table. A row may name several, which then use each other."""
    page = (ROOT / "docs/architecture.md").read_text()
    rows = re.search(r"^\| Folder \| Job \|\n(.*?)\n\n", page, re.MULTILINE | re.DOTALL)[1]
    return {Path(folder): rank for rank, row in enumerate(rows.splitlines())
            for folder in re.findall(r"`(.+?)`", row.split("|")[1])}


def sources():
    return [path.relative_to(ROOT) for layer in LAYERS for path in (ROOT / layer).rglob("*.[ch]")]


def test_the_table_lists_exactly_the_folders_that_hold_c():
    assert set(ranks()) == {source.parent for source in sources()}


def test_no_file_includes_one_from_a_later_folder():
    rank = ranks()
    backward = [f"{source} includes {header}" for source in sources()
                for header in re.findall(r'#include "(.+)"', (ROOT / source).read_text())
                if rank.get(Path(header).parent, float("inf")) > rank[source.parent]]
    assert backward == []
