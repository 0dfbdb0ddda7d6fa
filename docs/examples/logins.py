"""A login store. A session is a hash that expires half an hour after it was last used."""
import hashlib
import os
import secrets

import redis

URL = os.environ.get("WEIR_URL", "redis://127.0.0.1:6379")
weir = redis.Redis.from_url(URL, decode_responses=True)
IDLE_SECONDS = 30 * 60


def key_of(token: str) -> str:
    """Only a digest is stored, so a copy of the data logs nobody in."""
    return "example:session:" + hashlib.sha256(token.encode()).hexdigest()


def log_in(user: str, role: str) -> str:
    token = secrets.token_urlsafe()
    # A pipeline is a MULTI, so no crash can leave a session that never expires.
    with weir.pipeline() as transaction:
        transaction.hset(key_of(token), mapping={"user": user, "role": role})
        transaction.expire(key_of(token), IDLE_SECONDS)
        transaction.execute()
    return token


def describe(token: str) -> str:
    """Looks the session up, and starts its half hour again."""
    key = key_of(token)
    session, _ = weir.pipeline().hgetall(key).expire(key, IDLE_SECONDS).execute()
    return f"{session['user']}, {session['role']}" if session else "not logged in"


def log_out(token: str) -> None:
    weir.delete(key_of(token))


cookie = log_in("ann", "editor")
print(describe(cookie))
print("minutes left:", round(weir.ttl(key_of(cookie)) / 60))
log_out(cookie)
print(describe(cookie))

# Output:
# ann, editor
# minutes left: 30
# not logged in
