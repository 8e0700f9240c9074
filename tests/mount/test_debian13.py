"""Debian 13, with its Samba and libfuse; and workers that do not grow, there and on this machine.

The root of that system is kept between runs, in the build directory or at CIFSCACHE_DEBIAN13.
"""

import fcntl
import os
import platform
import re
import shutil
from pathlib import Path

import pytest

from rig import BUILD, KB, ROOT, read_tree, run, system

pytestmark = [pytest.mark.full, pytest.mark.plain]

SUITE = "trixie"
TEST_PACKAGES = ("python3-pytest", "git", "iproute2", "make", "rsync", "sqlite3")
REQUESTS = 100_000

TESTS = (
    "test_security.py::test_dfs_links_are_followed",
    "test_security.py::test_a_dfs_proxy_leads_every_worker_to_its_target",
    "test_security.py::test_seal_encrypts_every_request",
    "test_debian13.py::test_a_tree_is_read_and_written",
    "test_debian13.py::test_workers_do_not_grow",
)

# The namespaces take every mount and process with them, however the command ends. Unlike chroot,
# pivot_root lets go of the other tests' mounts, and holds for a test that uses nsenter.
ENTER = """\
mount --bind "$1" "$1"
cd "$1"
shift
mount -t proc proc proc
mount --rbind /dev dev
mount --rbind /sys sys
mount -t tmpfs none run
pivot_root . mnt
umount --lazy --no-canonicalize /mnt
cd /cifscache
exec env -i PATH=/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 CIFSCACHE_BUILD=/build "$@"
"""

# A copy of another test's mount would keep its daemon alive for as long as this takes.
LET_GO = """\
findmnt -rno TARGET -t fuse.cifscache | xargs -r umount --lazy --no-canonicalize -i
exec "$@"
"""

COMPILE = """\
source contrib/common.sh
configure /build -Dtests=true -Dfaults=true -Dchecks=true -Dwerror=true
compile /build "${rig_programs[@]}"
"""


def mirror():
    """Where this machine gets its own release of Debian."""
    release = platform.freedesktop_os_release()
    if release["ID"] == "debian":
        wanted = (f"Release: {release['VERSION_CODENAME']}", "Component: main")
        query = ("apt-get", "indextargets", "--format=$(REPO_URI)", *wanted)
        # The origin is known only where apt has fetched its lists.
        for more in ("Origin: Debian", "--no-release-info"):
            if found := run(*query, more).stdout.split():
                return found[0]
    return pytest.skip("this machine's apt sources name no mirror of Debian")


def packages():
    lines = map(str.split, (ROOT / "contrib/packages.txt").read_text().splitlines())
    listed = [name for line in lines if line[:1] in (["build"], ["rig"]) for name in line[1:]]
    return ",".join(sorted({*listed, *TEST_PACKAGES}))


def bootstrap(root):
    """Makes the system, unless it is there with the packages that the project needs now."""
    stamp = root.parent / "packages"
    if root.exists() and stamp.exists() and stamp.read_text() == packages():
        return
    source = f"deb {mirror()} {SUITE} main"
    stamp.unlink(missing_ok=True)
    run("rm", "-rf", "--one-file-system", root, timeout=600)
    run(
        *("unshare", "--mount", "--pid", "--kill-child", "--mount-proc"),
        *("sh", "-c", LET_GO, "sh"),
        *("mmdebstrap", "--variant=apt", f"--include={packages()}"),
        *("--dpkgopt=path-exclude=/usr/share/doc/*", "--dpkgopt=force-unsafe-io"),
        *(SUITE, root, source),
        timeout=900,
    )
    stamp.write_text(packages())


@pytest.fixture
def debian13():
    """debian13(*command) runs in that system, in a copy of this checkout."""
    folder = Path(os.environ.get("CIFSCACHE_DEBIAN13", BUILD / "debian13")).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    root = folder / "root"

    def inside(*command):
        enter = ("unshare", "--mount", "--pid", "--kill-child", "sh", "-ec", ENTER, "sh", root)
        return run(*enter, *command, timeout=1200).stdout

    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        bootstrap(root)
        own = [path.relative_to(ROOT) for path in (BUILD, folder) if path.is_relative_to(ROOT)]
        left_out = [f"--exclude=/{name}" for name in (".*", "build*", *own)]
        # By content and without times, so that ninja rebuilds what differs from any last checkout.
        run("rsync", "-rlpc", "--delete", *left_out, f"{ROOT}/", root / "cifscache")
        yield inside


def test_the_project_builds_and_runs_on_debian_13(debian13):
    assert debian13("smbd", "--version").startswith("Version 4.22.")
    debian13("bash", "-ec", COMPILE)
    tests = ("python3", "-B", "-m", "pytest", "-c", "tests/pytest.ini", "-q")
    print(debian13(*tests, "-m", "smoke", "tests/mount"))
    print(debian13(*tests, "--full", "-rP", *(f"tests/mount/{name}" for name in TESTS)))


PLAIN_AND_DFS = pytest.mark.parametrize(
    "kind", ["plain", pytest.param("dfs", marks=pytest.mark.share_conf("msdfs root = yes"))]
)


@PLAIN_AND_DFS
@pytest.mark.parametrize("options", ["", "sign", "seal", "writeback"])
def test_a_tree_is_read_and_written(share, mount, kind, options):
    files = share.make_tree("tree", folders=4, files=5)
    files["big"] = share.write("tree/big", 9000 * KB)
    mnt = mount(options)
    assert read_tree(mnt / "tree") == files

    shutil.copytree(mnt / "tree", mnt / "copy", copy_function=shutil.copyfile)
    (mnt / "copy/draft").write_bytes(b"new")
    (mnt / "copy/draft").replace(mnt / "copy/big")
    shutil.rmtree(mnt / "tree")
    mnt.ctl("sync", mnt)
    assert os.listdir(share) == ["copy"]
    assert read_tree(share / "copy") == files | {"big": b"new"}


def heap_bytes(pid):
    """What it has allocated and touched. Unlike PSS, this does not depend on other processes."""
    status = Path(f"/proc/{pid}/status").read_text()
    return KB * sum(map(int, re.findall(r"^(?:RssAnon|VmSwap):\s+(\d+)", status, re.MULTILINE)))


@PLAIN_AND_DFS
def test_workers_do_not_grow(share, relay, mount, kind):
    files = share.make_tree("tree", folders=3, files=4, size=KB)
    mnt = mount("cache=none,actimeo=0,connections=1")

    def work(requests):
        relay.clear()
        while relay.counts().requests < requests:
            assert read_tree(mnt / "tree") == files
            assert not (mnt / "missing").exists()
            (mnt / "folder").mkdir()
            (mnt / "folder/draft").write_bytes(b"text")
            (mnt / "folder/draft").rename(mnt / "folder/final")
            assert (share / "folder/final").read_bytes() == b"text"
            shutil.rmtree(mnt / "folder")
        return {pid: heap_bytes(pid) for pid in mnt.worker_processes() if system.is_running(pid)}

    before = work(REQUESTS // 20)
    after = work(REQUESTS)
    assert before.keys() <= after.keys(), "a worker was replaced, which would hide its growth"
    growth = max(after[pid] - before[pid] for pid in before)
    print(f"{kind}: a worker grew by at most {growth // KB} KiB")
    # One smallest block of malloc for each compound of four requests would be 780 KiB.
    assert growth <= 512 * KB
