"""Stock Samba exports a mount, with contrib/samba/site-cache.conf, to other mounts."""

import os
import time
from types import SimpleNamespace

import pytest
from changes import CHANGES, OnDisk, populate, view

from rig import MB, random_bytes, read_tree, wait_until, write_file
from rig.scenarios import at_once, export


@pytest.fixture
def site(mount, make_server, make_relay):
    """site(*options) mounts the origin and exports it; its node(*options) mounts the export."""

    def start(*options):
        middle = mount(*options)
        server = make_server()
        share = export(server, middle)
        relay = make_relay(server)
        return SimpleNamespace(share=share, node=lambda *own: mount(*own, share=share, relay=relay))

    return start


@pytest.mark.concurrent
@pytest.mark.parametrize(
    ("nodes", "size", "folders"),
    [(4, 8 * MB, 4), pytest.param(16, 200_000_000, 100, marks=pytest.mark.full)],
)
def test_the_origin_sends_each_byte_once(share, relay, site, nodes, size, folders):
    share.write("film", size)
    share.make_tree(folders=folders, files=15)
    files = read_tree(share)
    relay.set_link((1000, 5))
    tier = site()
    fleet = [tier.node() for _ in range(nodes)]
    assert all(at_once(lambda node: read_tree(node) == files, fleet))
    assert relay.settle().read_bytes <= 1.05 * sum(map(len, files.values()))


def test_writes_reach_the_origin_and_the_other_nodes(share, site, tmp_path):
    tier = site()
    writer, reader = tier.node(), tier.node("actimeo=3600")
    assert not os.listdir(reader)
    files = {"dir/by-mount": write_file(writer / "dir/draft", 3 * MB, age=0)}
    (writer / "dir/draft").rename(writer / "dir/by-mount")
    files["dir/by-smbclient"] = tier.share.put("dir/by-smbclient", random_bytes(MB))
    assert read_tree(share) == files
    wait_until(lambda: read_tree(reader) == files)
    wait_until(lambda: not tier.share.handles())
    tier.share.client(f"get dir/by-mount {tmp_path / 'copy'}; del dir/by-smbclient")
    assert (tmp_path / "copy").read_bytes() == files["dir/by-mount"]
    wait_until(lambda: os.listdir(share / "dir") == ["by-mount"])


def test_staleness_is_at_most_the_sum_of_both_bounds(share, site):
    for kind in CHANGES:
        populate(share / kind)
    node = site("actimeo=1").node("actimeo=1")
    assert read_tree(node) == read_tree(share)
    for kind, change in CHANGES.items():
        change(OnDisk(share, kind))
    changed = time.monotonic()
    # The worst case: the node renews its answers just before those in the middle run out.
    time.sleep(0.8)
    for kind in CHANGES:
        view(node / kind, "stat")
    time.sleep(max(0, changed + 2.1 - time.monotonic()))
    for kind in CHANGES:
        assert view(node / kind, "read") == view(share / kind, "read"), kind
