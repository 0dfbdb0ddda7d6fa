"""What /metrics says."""
from support.http import Http
from support.resp import text


def samples(exposition):
    """The value of each series, by its name and labels as written, without "weir_"."""
    pairs = [line.removeprefix("weir_").rsplit(" ", 1)
             for line in exposition.removesuffix("\n").split("\n") if not line.startswith("#")]
    values = {series: float(value) for series, value in pairs}
    assert len(values) == len(pairs), "a series is there twice"
    return values


def scrape(server, headers=None):
    response = Http(server).call("GET", "/metrics", headers)
    assert response.status == 200, response
    return samples(response.body.decode())


def ask(client):
    return samples(text(client.call("WEIR.METRICS")))
