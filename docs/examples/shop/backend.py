"""Serves the page, signs its tokens, and takes its orders."""
import os
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import jwt
import redis

weir = redis.Redis.from_url(os.environ.get("WEIR_URL", "redis://127.0.0.1:6379"))
GATEWAY = os.environ.get("WEIR_GATEWAY", "http://localhost:8379")
SECRET = os.environ["WEIR_JWT_SECRET"]
# A real shop takes this from its session. It goes into a glob, so it must have none of *?[\
CUSTOMER = "ann"
NEWS = f"example:news:{CUSTOMER}"
PAGE = Path(__file__).with_name("page.html").read_text()


def sign_token() -> str:
    """The page may only read its customer's news. It asks again before this expires."""
    claims = {"sub": CUSTOMER, "exp": int(time.time()) + 300, "weir": {"read": [NEWS]}}
    return jwt.encode(claims, SECRET, algorithm="HS256")


def take_order(item: str) -> None:
    """Both entries are on disk when this returns. A crash before that leaves both or neither."""
    with weir.pipeline(transaction=True) as both:
        both.xadd("example:orders", {"news": NEWS, "item": item})
        both.xadd(NEWS, {"item": item, "status": "ordered"}, maxlen=100)
        both.execute()


class Shop(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path == "/token":
            self.answer("text/plain", sign_token())
        else:
            self.answer("text/html", PAGE.replace("{gateway}", GATEWAY).replace("{news}", NEWS))

    def do_POST(self) -> None:
        take_order(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.answer("text/plain", "ordered")

    def answer(self, kind: str, body: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.end_headers()
        self.wfile.write(body.encode())


server = ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("SHOP_PORT", "8000"))), Shop)
print(f"Open http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
