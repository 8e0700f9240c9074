"""A render farm, software on the share, a web server and a media library."""

import os
import time
import urllib.request

import pytest

from rig import KB, MB, Background, read_tree, run, scenarios, wait_until
from rig.scenarios import at_once


@pytest.mark.parametrize("nodes", [4, pytest.param(16, marks=pytest.mark.full)])
def test_a_farm_that_starts_hot_fetches_no_data(share, relay, mount, nodes):
    files = share.make_tree(folders=8, files=10)
    # A watch that comes up late, as on a busy server, rightly has everything listed again.
    fleet = [mount("actimeo=3600", "nowatch", start=False) for _ in range(nodes)]

    def boot(node):
        return read_tree(node.start() / "tree") == files

    assert all(at_once(boot, fleet))
    assert relay.settle().read_bytes == nodes * sum(map(len, files.values()))
    at_once(lambda node: node.unmount(), fleet)
    relay.clear()
    assert all(at_once(boot, fleet))
    counts = relay.settle()
    assert counts["READ"] == 0
    assert counts.listings <= nodes * (8 + 2)


@pytest.mark.full
@pytest.mark.private_server
def test_an_idle_farm_is_light_and_returns_gradually(server, share, relay, mount):
    files = share.make_tree(folders=8, files=10)
    relay.set_link("wan")
    fleet = [mount() for _ in range(16)]
    assert all(at_once(lambda node: read_tree(node / "tree") == files, fleet))
    wait_until(lambda: relay.counts().connections <= 2 * len(fleet), 180)

    server.stop()
    time.sleep(5)
    server.start()
    wait_until(lambda: relay.connections(watch=True), 120)
    first = time.monotonic()
    wait_until(lambda: len(relay.connections(watch=True)) == len(fleet), 120)
    assert time.monotonic() - first > 0.3


@pytest.mark.full
@pytest.mark.private_server
def test_python_and_a_compiler_run_hot_and_offline(server, share, relay, mount):
    scenarios.install_software(share / "software")

    def outputs(top):
        commands = scenarios.software_commands(top / "software")
        return {name: run(*command).stdout for name, command in commands.items()}

    expected = outputs(share)
    scenarios.encode_symlinks(share)
    mnt = mount("mfsymlinks", "timeout=2")
    assert (mnt / "software/usr/bin/python3").is_symlink()
    assert outputs(mnt) == expected

    mnt.remount()
    relay.clear()
    assert outputs(mnt) == expected
    assert relay.counts()["READ"] == 0

    mnt.unmount()
    server.stop()
    assert outputs(mnt.start()) == expected


@pytest.mark.full
def test_nginx_serves_a_hot_tree_without_the_server(share, relay, mount, tmp_path):
    files = share.make_tree(folders=20, files=20)
    mnt = mount("ro", "actimeo=3600")
    assert read_tree(mnt / "tree") == files
    relay.settle()
    relay.clear()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with scenarios.nginx(mnt / "tree", tmp_path) as url:
        assert scenarios.wrk(url, files, tmp_path, 2) > 0
        assert {name: direct.open(f"{url}/{name}").read() for name in files} == files
    assert relay.counts().requests == 0


@pytest.mark.concurrent
def test_a_player_goes_ahead_of_warm(share, relay, mount):
    film = share.write("film", 3 * MB)
    share.write("bulk/archive", bytes(64 * MB))
    mnt = mount()
    relay.set_link((40, 20))
    warm = Background(mnt.ctl, "warm", mnt / "bulk")
    wait_until(lambda: relay.counts().read_bytes > MB)
    assert (mnt / "film").read_bytes() == film
    assert relay.counts().read_bytes < 48 * MB
    relay.set_link("direct")
    warm.result()


def test_a_seek_costs_at_most_four_requests(share, relay, mount):
    film = share.write("film", 32 * MB)
    with open(mount("actimeo=3600") / "film", "rb", buffering=0) as file:
        for offset in (20 * MB, 5 * MB, 30 * MB):
            wait_until(lambda: not share.handles())
            relay.clear()
            assert os.pread(file.fileno(), 32 * KB, offset) == film[offset : offset + 32 * KB]
            counts = relay.counts()
            assert counts.requests - counts["CLOSE"] <= 4


@pytest.mark.parametrize("films", [150, pytest.param(500, marks=pytest.mark.full)])
def test_a_scan_of_headers_leaves_the_working_set_cached(share, relay, mount, films):
    share.make_tree("work", folders=5, files=20, size=20 * KB)
    share.write("work/large", 3 * MB)
    files = read_tree(share / "work")
    headers = scenarios.make_library(share / "library", films)
    mnt = mount("cache_size=20M", start=False)
    for _ in range(2):
        assert read_tree(mnt.remount() / "work") == files
    relay.clear()
    assert scenarios.scan_headers(mnt / "library") == headers
    assert 15 * MB < relay.settle().read_bytes <= films * MB
    mnt.remount()
    relay.clear()
    assert read_tree(mnt / "work") == files
    assert relay.counts()["READ"] == 0
