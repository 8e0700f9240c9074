"""A lease saves requests, and never makes another client fail."""

import os
import random
import time

import pytest
from outages import LONG
from writing import both_modes, errors_of, uploaded, wait_for_watch

from rig import KB, MB, Background, client, random_bytes, run, wait_until
from rig.locker import EXCLUSIVE, SHARED, UNLOCKED

pytestmark = pytest.mark.smb2
READ_WRITE = client.READ_DATA | client.WRITE_DATA


def test_locks_and_reads_under_a_lease_cost_nothing(share, relay, mount, lockers):
    data = share.write("file", 100)
    holder = lockers(mount("actimeo=0", "nowatch", LONG) / "file")
    assert holder.lock(SHARED, 0, 0) and holder.pread(200, 0) == data
    before = relay.settle()
    for kind in [EXCLUSIVE, UNLOCKED, SHARED] * 5:
        assert holder.lock(kind, 0, 0) and holder.pread(200, 0) == data
    assert (relay.counts() - before).requests == 0


def test_nolease_asks_for_none(share, relay, mount, lockers):
    share.write("file", 100)
    mnt = mount("nolease")
    assert lockers(mnt / "file").lock(SHARED, 0, 0)
    assert relay.counts()["LOCK"] > 0
    assert mnt.status()["profile"]["leases"] is False


@both_modes
def test_a_break_sends_what_is_dirty_and_the_locks(share, mount, lockers, make_client, mode):
    share.write("file", b"old, and more")
    holder = lockers(mount(mode) / "file")
    windows = make_client()
    assert holder.lock(EXCLUSIVE, 8, 2)
    holder.pwrite(b"new", 0)
    handle = windows.open("file", READ_WRITE)
    assert windows.ask(client.read(3, handle))[0].body.endswith(b"new")
    assert windows.ask(client.write(b"x", 8, handle))[0].status == client.FILE_LOCK_CONFLICT


@pytest.mark.parametrize("use", ["cat", "flock"])
def test_a_windows_program_can_have_a_file_to_itself_just_after_us(share, mount, make_client, use):
    share.write("file", 3 * MB)
    mnt, windows = mount("nocache=*"), make_client()
    for _ in range(3):
        run(
            "sh",
            "-c",
            {"cat": 'cat "$0" >/dev/null', "flock": 'flock "$0" true'}[use],
            mnt / "file",
        )
        if use == "flock":
            time.sleep(0.2)  # the kernel reports a close only after it has returned
        (reply,) = windows.ask(client.create("file", READ_WRITE, shares=0))
        assert reply.status == 0
        windows.ask(client.close(reply.handle))
        wait_until(lambda: not share.holds_open("file"))


def save_exclusively(windows, name, data):
    (reply,) = windows.ask(client.create(name, READ_WRITE, client.OVERWRITE_IF, shares=0))
    assert reply.status == 0, hex(reply.status)
    for offset in range(0, len(data), 64 * KB):
        windows.ask(client.write(data[offset : offset + 64 * KB], offset, reply.handle))
    windows.ask(client.close(reply.handle))


@pytest.mark.parametrize("saves", [3, pytest.param(10, marks=pytest.mark.full)])
def test_a_pin_gives_way_to_a_program_that_saves(share, relay, mount, make_client, saves):
    share.write("folder/scene", 6 * MB)
    mnt, windows = wait_for_watch(mount()), make_client()
    mnt.ctl("pin", mnt / "folder")
    relay.set_link("wan")
    for number in range(saves):
        data = random_bytes(6 * MB, number)
        save_exclusively(windows, "folder/scene", data)
        time.sleep(1.3)
    wait_until(lambda: mnt.status()["cache"]["live"] >= len(data))
    assert (mnt / "folder/scene").read_bytes() == data


def test_warming_waits_for_a_file_that_is_being_written(share, relay, mount, make_client):
    data = share.write("file", MB)
    mnt, windows = mount(LONG), make_client()
    (reply,) = windows.ask(client.create("file", READ_WRITE, shares=0))
    warming = Background(mnt.ctl, "warm", mnt)
    time.sleep(1.5)
    assert not warming.done()
    windows.ask(client.close(reply.handle))
    warming.result()
    before = relay.counts()
    assert (mnt / "file").read_bytes() == data
    assert (relay.counts() - before).read_bytes == 0


def test_the_handle_of_a_lease_closes_after_the_file(share, mount, lockers):
    share.write("file", b"")
    holder = lockers(mount() / "file")
    assert holder.lock(EXCLUSIVE, 0, 0)
    holder.close()
    wait_until(lambda: not share.holds_open("file"), 10)


@both_modes
@pytest.mark.concurrent
def test_a_break_races_with_close_rename_and_a_lost_connection(
    share, relay, mount, lockers, make_client, mode
):
    share.write("a", b"\0" * 4)
    mnt, windows, chance = mount(mode, LONG), make_client(), random.Random(1)
    holder = lockers(mnt / "a")
    names = ["a", "b"]
    relay.spare_server()

    def peek():
        windows.ask(client.create(names[0], READ_WRITE), client.close())

    for turn in range(30):
        wait_until(lambda: not errors_of((holder.lock, EXCLUSIVE, 0, 0, True)))
        written = turn.to_bytes(4, "big")
        errors = errors_of((holder.pwrite, written, 0))
        rivals = [Background(each) for each in (peek, relay.reset)[: 1 + (turn % 5 == 4)]]
        time.sleep(chance.uniform(0, 0.003))
        if turn % 2 and not errors_of((os.rename, mnt / names[0], mnt / names[1])):
            names.reverse()
        errors |= errors_of((holder.close,))
        for rival in rivals:
            rival.result()
        assert errors or (uploaded(mnt) / names[0]).read_bytes() == written
        holder.open(mnt / names[0], os.O_RDWR)
    assert os.listdir(uploaded(mnt)) == names[:1]
