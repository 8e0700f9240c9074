"""Linux's own SMB server, on ext4 and on exFAT. rig/ksmbd.py runs it in an emulator."""

import contextlib
import json
import os
import shutil

import pytest
from model import BURST, MIXED, Model
from operations import BEFORE, DATED, GONE, MTIME, OPERATIONS, QUIET
from writing import both_modes, opened, snapshot

from rig import KB, MB, make_tree, random_bytes, read_tree, system, wait_until
from rig.ksmbd import CROWD, FILESYSTEMS, Ksmbd

pytestmark = pytest.mark.full

# The emulator is slow on a busy machine, and that must not pass for an outage.
PATIENT = "timeout=120"
OLD, NEW, NEWER = (random_bytes(100 * KB, seed) for seed in range(3))
MODEL_STEPS = 600


@pytest.fixture(scope="module")
def server():
    with system.scratch_folder() as folder, contextlib.closing(Ksmbd(folder)) as ksmbd:
        yield ksmbd.start()


@pytest.fixture(params=FILESYSTEMS)
def share(request, server):
    """A new folder on the guest's disk. With it and `server`, `mount` and `relay` lead to ksmbd."""
    folder = server.add_folder(request.param)
    yield folder
    print(server.log())


def sync(mnt):
    if "writeback" in mnt.options:
        mnt.ctl("sync", mnt)


def assert_everywhere(mnt, expected):
    """The mount and the server's own disk hold just this, and nothing was held up on the way."""
    assert snapshot(mnt) == expected
    sync(mnt)
    # A file that was removed while open goes after its last close, which nobody waits for.
    hidden = "find . -name '*.cifscache-gone-*'"
    wait_until(lambda: not mnt.share.shell(hidden), what="hidden files go", interval=0.1)
    status = mnt.status()
    assert (status["conflicts"], status["refused"]) == (0, 0), status["problems"]
    assert mnt.share.snapshot() == expected
    assert snapshot(mnt) == expected


def save(path, content):
    """As an editor does: a new file takes the name."""
    draft = path.with_suffix(".draft")
    draft.write_bytes(content)
    draft.replace(path)


def forget_ids(share, *names):
    """The server drops these inodes, which on exFAT must wait for the mount's idle handles."""

    def ids():
        return [share.stat(name, "%i") for name in names]

    def have_changed():
        share.drop_caches()
        return all(old != new for old, new in zip(before, ids()))

    before = ids()
    if share.filesystem == "exfat":
        wait_until(have_changed, 60, "the ids change", interval=0.2)
    else:
        assert not have_changed()


def learn_about_ids(mnt):
    """Until the ids change in a folder that is at rest, a file with a new id is another file."""
    if mnt.share.filesystem != "exfat":
        return
    names = os.listdir(mnt)

    def has_learned():
        forget_ids(mnt.share, *(name for name in names if (mnt / name).is_file()))
        mnt.ctl("refresh", mnt)
        os.listdir(mnt)
        return mnt.status()["profile"]["stable_ids"] is False

    wait_until(has_learned, 90, "the mount distrusts the ids")


@both_modes
def test_a_tree_and_a_large_file_are_downloaded_once(share, relay, mount, tmp_path, mode):
    files = make_tree(tmp_path / "tree", folders=4, files=6)
    files["large"] = random_bytes(6 * MB + 1)
    share.write(files)
    mnt = mount(mode, PATIENT)
    assert read_tree(mnt) == files
    assert relay.settle().read_bytes == sum(map(len, files.values()))

    mnt.remount()
    relay.clear()
    assert read_tree(mnt) == files
    assert relay.settle()["READ"] == 0


@both_modes
def test_a_listing_may_exceed_the_reply_buffer(server, share, relay, mount, mode):
    mnt = mount(mode, PATIENT, *QUIET, "connections=1", share=server.crowd(share.filesystem))
    assert sorted(os.listdir(mnt)) == CROWD
    counts = relay.counts()
    assert counts.bytes_down > MB
    assert counts.total_connections == 1, "a request was left unanswered"


@both_modes
def test_a_read_may_fill_the_reply_buffer(share, relay, mount, mode):
    sizes = [MB - 4 * KB, MB - 300, MB, MB + 1]
    files = share.write({f"files/{size}": random_bytes(size, size) for size in sizes})
    share.shell(f"truncate -s {24 * MB} stream")
    relay.set_link((0, 200))
    mnt = mount(mode, PATIENT, *QUIET, "connections=1")
    # Requests grow to 1 MiB only once the mount has seen that a long link holds several of them.
    mnt.ctl("warm", mnt / "stream")
    relay.clear()
    mnt.ctl("warm", mnt / "files")
    assert {name: (mnt / name).read_bytes() for name in files} == files
    counts = relay.counts()
    print(f"{counts['READ']} reads for {len(files)} files")
    assert counts.read_bytes == sum(sizes)
    assert counts.total_connections == 0, "a request was left unanswered"


@both_modes
def test_each_kind_of_change_reaches_the_disk(share, mount, mode):
    files = {name: data for name, data in BEFORE.items() if data is not None}
    share.write({f"{top}/{name}": data for top in OPERATIONS for name, data in files.items()})
    share.shell("for top in *; do mkdir $top/empty; done")
    mnt = mount(mode, PATIENT)
    expected = {}
    for top, (perform, outcome) in OPERATIONS.items():
        perform(mnt / top)
        after = BEFORE | outcome
        expected[top] = None
        expected |= {f"{top}/{name}": data for name, data in after.items() if data is not GONE}
    assert_everywhere(mnt, expected)
    for top, name in DATED.items():
        assert share.stat(f"{top}/{name}", "%Y") == MTIME
        assert (mnt / top / name).stat().st_mtime == MTIME

    for top in OPERATIONS:
        shutil.rmtree(mnt / top)
    assert_everywhere(mnt, {})


@pytest.mark.parametrize("option", ["sign", "seal"])
def test_traffic_may_be_signed_or_sealed(share, relay, mount, option):
    files = share.write({"empty": b"", "small": b"odd", "large": random_bytes(MB + 1)})
    mnt = mount(option, PATIENT, "connections=1")
    assert not (mnt / "missing").exists()
    save(mnt / "new", NEW)
    assert_everywhere(mnt, files | {"new": NEW})
    counts = relay.counts()
    assert counts.signed if option == "sign" else counts.encrypted
    assert counts.total_connections == 1


@pytest.mark.smb2
def test_a_directory_is_flushed_without_a_broken_connection(share, relay, mount):
    """ksmbd fails the flush with INVALID_HANDLE if the handle has only the right to add files."""
    mnt = mount("writeback", PATIENT, "connections=1")
    (mnt / "folder").mkdir()
    wait_until(lambda: relay.counts()["FLUSH"], 120, "the directory is flushed")
    assert relay.settle().total_connections == 1
    assert_everywhere(mnt, {"folder": None})


@both_modes
def test_a_change_of_case_never_loses_the_file(share, mount, mode):
    """On exFAT, ksmbd takes the new name for another file that is in the way, and refuses."""
    share.write({"file": OLD})
    mnt = mount(mode, PATIENT)
    with contextlib.suppress(PermissionError, FileExistsError):
        (mnt / "file").rename(mnt / "File")
    mnt.ctl("sync", mnt, check=False)
    names = ["File", "file"] if share.filesystem == "exfat" else ["File"]
    assert share.snapshot() in [{name: OLD} for name in names]


@both_modes
def test_fsync_puts_the_bytes_on_the_disk_while_the_file_is_open(share, relay, mount, mode):
    mnt = mount(mode, PATIENT)
    with opened(mnt / "file") as fd:
        for content in (OLD, NEW):
            relay.clear()
            os.pwrite(fd, content, 0)
            os.fsync(fd)
            sync(mnt)
            assert relay.counts()["FLUSH"]
            assert share.read("file") == content
    assert_everywhere(mnt, {"file": NEW})


@both_modes
def test_a_file_that_grows_has_zeros_in_the_gap(share, mount, mode):
    """exFAT has no holes, and the clusters that it hands out have held other bytes."""
    share.write({"cut": OLD, "sparse": OLD})
    mnt = mount(mode, PATIENT)
    for size in (1000, 300 * KB):
        os.truncate(mnt / "cut", size)
        sync(mnt)
    with opened(mnt / "sparse") as fd:
        os.pwrite(fd, b"end", MB)
    expected = {"cut": OLD[:1000].ljust(300 * KB, b"\0"), "sparse": OLD.ljust(MB, b"\0") + b"end"}
    assert_everywhere(mnt, expected)


@both_modes
@pytest.mark.parametrize("how", ["in place", "by rename", "dated"])
def test_saving_twice_and_removing_is_no_conflict(share, mount, mode, how):
    """exFAT rounds each mtime, so the server's differs from the one that the mount has set."""
    mnt = mount(mode, PATIENT)
    file = mnt / "file"
    for number, content in enumerate((OLD, NEW)):
        if how == "by rename":
            save(file, content)
        else:
            file.write_bytes(content)
        if how == "dated":
            os.utime(file, ns=(0, (MTIME + number) * 10**9 + 123_456_700))
        sync(mnt)
        assert share.snapshot() == {"file": content}
        # With the bytes at hand, the mount could forgive a wrong mtime by comparing them.
        mnt.ctl("evict", mnt)
    file.unlink()
    assert_everywhere(mnt, {})


@both_modes
def test_changes_by_others_are_seen_without_a_watch(share, mount, tmp_path, mode):
    share.write(dict.fromkeys(["rewritten", "removed", "renamed", "edited", "kept"], OLD))
    mnt = mount(mode, PATIENT, "actimeo=1")
    assert set(read_tree(mnt).values()) == {OLD}
    assert not mnt.status()["watch"]
    source = tmp_path / "source"
    source.write_bytes(NEW)

    puts = (f"put {source} {name}" for name in ("rewritten", "added"))
    for command in (*puts, "del removed", "rename renamed moved"):
        # The mount's idle handles are in the way for a moment.
        wait_until(lambda c=command: "NT_STATUS" not in share.client(c, check=False), what=command)
    share.shell("dd of=edited conv=notrunc", NEWER)
    expected = {"rewritten": NEW, "added": NEW, "moved": OLD, "edited": NEWER, "kept": OLD}
    assert share.snapshot() == expected

    def is_seen():
        with contextlib.suppress(FileNotFoundError):
            return read_tree(mnt) == expected

    wait_until(is_seen, 60, interval=0.2)


@both_modes
def test_new_ids_cause_no_download(share, relay, mount, mode):
    files = share.write({"file": OLD, "folder/file": NEW})
    mnt = mount(mode, PATIENT, "actimeo=0")
    learn_about_ids(mnt)
    assert read_tree(mnt) == files
    for upset in (mnt.drop_kernel_caches, mnt.remount):
        forget_ids(share, *files)
        upset()
        relay.clear()
        assert read_tree(mnt) == files
        assert relay.settle().read_bytes == 0


@both_modes
def test_new_ids_leave_an_open_file_usable(share, mount, mode):
    large = share.write({"large": random_bytes(4 * MB)})["large"]
    mnt = mount(mode, PATIENT, *QUIET)
    learn_about_ids(mnt)
    with opened(mnt / "large", os.O_RDWR) as fd:
        assert os.pread(fd, KB, 0) == large[:KB]
        forget_ids(share, "large")
        assert os.pread(fd, KB, 3 * MB) == large[3 * MB :][:KB]
        forget_ids(share, "large")
        os.pwrite(fd, b"patch", 0)
        os.fsync(fd)
    assert_everywhere(mnt, {"large": b"patch" + large[5:]})


@both_modes
def test_new_ids_cause_no_conflict(share, mount, mode):
    names = ["patched", "appended", "replaced", "removed", "renamed"]
    share.write(dict.fromkeys(names, OLD))
    mnt = mount(mode, PATIENT, *QUIET)
    learn_about_ids(mnt)
    assert {(mnt / name).stat().st_size for name in names} == {len(OLD)}
    forget_ids(share, *names)
    for name, flags in [("patched", 0), ("appended", os.O_APPEND)]:
        with opened(mnt / name, os.O_WRONLY | flags) as fd:
            os.write(fd, b"patch")
    save(mnt / "replaced", NEW)
    (mnt / "removed").unlink()
    (mnt / "renamed").rename(mnt / "moved")
    expected = {"patched": b"patch" + OLD[5:], "appended": OLD + b"patch"}
    assert_everywhere(mnt, expected | {"replaced": NEW, "moved": OLD})


@both_modes
def test_the_mount_outlasts_a_restart(server, share, relay, mount, mode):
    files = share.write({"cached": OLD, "unread": NEW})
    mnt = mount(mode, PATIENT, "noprefetch")
    assert (mnt / "cached").read_bytes() == OLD
    with opened(mnt / "written") as fd:
        os.write(fd, OLD)
        os.fsync(fd)
        sync(mnt)
        server.stop()
        server.serve()
        os.write(fd, NEW)
    assert_everywhere(mnt, files | {"written": OLD + NEW})
    assert relay.counts().total_connections > 1


@both_modes
def test_random_operations_match_a_local_folder(share, mount, program, tmp_path, mode):
    (tmp_path / "model").mkdir()
    mnt = mount(mode, PATIENT)
    model = Model(mnt, program, tmp_path / "model", seed=1)
    try:
        for weights in (BURST, MIXED, BURST):
            for _ in range(MODEL_STEPS // 3):
                model.step(weights)
            model.on_every_handle("close")
            assert_everywhere(mnt, snapshot(tmp_path / "model"))
    finally:
        model.abandon_handles()
        print(*model.history, sep="\n")


@both_modes
def test_check_finds_nothing_unsafe_and_leaves_nothing(share, mount, mode):
    files = share.write({"private-name": OLD})
    mnt = mount(mode, PATIENT)
    report = mnt.ctl("check", "--json", mnt, timeout=600).stdout
    assert json.loads(report)
    for secret in ("private-name", share.name, share.server.password):
        assert secret not in report
    assert_everywhere(mnt, files)


@both_modes
@pytest.mark.smb2
def test_the_profile_has_what_the_server_has_shown(share, mount, mode):
    share.write({"file": OLD})
    mnt = mount(mode, PATIENT, "actimeo=0")
    learn_about_ids(mnt)
    assert read_tree(mnt) == {"file": OLD}
    (mnt / "new").write_bytes(NEW)
    os.utime(mnt / "new", ns=(0, MTIME * 10**9 + 123_456_700))
    sync(mnt)
    forget_ids(share, "file")
    assert read_tree(mnt) == {"file": OLD, "new": NEW}
    assert (mnt / "FILE").read_bytes() == OLD
    wait_until(lambda: mnt.status()["profile"]["watch"] is False, what="the watch is refused")

    profile = mnt.status()["profile"]
    exfat = share.filesystem == "exfat"
    # None is allowed where nothing that the mount has done needs to have shown the answer.
    allowed = {
        "case_sensitive": {False},
        "stable_ids": {False} if exfat else {True, None},
        "complete_listings": {True, None},
        "current_listings": {None},
        "compounds": {True},
        "leases": {True, None},
        "server_copy": {True, None},
        # A few fine times can all look rounder by chance.
        "time_step_ns": {10_000_000} if exfat else {100, 1000, 1_000_000},
    }
    assert {key: profile[key] for key in allowed if profile[key] not in allowed[key]} == {}
