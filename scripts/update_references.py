"""Writes the parts of docs/ that come from tables elsewhere: update_references.py WEIR."""
import subprocess
import sys
from pathlib import Path

import chart

DOCS = Path(__file__).resolve().parents[1] / "docs"
BEGIN = "<!-- `make docs` writes the tables from here -->\n\n"
END = "\n<!-- to here -->\n"


def reference(weir: str, part: str) -> str:
    return subprocess.check_output([weir, "reference", part], text=True)


def pages(weir: str) -> dict[Path, str]:
    """What each page should hold."""
    configuration = DOCS / "configuration.md"
    before, rest = configuration.read_text().split(BEGIN)
    _, after = rest.split(END)
    return {
        DOCS / "commands.md": reference(weir, "commands"),
        configuration: before + BEGIN + reference(weir, "settings") + END + after,
        DOCS / "performance.svg": chart.draw((DOCS / "performance.md").read_text()),
    }


if __name__ == "__main__":
    for path, text in pages(sys.argv[1]).items():
        path.write_text(text)
