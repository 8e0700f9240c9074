"""Servers with small limits, odd habits, or replies that make no sense."""

import contextlib
import errno
import os

import pytest
from operations import OPERATIONS, QUIET, assert_done, look_around, perform, prepare
from statuses import DATA_ERROR
from writing import MODES, cases, snapshot, uploaded

from rig import ALWAYS, KB, MB, Background, read_tree, wait_until, write_file

LIMITS = {
    "credits": ["smb2 max credits = 32"],
    "sizes": [f"smb2 max {kind} = 65536" for kind in ("read", "write", "trans")],
    "none": [],
}
WITHIN_LIMITS = [("credits", ""), ("credits", "seal"), ("sizes", "sign"), ("none", "vers=2.0")]


@pytest.mark.smb2
@pytest.mark.private_server
@pytest.mark.parametrize(
    ("limits", "options"),
    cases(WITHIN_LIMITS, LIMITS, ["", "sign", "seal", "vers=2.0", "nocompound"]),
)
def test_requests_stay_within_the_limits(server, share, relay, mount, limits, options):
    """Samba hangs up on a client that oversteps its credits, and refuses what is too large."""
    server.restart(LIMITS[limits])
    tree = share.make_tree(folders=2, files=40)
    for size in (64 * KB, 64 * KB + 1, 5 * MB):
        tree[str(size)] = share.write(f"tree/{size}", size)
    names = {f"{number:0200}" for number in range(400)}
    for name in names:
        share.write(f"long/{name}", b"")
    mnt = mount(options, "connections=1", "writeback")
    assert set(os.listdir(mnt / "long")) == names
    assert read_tree(mnt / "tree") == tree
    for name, data in tree.items():
        write_file(mnt / "copy" / name, data)
    assert read_tree(uploaded(mnt) / "copy") == tree
    assert relay.counts().total_connections == 1


@pytest.mark.smb2
@pytest.mark.private_server(f"smb2 max trans = {MB}")
def test_a_long_listing_never_overfills_the_reply_buffer_of_ksmbd(share, relay, mount):
    names = {f"{number:033}" for number in range(8000)}
    (share / "dir").mkdir()
    for name in names:
        (share / "dir" / name).touch()
    relay.limit_reply_buffer(MB)
    mnt = mount(*QUIET)
    assert (mnt / "dir").is_dir()
    relay.clear()
    assert set(os.listdir(mnt / "dir")) == names
    counts = relay.counts()
    assert counts.strikes == 0, "a request was left unanswered"
    assert counts.messages <= 8


@pytest.mark.smb2
@pytest.mark.parametrize(
    ("operation", "mode"), cases([("copy", "writeback"), ("append", "")], OPERATIONS, MODES)
)
def test_changes_need_no_qfid(share, relay, mount, operation, mode):
    prepare(share)
    relay.ignore_qfid()
    mnt = mount(mode, *QUIET)
    look_around(mnt)
    perform(mnt, operation)
    assert_done(mnt, operation)
    assert relay.counts().strikes


@pytest.mark.smb2
def test_an_open_that_cannot_be_identified_leaves_no_handle(share, relay, mount):
    data = share.write("file", KB)
    relay.ignore_qfid()
    mnt = mount("nocompound", *QUIET)
    assert os.listdir(mnt) == ["file"] and (mnt / "file").stat()
    relay.fail_with(DATA_ERROR, "QUERY_INFO", count=ALWAYS)
    with pytest.raises(OSError):
        (mnt / "file").read_bytes()
    relay.resume()
    wait_until(lambda: not share.holds_open("file"))
    assert (mnt / "file").read_bytes() == data


@pytest.mark.smb2
def test_an_unanswered_request_holds_up_no_other(share, relay, mount):
    stuck, other = share.write("stuck", KB), share.write("other", KB)
    mnt = mount("connections=1", "noprefetch", "actimeo=600", "timeout=100")
    relay.withhold("READ")
    reader = Background((mnt / "stuck").read_bytes)
    relay.wait_for_trap()
    assert Background((mnt / "other").read_bytes).result(20) == other
    assert "new" not in os.listdir(mnt)
    share.put("new", 10)
    wait_until(lambda: "new" in os.listdir(mnt), what="the watch reports")
    assert not reader.done()
    relay.resume()
    assert reader.result() == stuck
    assert relay.counts().total_connections == 1


def test_an_unanswered_request_ends_though_its_connection_is_busy(share, relay, mount):
    data = share.write("stuck", KB)
    mnt = mount("connections=1", "noprefetch", "actimeo=0", "timeout=3")
    relay.withhold("READ")
    reader = Background((mnt / "stuck").read_bytes)
    relay.wait_for_trap()

    def has_ended():
        with contextlib.suppress(OSError):
            os.listdir(mnt)
        return reader.done()

    wait_until(has_ended, interval=0.1)
    assert isinstance(reader.exception(), OSError) or reader.result() == data


def right_or_error(look, path, expected):
    try:
        assert look(path) == expected
    except OSError as error:
        assert error.errno not in (errno.ENOENT, errno.ENOTCONN, errno.ECONNABORTED), error


@pytest.mark.smb2
@pytest.mark.parametrize(
    ("seed", "options"), cases([(0, ""), (1, "nocompound")], range(20), ["", "nocompound"])
)
def test_corrupt_replies_give_the_right_bytes_or_an_error(share, relay, mount, seed, options):
    share.make_tree(folders=3, files=4)
    share.write("large", MB)
    expected = snapshot(share)
    mnt = mount(options, "actimeo=0", "timeout=3")
    relay.corrupt_replies(12, seed)
    while relay.counts().strikes < 8:
        for name, content in expected.items():
            if content is None:
                listing = set(os.listdir(share / name))
                right_or_error(lambda path: set(os.listdir(path)), mnt / name, listing)
            else:
                right_or_error(lambda path: path.stat().st_size, mnt / name, len(content))
                right_or_error(lambda path: path.read_bytes(), mnt / name, content)
            if relay.counts().strikes >= 30:
                break
    relay.corrupt_replies(0)

    def has_recovered():
        with contextlib.suppress(OSError):
            assert snapshot(mnt) == expected
            return True

    wait_until(has_recovered, 60, interval=0.1)


@pytest.mark.smb2
@pytest.mark.full
@pytest.mark.parametrize("seed", range(10))
def test_a_write_acknowledged_amid_corrupt_replies_is_on_the_server(share, relay, mount, seed):
    mnt = mount("timeout=3", *QUIET)
    relay.corrupt_replies(8, seed)
    for number in range(30):
        with contextlib.suppress(OSError):
            data = write_file(mnt / f"file{number}", 10 * KB * number, age=0)
            on_server = share / f"file{number}"
            assert on_server.exists() and on_server.read_bytes() == data
    assert relay.counts().strikes
    relay.corrupt_replies(0)
