"""RESP framing, as seen on the wire."""


def test_ping_is_answered_after_a_half_close(client):
    client.send_raw(b"ping\n")
    client.half_close()
    assert client.read_until_closed() == b"+PONG\r\n"
