"""Runs the node:test files of this folder. They start and kill weir themselves."""
import json
import os
import subprocess
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent


@pytest.mark.parametrize("name", sorted(path.name for path in FOLDER.glob("*.test.js")))
def test_javascript(new_server, name):
    server = new_server(http=True)
    place = {"program": str(server.program[-1]), "folder": str(server.folder),
             "port": server.port, "httpPort": server.http_port}
    subprocess.run(["node", FOLDER / name], check=True, timeout=170,
                   env={**os.environ, "WEIR_PLACE": json.dumps(place)})
