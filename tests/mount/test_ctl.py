"""cifscachectl, and the options that go with it."""

import contextlib
import json
import os
import re
import socket
import time
from pathlib import Path

import pytest
from machine import Terminal

from rig import CTL, KB, MB, read_tree, run, wait_until

COLOUR = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]")


def listing(mnt, name=""):
    entries = json.loads(mnt.ctl("ls", "--json", mnt / name).stdout)
    return {entry["name"]: entry for entry in entries}


def cached(mnt, name=""):
    """The files of a folder that are wholly in the cache."""
    entries = listing(mnt, name).values()
    return {each["name"] for each in entries if each["size"] and each["cached"] == each["size"]}


def job(mnt, *arguments, **options):
    (outcome,) = json.loads(mnt.ctl("--json", *arguments, **options).stdout)
    return outcome


def metrics(text):
    samples = re.findall(r"^cifscache_(\w+)\{.*\} (\S+)$", text, re.MULTILINE)
    assert len(samples) == len(text.splitlines()) / 3
    return {name: float(value) for name, value in samples}


def assert_fits(terminal):
    assert max(map(len, COLOUR.sub("", terminal.text()).splitlines())) < 80, terminal.text()


@pytest.mark.smoke
def test_status_and_metrics_count_what_was_read(share, mount):
    share.write("folder/file", MB)
    mnt = mount("cache_size=100M")
    (mnt / "folder/file").read_bytes()
    (mnt.remount() / "folder/file").read_bytes()

    status = json.loads(mnt.ctl("status", "--json", ".", cwd=mnt / "folder").stdout)
    expected = {"mount_point": str(mnt), "source": share.unc, "restarts": 0, "state": "online"}
    assert mnt.daemon_pid in mnt.children()
    expected |= {"hit_ratio": 1, "pending_uploads": 0, "conflicts": 0, "refused": 0}
    assert expected.items() <= status.items()
    assert status["bytes_saved"] >= MB and status["connections"] >= 1
    assert MB == status["cache"]["live"] <= status["cache"]["used"]
    assert status["cache"]["limit"] == 100 * MB
    wait_until(lambda: mnt.status()["watch"])

    text = mnt.ctl("status", mnt).stdout
    assert "online" in text and "100% of reads" in text and "\x1b" not in text
    with Terminal(CTL, "status", mnt) as terminal:
        assert terminal.wait() == 0 and "\x1b[32m" in terminal.text()
        assert_fits(terminal)
    values = metrics(mnt.ctl("metrics", mnt).stdout)
    assert (values["online"], values["hit_bytes_total"]) == (1, status["bytes_saved"])
    assert json.loads(mnt.ctl("metrics", "--json", mnt).stdout)["cifscache_online"] == 1


def test_a_mount_is_found_without_touching_it(share, relay, mount, tmp_path):
    share.write("folder/file", KB)
    mnt = mount("hard")
    (tmp_path / "link").symlink_to(mnt / "never/looked/up")
    (tmp_path / "bound").mkdir()
    run("mount", "--bind", mnt / "folder", tmp_path / "bound")
    assert '"file"' in mnt.ctl("ls", "--json", tmp_path / "bound").stdout
    run("umount", "--lazy", tmp_path / "bound")
    relay.silence()
    assert share.unc in mnt.ctl("status", tmp_path / "link/below", timeout=10).stdout


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ([], 2, "a command is needed"),
        (["stauts"], 2, "did you mean 'status'"),
        (["warm"], 2, "warm PATH"),
        (["ls", "--metadata", "/"], 2, "does not take --metadata"),
        (["top", "-d", "nan", "/"], 2, "--interval"),
        (["warm", "/proc/x"], 1, "not in a cifscache mount"),
    ],
)
def test_mistakes_are_named(arguments, code, message):
    result = run(CTL, *arguments, check=False)
    assert result.returncode == code and message in result.stderr


def socket_name(mnt):
    descriptors = set()
    for link in Path(f"/proc/{mnt.daemon_pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            descriptors.add(os.readlink(link))
    rows = (line.split() for line in Path("/proc/net/unix").read_text().splitlines())
    names = [row[-1] for row in rows if f"socket:[{row[6]}]" in descriptors]
    return next((name[1:] for name in names if name.startswith("@cifscache/")), None)


def test_other_users_are_refused(mount, ordinary_user):
    mnt = mount()
    name = wait_until(lambda: socket_name(mnt))
    as_user = ["setpriv", f"--reuid={ordinary_user.uid}", "--clear-groups", "--regid=65534"]
    result = run(*as_user, ordinary_user.program(CTL), "status", mnt, check=False)
    assert result.returncode == 1 and "only root and the mount's owner" in result.stderr

    greet = "import socket, sys; s = socket.socket(socket.AF_UNIX); s.connect('\\0' + sys.argv[1]);"
    greet = ["/usr/bin/python3", "-c", f"{greet} print(s.recv(999).decode(), end='')", name]
    assert run(*as_user, *greet).stdout == ""
    assert str(mnt) in run(*greet).stdout


def test_bad_and_silent_clients_hold_up_nothing(mount):
    mnt = mount()
    name = "\0" + wait_until(lambda: socket_name(mnt))
    with socket.socket(socket.AF_UNIX) as silent, socket.socket(socket.AF_UNIX) as bad:
        silent.connect(name)
        bad.connect(name)
        bad.sendall(b'{"command": "ls", "paths": ["../.."]}\n')
        assert json.loads(bad.makefile().readlines()[-1])["errno"] != 0
        assert mnt.status()["mounted"]
        mnt.unmount()


def test_ls_shows_which_parts_are_cached(share, mount):
    share.write("big", 32 * MB)
    share.write("folder/inner", KB)
    share.write("wide " + "日本語" * 20 + "\x9b2J", 0)
    mnt = mount("noprefetch")
    with open(mnt / "big", "rb") as big:
        big.read(2 * MB)
    wait_until(lambda: listing(mnt)["big"]["map"].startswith("99"))
    entries = listing(mnt)
    assert entries["big"]["map"].endswith("0") and entries["folder"]["directory"]
    assert list(listing(mnt, "folder/inner")) == ["inner"]
    with Terminal(CTL, "ls", mnt) as terminal:
        assert terminal.wait() == 0
        assert "█" in terminal.text() and "…" in terminal.text() and "\x9b" not in terminal.text()
    missing = mnt.ctl("ls", mnt / "missing", check=False)
    assert missing.returncode == 1 and "No such file" in missing.stderr


@pytest.mark.concurrent
def test_warm_fetches_everything_once_and_evict_drops_it(share, relay, mount):
    tree = share.make_tree() | {"big": share.write("tree/big", 5 * MB)}
    size = sum(map(len, tree.values()))
    mnt = mount()
    job(mnt, "warm", "--metadata", mnt)
    assert relay.counts().read_bytes == 0

    outcome = job(mnt, "warm", mnt / "tree")
    assert (outcome["files"], outcome["bytes"], outcome["error"]) == (len(tree), size, None)
    assert "Warmed 101 files" in mnt.ctl("warm", mnt).stdout
    assert read_tree(mnt.remount() / "tree") == tree
    assert relay.counts().read_bytes == size

    mnt.ctl("evict", mnt / "tree/big")
    assert cached(mnt, "tree") == set()
    assert len(cached(mnt, "tree/dir000")) == 10
    assert (mnt.remount() / "tree/big").read_bytes() == tree["big"]
    assert relay.counts().read_bytes == size + 5 * MB


def test_warm_takes_lists_as_people_save_them(share, mount, tmp_path):
    names = ["plain", "with space", "#recycle", "quoted", "back", "unc", "url ä", "nul\u00a0"]
    for name in [*names, "unlisted"]:
        share.write(f"d/{name}", KB)
    mount()  # of the same share, but not the one that the command runs in
    mnt = mount()
    lines = [
        "\ufeff# to take along",
        "plain",
        "",
        f"  {mnt}/d/with space ",
        "#recycle",
        '"./quoted"',
        "..\\d\\back",
        "missing",
        f'"{share.unc.upper()}/d/unc"'.replace("/", "\\"),
        f"file://{mnt}/d/url%20%C3%A4",
        "Z:\\d\\unlisted",
    ]
    saved = tmp_path / "list.txt"
    saved.write_bytes("\r\n".join(lines).encode())
    result = mnt.ctl("warm", "--from", saved, cwd=mnt / "d", check=False)
    assert result.returncode == 1
    assert re.fullmatch(r".*list.txt:11: Z: .*\n.*/d/missing: No such file.*\n", result.stderr)
    mnt.ctl("warm", "-0", "--from=-", input=f"{mnt}/d/{names[-1]}\0")
    assert cached(mnt, "d") == set(names)

    saved.write_text("plain\n", encoding="utf-16")
    assert "UTF-16" in mnt.ctl("warm", "--from", saved, check=False).stderr


def test_long_work_shows_progress_and_stops_on_ctrl_c(share, relay, mount):
    share.write("big", 60 * MB)
    relay.set_link((40, 1))
    mnt = mount()
    with Terminal(CTL, "warm", mnt) as terminal:
        terminal.interrupt_at(" left")
        assert_fits(terminal)
    assert relay.settle(quiet=0.5).read_bytes < 40 * MB

    with Terminal(CTL, "warm", mnt) as terminal:
        terminal.expect("files")
        mnt.unmount()
        assert terminal.wait() == 1 and "unmounted" in terminal.text()


@pytest.mark.concurrent
def test_pins_persist_resist_eviction_and_follow_the_server(share, relay, mount):
    share.write("keep/old", MB)
    share.write("scan", 40 * MB)
    mnt = mount("cache_size=24M")
    refused = mnt.ctl("pin", mnt / "scan", check=False)
    assert refused.returncode == 1 and "do not fit" in refused.stderr
    refused = mnt.ctl("pin", mnt / "keep", mnt / "missing", check=False)
    assert "nothing was pinned" in refused.stderr and not refused.stdout
    assert "only a part stays" in mnt.ctl("warm", mnt / "scan", check=False).stderr
    mnt.ctl("pin", mnt / "keep/old", mnt / "keep", mnt / "KEEP")
    assert mnt.remount().status()["pins"] == ["keep"]
    assert "unpin it first" in mnt.ctl("evict", mnt / "keep", check=False).stderr
    assert "pinned folder" in mnt.ctl("unpin", mnt / "keep/old", check=False).stderr
    for _ in range(2):
        (mnt / "scan").read_bytes()
        mnt.drop_kernel_caches("scan")
    assert cached(mnt, "keep") == {"old"} and listing(mnt, "keep")["old"]["pinned"]

    before = relay.counts().read_bytes
    expected = {"old": share.put("keep/old", 300 * KB), "new": share.put("keep/new", 200 * KB)}
    wait_until(lambda: relay.counts().read_bytes - before >= 500 * KB, what="it follows by itself")
    wait_until(lambda: cached(mnt, "keep") == {"old", "new"})
    assert read_tree(mnt / "keep") == expected

    mnt.ctl("unpin", mnt / "keep")
    assert mnt.remount().status()["pins"] == []


def test_a_pin_survives_the_loss_of_the_cache(share, mount):
    share.write("keep/file", 100 * KB)
    mnt = mount()
    mnt.ctl("pin", mnt / "keep")
    mnt.unmount()
    mnt.delete_cache()
    mnt.start()
    wait_until(lambda: cached(mnt, "keep") == {"file"})


def test_refresh_finds_an_edit_that_kept_size_and_time(share, mount):
    share.write("folder/file", "before")
    mnt = mount("nowatch,actimeo=600")
    assert read_tree(mnt / "folder") == {"file": b"before"}
    times = (share / "folder/file").stat()
    (share / "folder/file").write_text("after!")
    os.utime(share / "folder/file", ns=(times.st_atime_ns, times.st_mtime_ns))
    share.write("folder/new", "new")
    assert read_tree(mnt / "folder") == {"file": b"before"}
    mnt.ctl("refresh", mnt)
    assert read_tree(mnt / "folder") == {"file": b"after!", "new": b"new"}


def test_verify_drops_a_damaged_block(share, mount):
    data = share.write("file", 8 * MB)
    mnt = mount()
    mnt.ctl("warm", mnt)
    assert "no damage" in mnt.remount().ctl("verify", mnt).stdout
    (stored,) = (p for p in mnt.cache_dir.rglob("*") if p.is_file() and data[:99] in p.read_bytes())
    with open(stored, "r+b") as file:
        file.seek(MB)
        file.write(b"damage")
    assert job(mnt, "verify", mnt, check=False)["failures"] == 1
    assert 7 * MB < listing(mnt)["file"]["cached"] < 8 * MB
    assert job(mnt, "verify", mnt)["failures"] == 0
    assert (mnt / "file").read_bytes() == data


def test_export_saves_more_refused_files_than_status_names(share, mount, tmp_path):
    (share / "locked").mkdir()
    files = {f"file{number}": b"%d" % number for number in range(105)}
    run("chattr", "+i", share / "locked")
    try:
        mnt = mount("writeback")
        for name, data in files.items():
            (mnt / "locked" / name).write_bytes(data)
        assert len(job(mnt, "sync", mnt, check=False)["failed"]) == len(files)
        with Terminal(CTL, "status", mnt) as terminal:
            terminal.expect("and 100 more")
            assert_fits(terminal)
        assert listing(mnt, "locked")["file0"]["pending"]

        mnt.ctl("export", mnt / "locked", tmp_path / "saved")
        again = mnt.ctl("export", mnt / "locked/file7", tmp_path / "saved", check=False)
        assert again.returncode == 1 and "File exists" in again.stderr
        assert read_tree(tmp_path / "saved") == files
        assert "105 changes" in mnt.ctl("discard", mnt).stdout
        mnt.ctl("sync", mnt)
    finally:
        run("chattr", "-i", share / "locked")


def test_top_shows_rates_and_the_busiest_file(share, relay, mount):
    share.write("movie", 4 * MB)
    mnt = mount()
    with Terminal(CTL, "top", "-d0.1", mnt) as terminal:
        terminal.expect("Download")
        (mnt / "movie").read_bytes()
        terminal.expect("movie")
        terminal.expect("█\x1b[0m\x1b[K")
        terminal.type("q")
        assert terminal.wait() == 0 and terminal.text().endswith("\x1b[?1049l")
    frames = mnt.ctl("top", "--json", "-n2", "-d0.1", mnt).stdout.splitlines()
    assert [json.loads(frame)["download_bytes_per_second"] for frame in frames] == [0, 0]


def test_bwlimit_slows_warming_and_not_reading(share, relay, mount):
    share.write("warmed", 60 * MB)
    data = share.write("read", 40 * MB)
    mnt = mount("bwlimit=1M")
    started = time.monotonic()
    with Terminal(CTL, "warm", mnt / "warmed"):
        wait_until(lambda: relay.counts().read_bytes >= 2 * MB)
        assert relay.counts().read_bytes <= (time.monotonic() - started + 2) * MB
        assert (mnt / "read").read_bytes() == data
        assert listing(mnt)["warmed"]["cached"] < 20 * MB


def test_nocache_keeps_no_data_of_what_matches(share, relay, mount):
    files = {name: share.write(name, 300 * KB) for name in ("a/disk.ISO", "tmp/file", "a/kept")}
    mnt = mount("nocache=*.iso,nocache=/tmp")
    assert read_tree(mnt) == files
    mnt.ctl("warm", mnt)
    assert mnt.remount().status()["cache"]["live"] == 300 * KB
    assert cached(mnt, "a") == {"kept"}
    relay.clear()
    assert read_tree(mnt) == files
    assert relay.counts().read_bytes >= 600 * KB


def test_the_metrics_file_is_replaced_and_says_when_the_mount_ends(share, mount, tmp_path):
    share.write("a\uf020b/file", MB)  # a"b, as mapposix stores it
    file = tmp_path / "metrics/cifscache.prom"
    file.parent.mkdir()
    mnt = mount(f"metrics_file={file}", source=f'{share.unc}/a"b')
    wait_until(file.exists)
    with open(file) as first:
        (mnt / "file").read_bytes()
        mnt.unmount()
        assert metrics(first.read())["mounted"] == 1
    last = metrics(file.read_text())
    assert (last["mounted"], last["server_read_bytes_total"]) == (0, MB)
    assert f'source="{share.unc}/a\\"b"' in file.read_text()
    assert os.listdir(file.parent) == [file.name] and file.stat().st_mode & 0o777 == 0o644
