"""Tokens made by PyJWT, and connections that hold them."""
import time

import jwt

from support.websocket import WebSocket

SECRET = "a secret of no fewer than thirty-two bytes"
EXPIRY_LEEWAY_SECONDS = 1


def claims(read=("*",), write=(), seconds=600, **more):
    """The server honours them for `seconds`. A claim given as None is left out."""
    every = {"sub": "ann", "exp": time.time() + seconds - EXPIRY_LEEWAY_SECONDS,
             "weir": {"read": read, "write": write}, **more}
    return {name: value for name, value in every.items() if value is not None}


def token(*grants, key=SECRET, algorithm="HS256", headers=None, **more):
    return jwt.encode(claims(*grants, **more), key, algorithm, headers)


def holder(server, *grants, **more):
    browser = WebSocket(server)
    assert browser.call("auth", token=token(*grants, **more)) == "OK"
    return browser


def code(reply):
    """The error code of a reply or an event, or None."""
    return reply.get("error", {}).get("code")
