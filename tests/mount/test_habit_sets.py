"""A quick look at each set of habits. CIFSCACHE_HABITS runs the tests of behaviour under one."""

import os

import pytest
from model import MIXED, Model
from operations import OPERATIONS, assert_done, look_around, perform, prepare
from outages import LONG
from writing import assert_everywhere, both_modes, snapshot, uploaded

from rig import KB, MB, read_tree, wait_until, write_file
from rig.habits import HABIT_SETS

pytestmark = [pytest.mark.smb2, pytest.mark.parametrize("habits", HABIT_SETS, indirect=True)]

MODEL_STEPS = 800


@both_modes
def test_a_tree_is_copied(share, mount, mode):
    tree = share.make_tree(folders=3, files=8)
    tree |= {str(size): share.write(f"tree/{size}", size) for size in (0, 64 * KB + 1, 3 * MB)}
    mnt = mount(mode, LONG)
    assert read_tree(mnt / "tree") == tree
    for name, data in tree.items():
        write_file(mnt / "copy" / name, data)
    assert read_tree(uploaded(mnt) / "copy") == tree
    assert_everywhere(mnt, snapshot(share))


@both_modes
@pytest.mark.full
@pytest.mark.parametrize("operation", OPERATIONS)
def test_each_change_arrives(share, mount, mode, operation):
    prepare(share)
    mnt = mount(mode, LONG)
    look_around(mnt)
    perform(mnt, operation)
    assert_done(mnt, operation)


def test_their_changes_show(share, mount):
    share.write("changed", b"old")
    share.write("removed", b"old")
    mnt = mount("actimeo=1", LONG)
    assert snapshot(mnt) == snapshot(share)
    share.put("changed", b"new")
    share.put("added", b"new")
    share.insist("del removed")
    wait_until(lambda: sorted(os.listdir(mnt)) == ["added", "changed"], interval=0.1)
    wait_until(lambda: snapshot(mnt) == {"added": b"new", "changed": b"new"}, interval=0.1)


@both_modes
def test_a_short_run_of_the_model(mount, program, tmp_path, mode):
    (tmp_path / "model").mkdir()
    mnt = mount(mode, LONG)
    model = Model(mnt, program, tmp_path / "model", seed=1)
    try:
        for steps in (MODEL_STEPS // 2, MODEL_STEPS):
            while model.steps < steps:
                model.step(MIXED)
            model.on_every_handle("close")
            server = uploaded(mnt)
            wait_until(lambda top=server: not any(top.rglob("*.cifscache-*")))
            assert list(model.differences(server)) == []
            status = mnt.status()
            assert (status["conflicts"], status["refused"]) == (0, 0), status["problems"]
            assert list(model.differences(mnt.remount())) == []
    finally:
        model.abandon_handles()
        print(*model.history, sep="\n")
