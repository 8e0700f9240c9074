"""The relay really has each habit, as a bare client and smbclient see it."""

import os
import struct
from typing import NamedTuple

import pytest
import statuses

from rig import FAT_STEP, USERNAME, run, wait_until
from rig import client as smb
from rig.relay import DEDUPLICATED, JUNCTION, SYMLINK, UNIX_EPOCH

IOCTL, QUERY_INFO, SET_INFO = 11, 16, 17
INTERNAL, ALL, ATTRIBUTE_TAG = 6, 18, 35
READ_ATTRIBUTES = 0x80
REPARSE_POINT = 0x400
MTIME_NS = 1_234_567_891_123_456_700


class Entry(NamedTuple):
    mtime_ns: int
    size: int
    attributes: int
    tag: int
    id: int


def number(data, offset, width=8):
    return int.from_bytes(data[offset : offset + width], "little")


def time_at(data, offset):
    return (number(data, offset) - UNIX_EPOCH) * 100


def listing(client, folder=""):
    data = client.ask(smb.create(folder), smb.entries(), smb.close())[1].body[8:]
    found = {}
    while data:
        name = data[104 : 104 + number(data, 60, 4)].decode("utf-16-le", "surrogatepass")
        attributes, tag = number(data, 56, 4), number(data, 64, 4)
        found[name] = Entry(time_at(data, 24), number(data, 40), attributes, tag, number(data, 96))
        data = data[number(data, 0, 4) or len(data) :]
    return {name: entry for name, entry in found.items() if name not in (".", "..")}


def open_the_point(name):
    command, body = smb.create(name, READ_ATTRIBUTES)
    return command, body[:40] + struct.pack("<I", 0x200000) + body[44:]


def query(kind):
    return QUERY_INFO, struct.pack("<HBBI16x16sx", 41, 1, kind, 4096, smb.PREVIOUS)


def set_info(kind, value):
    return SET_INFO, struct.pack("<HBBIH6x16s", 33, 1, kind, len(value), 96, smb.PREVIOUS) + value


def rename(client, source, target):
    name = target.encode("utf-16-le")
    request = set_info(10, struct.pack("<B15xI", 1, len(name)) + name)
    return client.ask(smb.create(source, smb.DELETE), request, smb.close())[1].status


def get_reparse_point():
    return IOCTL, struct.pack("<H2xI16s20xII5x", 57, 0x900A8, smb.PREVIOUS, 16384, 1)


def close_and_query():
    return smb.CLOSE, struct.pack("<HH4x16s", 24, 1, smb.PREVIOUS)


def substitute_name(data):
    start = (20 if number(data, 0, 4) == SYMLINK else 16) + number(data, 8, 2)
    assert len(data) == 8 + number(data, 4, 2)
    return data[start : start + number(data, 10, 2)].decode("utf-16-le")


def statuses_of(replies):
    return [reply.status for reply in replies]


@pytest.fixture
def client(relay, make_client):
    return make_client(relay.port)


@pytest.mark.parametrize("end", ["close", "disconnect"])
def test_a_listing_lags_while_a_writer_holds_the_file(share, relay, client, make_client, end):
    share.write("dir/log", b"old")
    relay.lag_listings()
    before = listing(client, "dir")["log"]
    writer = make_client(relay.port)
    handle = writer.open("dir/log", smb.WRITE_DATA)
    writer.ask(smb.write(b"more", 3, handle))
    during = listing(client, "dir")["log"]
    assert (during.size, during.mtime_ns) == (3, before.mtime_ns)
    assert number(client.ask(smb.create("dir/log"), smb.close())[0].body, 48) == 7
    if end == "close":
        writer.ask(smb.close(handle))
    else:
        writer.socket.close()
    wait_until(lambda: listing(client, "dir")["log"].size == 7)


def test_an_entry_is_frozen_until_told(share, relay, client):
    share.write("a log", b"old")
    before = listing(client)
    relay.freeze_entry("a log", (share / "a log").stat())
    share.write("a log", b"longer", age=0)
    assert listing(client) == before
    relay.show_plainly("a log")
    assert listing(client)["a log"].size == 6


def test_ids_change_everywhere_or_on_one_side(share, relay, client):
    def ids():
        opening = smb.create("file", READ_ATTRIBUTES, qfid=True)
        opened, internal, every, _ = client.ask(opening, query(INTERNAL), query(ALL), smb.close())
        context = opened.body[number(opened.body, 80, 4) - 64 :]
        qfid = number(context, number(context, 10, 2))
        (of_handle,) = {qfid, number(internal.body, 8), number(every.body, 72)}
        return listing(client)["file"].id, of_handle

    share.write("file", 1)
    first = ids()
    relay.change_ids()
    second = ids()
    assert first[0] == first[1] != second[0] == second[1]
    relay.change_ids(listings=False)
    third = ids()
    assert second[0] == third[0] != third[1]


@pytest.mark.parametrize("late", [False, True], ids=["at-once", "late"])
@pytest.mark.parametrize("step", [10_000_000, FAT_STEP])
def test_times_are_rounded_down(share, relay, client, step, late):
    share.write("file", 1)
    relay.round_times(step, late)
    rounded = MTIME_NS - MTIME_NS % step
    setting = set_info(4, struct.pack("<16xQ16x", MTIME_NS // 100 + UNIX_EPOCH))
    *_, closed = client.ask(smb.create("file", 0x180), setting, close_and_query())
    assert time_at(closed.body, 24) == (MTIME_NS if late else rounded)
    replies = client.ask(smb.create("file", READ_ATTRIBUTES), query(ALL), close_and_query())
    assert [time_at(reply.body, 24) for reply in replies] == [rounded] * 3
    assert listing(client)["file"].mtime_ns == rounded


def test_chosen_requests_fail_without_reaching_the_server(share, relay, client):
    relay.fail_with(statuses.FILE_NOT_AVAILABLE, "CREATE", count=2)
    making = (smb.create("new", smb.WRITE_DATA, smb.OPEN_IF), smb.write(b"data"), smb.close())
    for _ in range(2):
        assert statuses_of(client.ask(*making)) == [statuses.FILE_NOT_AVAILABLE] * 3
    assert os.listdir(share) == []
    assert statuses_of(client.ask(*making)) == [0] * 3


def test_chosen_logins_fail(share, relay):
    relay.fail_logins(statuses.TRUSTED_RELATIONSHIP_FAILURE, count=2)
    for _ in range(2):
        assert "TRUSTED_RELATIONSHIP_FAILURE" in share.client("ls", check=False, port=relay.port)
    share.client("ls", port=relay.port)


def test_accounts_are_recorded(share, relay):
    relay.record_accounts()
    run(*share.client_command(relay.port), "-W", "SOME PLACE", "-c", "ls")
    assert relay.accounts() == [("SOME PLACE", USERNAME)]


@pytest.mark.parametrize(("path", "unparsed"), [("dir/link", 0), ("DIR/link/below", 12)])
def test_an_open_stops_at_a_symlink(share, relay, client, path, unparsed):
    share.write("dir/link", b"")
    relay.make_reparse_point("dir/link", SYMLINK, "../target")
    replies = client.ask(smb.create(path), smb.close())
    assert statuses_of(replies) == [statuses.STOPPED_ON_SYMLINK] * 2
    error = replies[0].body[8 : 8 + number(replies[0].body, 4, 4)]
    assert struct.unpack_from("<I4sI2xH", error) == (len(error) - 4, b"SYML", SYMLINK, unparsed)
    assert (substitute_name(error[8:]), number(error, 24, 4)) == ("..\\target", 1)
    stopped = client.ask(open_the_point(path), smb.close())[0].status
    assert stopped == (statuses.STOPPED_ON_SYMLINK if unparsed else 0)


def test_smbclient_understands_the_symlink(share, relay):
    share.write("link", b"")
    relay.make_reparse_point("link", SYMLINK, "target")
    assert "STOPPED_ON_SYMLINK" in share.client("get link -", check=False, port=relay.port)
    assert relay.counts().dialect == 0x311


@pytest.mark.parametrize(
    ("tag", "target", "substitute"),
    [
        (SYMLINK, "C:/there", "\\??\\C:\\there"),
        (SYMLINK, "//host/share", "\\??\\UNC\\host\\share"),
        (JUNCTION, "D:/data", "\\??\\D:\\data"),
        (DEDUPLICATED, "", None),
    ],
    ids=["drive", "unc", "junction", "deduplicated"],
)
def test_a_reparse_point_shows_its_tag_and_data(share, relay, client, tag, target, substitute):
    held = "point/file" if tag == JUNCTION else "point"
    share.write(held, b"held")
    relay.make_reparse_point("point", tag, target)
    entry = listing(client)["point"]
    assert (entry.attributes & REPARSE_POINT, entry.tag) == (REPARSE_POINT, tag)
    assert entry.size == (4 if tag == DEDUPLICATED else 0)
    asking = (open_the_point("point"), query(ATTRIBUTE_TAG), get_reparse_point(), smb.close())
    opened, tagged, answer, closed = client.ask(*asking)
    assert number(opened.body, 56, 4) & REPARSE_POINT
    assert (number(tagged.body, 12, 4), answer.status, closed.status) == (tag, 0, 0)
    data = answer.body[number(answer.body, 32, 4) - 64 :][: number(answer.body, 36, 4)]
    assert number(data, 0, 4) == tag
    assert not substitute or substitute_name(data) == substitute
    if tag != SYMLINK:
        assert client.ask(smb.create(held), smb.read(4), smb.close())[1].body[16:20] == b"held"


def test_a_reparse_point_follows_its_rename(share, relay, client):
    share.write("old", 1)
    relay.make_reparse_point("old", DEDUPLICATED)
    assert rename(client, "old", "new") == 0
    share.write("old", 1)
    tags = {name: entry.tag for name, entry in listing(client).items()}
    assert tags == {"old": 0, "new": DEDUPLICATED}


def test_a_hidden_name_still_opens(share, relay, client):
    names = {"a", "bb", "c" * 30}
    for name in names:
        share.write(name, 1)
    for name in sorted(names):
        relay.hide(name)
        assert set(listing(client)) == names - {name}
        client.open(name)
        relay.show_plainly(name)


def test_a_name_gets_an_unpaired_surrogate(share, relay, client):
    share.write("odd", 1)
    share.write("plain", 1)
    relay.give_surrogate("odd")
    assert set(listing(client)) == {"\ud800dd", "plain"}


def read_often(client, times):
    """The statuses of each compound. What it has read must be right."""
    outcomes = []
    for _ in range(times):
        replies = client.ask(smb.create("file"), smb.read(4), smb.close())
        assert replies[1].status or replies[1].body[16:20] == b"data"
        outcomes.append(tuple(statuses_of(replies)))
    return outcomes


def under(name):
    return pytest.mark.parametrize("habits", [name], indirect=True)


@under("windows")
def test_windows_stops_compounds(share, client):
    share.write("file", b"data")
    stopped = smb.INTERNAL_ERROR
    assert set(read_often(client, 100)) == {(0, 0, 0), (0, stopped, stopped), (stopped,) * 3}


@under("windows")
def test_windows_sends_interim_replies(share, relay, client):
    share.write("file", b"data")
    handle = client.open("file")
    relay.clear()
    for _ in range(30):
        assert client.ask(smb.read(4, handle))[0].body[16:20] == b"data"
    counts = relay.counts()
    assert counts.strikes
    assert counts.bytes_down >= 30 * (4 + 64 + 20) + counts.strikes * (4 + 64 + 9)


@under("windows")
def test_windows_replaces_no_open_file(share, relay, client):
    relay.stop_compounds(0)
    share.write("draft", 1)
    share.write("file", 1)
    handle = client.open("file")
    assert rename(client, "draft", "file") == statuses.ACCESS_DENIED
    client.ask(smb.close(handle))
    assert rename(client, "draft", "file") == 0


@under("desktop")
def test_a_desktop_takes_twenty_sessions(share, relay, make_client):
    for _ in range(20):
        make_client(relay.port)
    assert "REQUEST_NOT_ACCEPTED" in share.client("ls", check=False, port=relay.port)


@under("cluster")
def test_a_cluster_fails_over_in_spells(share, relay, client):
    share.write("file", b"data")
    seen = set()
    both = {statuses.FILE_NOT_AVAILABLE, statuses.SERVER_UNAVAILABLE}
    wait_until(lambda: seen.update(*read_often(client, 10)) or seen == {0, *both})
    wait_until(lambda: set(read_often(client, 10)) == {(0, 0, 0)}, what="a spell ends")
    assert not share.holds_open()


@under("nas")
def test_a_nas_has_small_limits_coarse_times_and_no_watch(server, share, client):
    share.write("file", 1)
    assert listing(client)["file"].mtime_ns % FAT_STEP == 0
    assert statuses_of(client.ask(smb.notify(client.open("")))) == [statuses.NOT_SUPPORTED]
    settings = run("testparm", "-s", server.conf_path).stdout
    assert "smb2 max credits = 32" in settings and "smb2 max read = 65536" in settings
