"""The other tests trust the relay's counts and faults, so these check it with smbclient alone."""

import time

import pytest

from rig import MB, Background, wait_until


def fetch(share, relay, check=True):
    return share.client("get file /dev/null", check=check, port=relay.port)


def test_relay_counts_requests_and_bytes(share, relay):
    share.write("file", 3 * MB + 5)
    share.client(f"get file /dev/null; put {share / 'file'} copy; ls; ls", port=relay.port)
    counts = relay.counts()
    assert counts.read_bytes == counts.written_bytes == 3 * MB + 5
    assert (counts.listings, counts.logins, counts.total_connections) == (2, 1, 1)
    assert counts["CREATE"] == counts["CLOSE"] > 0
    assert (share / "copy").read_bytes() == (share / "file").read_bytes()
    wait_until(lambda: relay.counts().connections == 0)


def test_connections_share_the_bandwidth(share, relay):
    share.write("file", MB)
    relay.set_link((40, 1))
    start = time.monotonic()
    for reader in [Background(fetch, share, relay) for _ in range(3)]:
        reader.result()
    assert time.monotonic() - start > relay.link.wire_seconds(3 * MB)


def test_a_stalled_read_holds_its_handle_until_resumed(share, relay):
    share.write("file", 100)
    relay.stall("READ", 1)
    reader = Background(fetch, share, relay)
    relay.wait_for_stall()
    assert share.handles() == ["file"]
    fetch(share, relay)
    assert not reader.done()
    relay.resume()
    reader.result()


def test_relay_faults_reach_the_client(share, relay):
    share.write("file", MB)
    relay.refuse()
    assert "CONNECTION_REFUSED" in fetch(share, relay, check=False)
    relay.resume()
    relay.cut_after(MB // 2)
    assert "NT_STATUS_" in fetch(share, relay, check=False)
    assert relay.counts().cuts == 1

    relay.limit_sessions(1)
    relay.stall("READ")
    reader = Background(fetch, share, relay, False)
    relay.wait_for_stall()
    assert "REQUEST_NOT_ACCEPTED" in fetch(share, relay, check=False)
    relay.reset()
    assert "NT_STATUS_" in reader.result()


@pytest.mark.private_server("server smb encrypt = required")
def test_a_private_server_restarts_on_its_port(server, share, relay):
    share.write("file", 100)
    server.kill()
    assert "NT_STATUS_" in fetch(share, relay, check=False)
    server.start()
    fetch(share, relay)
    assert relay.counts().encrypted > 0
