"""Ordinary programs run on the mount, and their results are checked on the server's own disk."""

import os
import sys
import time
from pathlib import Path

import pytest
from writing import assert_everywhere, both_modes, snapshot, uploaded

from rig import KB, make_tree, run, write_file

pytestmark = both_modes

GIT = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.org")


@pytest.fixture
def tree(tmp_path):
    make_tree(tmp_path / "tree", folders=6, files=6)
    write_file(tmp_path / "tree/large", 700 * KB)
    write_file(tmp_path / "tree/empty", b"")
    for path in (tmp_path / "tree").rglob("*"):
        os.utime(path, (0, 1_500_000_000 + 2 * len(str(path))))
    return tmp_path / "tree"


def mtimes(top):
    return {path.relative_to(top): path.stat().st_mtime for path in Path(top).rglob("*")}


@pytest.mark.parametrize(
    "command",
    ['tar -C "$1" -c . | tar -C "$2" -x', 'cp -a "$1/." "$2"', 'rsync -a "$1/" "$2"'],
    ids=["tar", "cp", "rsync"],
)
def test_copying_a_tree(share, mount, mode, tree, command):
    mnt = mount(mode)
    for _ in range(2):
        run("sh", "-c", command, "sh", tree, mnt)
        assert_everywhere(mnt, snapshot(tree))
        assert mtimes(share) == mtimes(mnt) == mtimes(tree)
        write_file(tree / "large", 500 * KB)
        os.utime(tree / "large", (0, 1_600_000_000))
    run("find", mnt, "-mindepth", "1", "-delete")
    assert_everywhere(mnt, {})


def test_git(share, mount, mode, tree):
    for step in ("init -q", "add .", "commit -qm first"):
        run(*GIT, "-C", tree, *step.split())
    mnt = mount(mode)
    run(*GIT, "clone", "-q", "--template=", tree, mnt / "clone")
    (mnt / "clone/large").write_bytes(b"changed")
    for step in ("commit -qam second", "checkout -q HEAD~", "checkout -q -", "gc -q", "fsck"):
        run(*GIT, "-C", mnt / "clone", *step.split())
    assert_everywhere(mnt, snapshot(mnt))
    on_server = (*GIT, "-C", share / "clone")
    run(*on_server, "fsck", "--strict")
    assert run(*on_server, "log", "--format=%s").stdout.split() == ["second", "first"]
    assert run(*on_server, "-c", "core.filemode=false", "status", "-s").stdout == ""


@pytest.mark.parametrize("journal_mode", ["delete", "wal"])
def test_sqlite(mount, mode, journal_mode):
    mnt = mount(mode)
    script = f"pragma journal_mode={journal_mode}; create table t(n, data);"
    script += "insert into t select value, randomblob(900) from generate_series(1, 100);" * 8
    script += "delete from t where n % 2; vacuum; begin; delete from t; rollback;"
    run("sqlite3", "-bail", mnt / "db", script)
    assert_everywhere(mnt, {"db": (mnt / "db").read_bytes()})
    check = "pragma integrity_check; select count(*) from t"
    assert run("sqlite3", uploaded(mnt) / "db", check).stdout.split() == ["ok", "400"]


def test_make(share, mount, mode, habits):
    share.write("Makefile", "main: main.o lib.a\nlib.a: answer.o\n\t$(AR) rcs $@ $^\n")
    share.write("main.c", "int answer(void); int main(void) { return answer(); }\n")
    mnt = mount(mode)
    for answer in (41, 42):
        time.sleep(habits.time_step_ns / 1e9)  # make cannot see an edit within one step
        (mnt / "answer.c").write_text(f"int answer(void) {{ return {answer}; }}\n")
        run("make", "-j2", "-C", mnt)
        assert run(mnt / "main", check=False).returncode == answer
        assert_everywhere(mnt, snapshot(mnt))
        run("make", "--question", "-C", mnt)


@pytest.mark.concurrent
def test_fio(mount, mode, tmp_path):
    mnt = mount(mode)
    job = "fio --name=job --numjobs=2 --size=3M --rw=randwrite --bsrange=4k-96k --verify=crc32c"
    run(*job.split(), "--fsync=40", f"--directory={mnt}", cwd=tmp_path)
    run(*job.split(), "--verify_only", f"--directory={uploaded(mnt)}", cwd=tmp_path)


@pytest.mark.concurrent
@pytest.mark.parametrize(
    ("seed", "steps"),
    [(1, 500), *(pytest.param(seed, 5000, marks=pytest.mark.full) for seed in range(2, 8))],
)
def test_random_operations_on_one_file(share, mount, mode, tmp_path, seed, steps):
    write_file(tmp_path / "model", share.write("file", 400 * KB))
    mnt = mount(mode, seed % 2 == 0 and "journal_size=2M")
    exerciser = Path(__file__).with_name("exercise_file.py")
    run(sys.executable, exerciser, mnt / "file", tmp_path / "model", seed, steps, timeout=900)
    expected = {"file": (tmp_path / "model").read_bytes()}
    assert_everywhere(mnt, expected)
    assert_everywhere(mnt.remount(), expected)


def details(top):
    """For each file its bytes, its names, its attributes, and whether it is mostly a hole."""
    files = {path.relative_to(top): path for path in Path(top).rglob("*") if path.is_file()}
    found = {name: path.stat() for name, path in files.items()}
    return {
        name: (
            path.read_bytes(),
            {other for other in files if found[other].st_ino == found[name].st_ino},
            found[name].st_nlink,
            {key: os.getxattr(path, key) for key in set(os.listxattr(path)) - {"user.DOSATTRIB"}},
            found[name].st_blocks * 512 < found[name].st_size / 2,
        )
        for name, path in files.items()
    }


@pytest.mark.smb2
@pytest.mark.parametrize(
    "command",
    [
        'rsync -aHXS "$1/" "$2/a" && rsync -aHXS "$2/a/" "$2/b"',
        'cp -a "$1" "$2/a" && cp -al "$2/a" "$2/b" && rm -r "$2/a/folder0"*',
        'tar -C "$1" --xattrs -cS . | tar -C "$2" --xattrs -x',
        'qemu-img convert -O qcow2 "$1/image" "$2/a" && qemu-img convert "$2/a" "$2/b"',
    ],
    ids=["rsync", "cp", "tar", "qemu-img"],
)
def test_links_attributes_and_holes_are_copied(share, mount, mode, tree, tmp_path, command):
    write_file(tree / "folder0-file", 10 * KB)
    for name in ("twin", "triplet"):
        os.link(tree / "large", tree / name)
    for name in ("large", "empty"):
        os.setxattr(tree / name, "user.origin", name.encode())
    with open(tree / "image", "wb") as image:
        image.truncate(16 << 20)
        os.pwrite(image.fileno(), b"data" * 1000, 5 << 20)
    local, mnt = tmp_path / "local", mount(mode)
    local.mkdir()
    for top in (local, mnt):
        run("sh", "-c", command, "sh", tree, top)
    assert details(mnt) == details(local)
    assert details(uploaded(mnt)) == details(local)
