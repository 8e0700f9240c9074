"""The other tests trust the relay's counts and faults, so these check it without a mount."""

import time

import pytest

from rig import KB, MB, Background, wait_until
from rig import client as smb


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


def write_twice(client):
    new = smb.create("file", smb.WRITE_DATA, smb.OPEN_IF)
    return client.ask(new, smb.write(b"one"), smb.write(b"two", 3), smb.close())


def read_whole(name, size=KB):
    return smb.create(name), smb.read(size), smb.close()


@pytest.mark.parametrize(
    ("failing", "nth", "failed", "content", "still_open"),
    [
        ("part", 2, [1], b"\0\0\0two", False),
        ("rest", 2, [1, 2, 3], b"", True),
        ("rest", 3, [2, 3], b"one", True),
        ("rest", 4, [], b"onetwo", False),
    ],
)
def test_a_compound_stops(share, relay, make_client, failing, nth, failed, content, still_open):
    client = make_client(relay.port)
    relay.stop_compound(failing, nth=nth)
    replies = write_twice(client)
    assert [each.command for each in replies] == [smb.CREATE, smb.WRITE, smb.WRITE, smb.CLOSE]
    assert [each.status for each in replies] == [
        smb.INTERNAL_ERROR * (part in failed) for part in range(4)
    ]
    assert (share / "file").read_bytes() == content
    assert share.holds_open("file") == still_open
    assert relay.counts().strikes == bool(failed)
    relay.resume()
    assert not any(each.status for each in write_twice(client))


@pytest.mark.parametrize(
    ("when", "nth", "content"),
    [("before", 1, None), ("after", 1, b""), ("before", 3, b"one"), ("after", 4, b"onetwo")],
)
def test_a_connection_breaks_inside_a_compound(share, relay, make_client, when, nth, content):
    client = make_client(relay.port)
    relay.break_connection(when, nth=nth)
    with pytest.raises(ConnectionResetError):
        write_twice(client)
    assert [path.read_bytes() for path in share.path.iterdir()] == [content] * (content is not None)


def test_a_withheld_reply_lets_others_pass(share, relay, make_client):
    first, second = share.write("first", KB), share.write("second", KB)
    client = make_client(relay.port)
    handles = [client.open("first"), client.open("second")]
    relay.withhold("READ")
    client.send(smb.read(KB, handles[0]))
    for _ in range(3):
        assert client.ask(smb.read(KB, handles[1]))[0].body[16:] == second
    relay.resume()
    assert client.receive()[0].body[16:] == first


def test_the_id_of_a_file_can_be_left_out(share, relay, make_client):
    client = make_client(relay.port)
    assert b"QFid" in client.ask(smb.create("", qfid=True))[0].body
    relay.ignore_qfid()
    (reply,) = client.ask(smb.create("", qfid=True))
    assert reply.status == 0 and b"QFid" not in reply.body


def test_nothing_follows_a_full_reply_buffer(share, relay, make_client):
    for number in range(100):
        share.write(f"dir/{number:033}", b"")
    client = make_client(relay.port)
    relay.limit_reply_buffer(8 * KB)
    client.send(smb.create("dir"), smb.entries(size=8 * KB), smb.entries(), smb.close())
    assert [each.command for each in client.receive()] == [smb.CREATE, smb.QUERY_DIRECTORY]
    replies = client.ask(smb.create("dir"), smb.entries(size=4 * KB), smb.close())
    assert [each.command for each in replies] == [smb.CREATE, smb.QUERY_DIRECTORY, smb.CLOSE]


def test_corruption_follows_its_seed_and_spares_the_data(share, relay, make_client):
    data = share.write("file", KB)
    client = make_client(relay.port)
    request = smb.read(KB, client.open("file"))
    (right,) = client.ask(request)

    def damaged(seed):
        relay.corrupt_replies(1, seed)
        return [client.ask(request)[0] for _ in range(30)]

    replies = damaged(1)
    assert replies == damaged(1) != damaged(2)
    assert right not in replies
    assert {each.body[16:] for each in replies} == {data}


@pytest.mark.parametrize("editing", [False, True])
def test_hundreds_of_requests_share_a_connection_with_a_watch(share, relay, make_client, editing):
    data = share.write("file", 60 * KB)
    client = make_client(relay.port)
    client.send(smb.notify(client.open("")))
    (number,) = wait_until(lambda: relay.connections(watch=True))
    if editing:
        relay.ignore_qfid()
    relay.clear()
    relay.stall("READ", 1)
    for _ in range(400):
        client.send(*read_whole("file", len(data)))
    wait_until(lambda: relay.counts().messages == 400)
    assert relay.connections(stalled=True, watch=True) == [number]
    relay.resume()
    replies = []
    while len(replies) < 1200:
        replies += client.receive()
    assert [each.body[16:] for each in replies if each.command == smb.READ] == [data] * 400
    counts = relay.counts()
    assert (counts.peak_in_flight, counts.read_bytes) == (1200, 400 * len(data))
    relay.clear()
    client.ask(*read_whole("file"))
    assert relay.counts().peak_in_flight == 3


def test_listings_that_overlap_count_once_each(share, relay, make_client):
    client = make_client(relay.port)
    handles = [client.ask(smb.create(""), smb.entries())[0].handle]
    handles += [client.open(""), client.open("")]
    for handle in handles * 2:
        client.ask(smb.entries(handle))
        client.open("")
    assert relay.counts().listings == 3
