"""A DFS root and the shares behind its links are served as well as a plain share."""

import errno
import os

import pytest
from operations import NEW, OLD, QUIET
from outages import take_down
from writing import fails_with, snapshot, wait_for_watch

from rig import make_tree, read_tree, wait_until

pytestmark = pytest.mark.share_conf("msdfs root = yes")


@pytest.fixture
def add_share(server, tmp_path):
    shares = []

    def add(folder):
        (tmp_path / folder).mkdir(exist_ok=True)
        shares.append(server.add_share(tmp_path / folder))
        return shares[-1]

    yield add
    for share in shares:
        server.remove_share(share)


@pytest.fixture
def add_link(share, add_share):
    def add(name="link"):
        target = add_share(name)
        (share / name).symlink_to(f"msdfs:127.0.0.1\\{target.name}")
        return target

    return add


def shows_a_new_file(folder, target):
    assert "new" not in os.listdir(folder)
    data = target.put("new", 10)
    wait_until(lambda: "new" in os.listdir(folder), what="the watch reports")
    assert (folder / "new").read_bytes() == data


@pytest.mark.smb2
@pytest.mark.parametrize("place", ["root", "link", "mounted-link"])
def test_it_takes_the_messages_of_a_plain_share(share, relay, mount, add_share, add_link, place):
    def cost(top, on_disk):
        assert os.listdir(top / "first") == []
        relay.settle(0.1)
        relay.clear()
        assert read_tree(top / "tree") == tree
        (top / "tree/made").mkdir()
        (top / "tree/made/draft").write_bytes(NEW)
        (top / "tree/made/draft").rename(top / "tree/made/new")
        counts = relay.settle(0.1)
        assert snapshot(on_disk / "tree/made") == {"new": NEW}
        return counts.messages + counts["IOCTL"] + counts["TREE_CONNECT"]

    plain, holder = add_share("plain"), share if place == "root" else add_link()
    for each in (plain, holder):
        tree = make_tree(each / "tree", folders=4, files=5)
        (each / "first").mkdir()
    options = (*QUIET, "connections=1")
    expected = cost(mount(*options, share=plain).path, plain)
    mnt = mount(*options, source=share.unc + "/link" * (place == "mounted-link"))
    assert cost(mnt / ("link" if place == "link" else "."), holder) <= expected + 1
    assert mnt.status()["backend"] == "smb2"


@pytest.mark.smb2
def test_each_link_has_a_watch(share, relay, mount, add_link):
    targets = {name: add_link(name) for name in ("one", "two")}
    mnt = wait_for_watch(mount("actimeo=3600"))
    for name in targets:
        assert os.listdir(mnt / name) == []
    wait_until(lambda: len(relay.connections(watch=True)) == 3)
    for name, target in {**targets, ".": share}.items():
        shows_a_new_file(mnt / name, target)


@pytest.mark.smb2
def test_a_mount_behind_a_link_has_a_watch_and_one_connection(share, relay, mount, add_link):
    target = add_link()
    target.write("folder/file", OLD)
    mnt = wait_for_watch(mount("actimeo=3600", source=f"{share.unc}/link/folder"))
    assert snapshot(mnt) == {"file": OLD}
    wait_until(lambda: relay.counts().connections == 1, 40, interval=0.1)
    target.put("folder/new", NEW)
    wait_until(lambda: "new" in os.listdir(mnt), what="the watch reports")
    assert snapshot(mnt) == {"file": OLD, "new": NEW}


@pytest.mark.smb2
@pytest.mark.parametrize("fails", ["at-once", "later"])
def test_a_link_fails_over(server, share, relay, make_relay, mount, add_share, fails):
    # A referral names no port. The address is unique, as tests run side by side.
    address = f"127.1.{relay.port >> 8}.{relay.port & 255}"
    way = make_relay(server, address=address, port=445)
    first, second = add_share("replica"), add_share("replica")
    first.write("early", OLD)
    first.write("late", NEW)
    (share / "link").symlink_to(f"msdfs:{address}\\{first.name},127.0.0.1\\{second.name}")
    mnt = mount("noprefetch")
    if fails == "later":
        assert (mnt / "link/early").read_bytes() == OLD
        assert way.counts().read_bytes == len(OLD)
    take_down(way)
    assert (mnt / "link/late").read_bytes() == NEW
    (mnt / "link/ours").write_bytes(NEW)
    assert snapshot(second) == {"early": OLD, "late": NEW, "ours": NEW}


@pytest.mark.smb2
@pytest.mark.parametrize(
    ("source", "to"), [("file", "one/file"), ("one/file", "file"), ("one/file", "two/new")]
)
def test_a_rename_across_a_link_is_refused(share, mount, add_link, source, to):
    one, two = add_link("one"), add_link("two")
    share.write("file", OLD)
    one.write("file", NEW)
    mnt = mount()
    with fails_with(errno.EXDEV):
        (mnt / source).rename(mnt / to)
    assert (share / "file").read_bytes() == (mnt / "file").read_bytes() == OLD
    assert snapshot(one) == snapshot(mnt / "one") == {"file": NEW}
    assert snapshot(two) == {}
