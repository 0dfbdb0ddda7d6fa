"""Writes the first inputs of resp_fuzz and glob_fuzz to FOLDER/resp and FOLDER/glob."""
import sys
from pathlib import Path

from fuzz.seeds import save

ARRAY = b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$12\r\nhello\r\nworld\r\n"
REQUESTS = [
    ARRAY * 3,
    b"*0\r\n*-1\r\n\r\n" + ARRAY + b"*1\r\n$000004\r\nPING\r\n",
    b"*11\r\n" + b"$0\r\n\r\n" * 11 + b"*1\r\n$16385\r\n",
    b"SET \"a\\x41\\n\" 'b\\'c' \"\"\r\nPING\n",
    b"GET / HTTP/1.1\r\nHost: a\r\n",
]
PATTERNS = [
    b"room.*\nroom.?*.a*.b*.json\n*.json\n\nroom.12.a.b.json",
    b"[a-c]*[^x]\n*b?d*\n\\**\n[\\]a-]\nabcd",
    b"*" + b"ab" * 20 + b"*\n*" + b"a?" * 40 + b"*b*\n" + b"ab" * 140,
]

if __name__ == "__main__":
    corpus = Path(sys.argv[1])
    save(corpus / "resp", [bytes([options, 7]) + each
                           for each in REQUESTS for options in (0, 1, 2, 0xF8)])
    save(corpus / "glob", PATTERNS)
