"""A cache in front of something slow. Each entry removes itself when its time is up."""
import os
import time

import redis

URL = os.environ.get("WEIR_URL", "redis://127.0.0.1:6379")
weir = redis.Redis.from_url(URL, decode_responses=True)
LIFETIME_MS = 1000


def look_up_forecast(city: str) -> str:
    print(f"asking the weather service about {city}")
    return f"rain in {city}"


def forecast(city: str) -> str:
    key = f"example:forecast:{city}"
    text = weir.get(key)
    if text is None:
        text = look_up_forecast(city)
        weir.set(key, text, px=LIFETIME_MS)
    return text


weir.delete("example:forecast:Bergen")
print(forecast("Bergen"))
print(forecast("Bergen"))
time.sleep(LIFETIME_MS / 1000 + 0.01)
print(forecast("Bergen"))

# Output:
# asking the weather service about Bergen
# rain in Bergen
# rain in Bergen
# asking the weather service about Bergen
# rain in Bergen
