"""`cifscachectl check` tries a server, says what to set, and leaves nothing behind."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from statuses import NOT_SUPPORTED
from writing import wait_for_watch

from rig import FAT_STEP, PASSWORD, USERNAME, read_tree, wait_until

DATA_BYTES = 300001


def check(mnt, folder=""):
    done = mnt.ctl("check", "--json", mnt / folder, check=False)
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["safe"] else 1)
    return report, {each["name"]: each["result"] for each in report["checks"]}


def verdict(report, name):
    return next((c["result"], c["option"]) for c in report["checks"] if c["name"] == name)


def check_with_damage(share, relay, mnt, name, nth_ioctl):
    """Spoils a trial's file after the server has worked on it, and before the mount reads it."""

    def finished_file():
        for path in share.path.glob(f"cifscache-check-*/{name}"):
            data = path.read_bytes()
            if len(data) == DATA_BYTES and not data[0] and data[-1]:
                return path
        return None

    relay.withhold("IOCTL", nth_ioctl)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(check, mnt)
        try:
            wait_until(finished_file, what="the server has done its part")
            with finished_file().open("r+b") as file:
                file.write(b"wrong")
        finally:
            relay.resume()
        return running.result()[0]


@pytest.mark.smb2
def test_everything_works_on_samba(share, mount):
    share.write("dir/file", 10)
    before = read_tree(share.path)
    mnt = wait_for_watch(mount())
    report, results = check(mnt, "dir")
    assert report["safe"] and set(results.values()) == {"works"}
    assert read_tree(share.path) == before
    assert [each.name for each in (mnt / "dir").iterdir()] == ["file"]
    assert "Nothing is unsafe" in mnt.ctl("check", mnt).stdout


def test_the_report_holds_no_names(share, mount):
    share.write("Accounts/salaries", 10)
    mnt = mount()
    text = json.dumps(check(mnt, "Accounts")[0])
    for secret in ("Accounts", "salaries", "127.0.0.1", share.name, USERNAME, PASSWORD):
        assert secret not in text


@pytest.mark.parametrize(
    "option", ["ro", pytest.param("", marks=pytest.mark.share_conf("read only = yes"))]
)
def test_without_the_right_to_write_it_only_looks(share, relay, mount, option):
    share.write("File", 10)
    report, results = check(mount(option))
    assert report["safe"]
    assert (results["data"], results["listing"], results["case"]) == ("skipped", "works", "works")
    assert relay.counts()["WRITE"] == 0
    assert [each.name for each in share.path.iterdir()] == ["File"]


@pytest.mark.share_conf("case sensitive = yes")
def test_nocase_on_a_case_sensitive_share_is_unsafe(mount):
    mnt = mount("nocase")
    report, results = check(mnt)
    assert not report["safe"] and results["case"] == "unsafe"
    assert "leave out nocase" in mnt.ctl("check", mnt, check=False).stdout


@pytest.mark.smb2
def test_coarse_times_and_lagging_listings_are_found(relay, mount):
    relay.round_times(FAT_STEP)
    relay.lag_listings()
    report, results = check(mount())
    assert report["safe"]
    assert (results["times"], results["current_listings"]) == ("limited", "limited")
    assert report["profile"]["time_step_ns"] == FAT_STEP
    assert report["profile"]["current_listings"] is False


@pytest.mark.smb2
def test_a_wrong_copy_is_safe_only_without_writing(share, relay, mount):
    report = check_with_damage(share, relay, mount("connections=1"), "Copy", nth_ioctl=2)
    assert verdict(report, "server_copy") == ("unsafe", "ro")


@pytest.mark.smb2
def test_a_good_listing_in_one_folder_vouches_for_no_other(share, relay, mount):
    share.write("tried/file", 10)
    data = share.write("other/log", 10, age=120)
    mnt = mount("actimeo=600", "nowatch", "noprefetch")
    assert (mnt / "other/log").read_bytes() == data
    report, results = check(mnt, "tried")
    assert results["current_listings"] != "unsafe"
    assert report["profile"]["current_listings"] is not True

    relay.freeze_entry("other/log", (share / "other/log").stat())
    data = share.write("other/log", 20, age=60)
    mnt.remount()
    assert [each.name for each in (mnt / "other").iterdir()] == ["log"]
    assert (mnt / "other/log").read_bytes() == data


@pytest.mark.smb2
def test_a_range_that_is_not_zeroed_is_unsafe(share, relay, mount):
    report = check_with_damage(share, relay, mount("connections=1"), "Zeroed", nth_ioctl=4)
    assert verdict(report, "zeroing") == ("unsafe", "ro")


@pytest.mark.smb2
@pytest.mark.parametrize(
    "leases", ["leases", pytest.param("none", marks=pytest.mark.share_conf("oplocks = no"))]
)
def test_locks_are_tried_on_the_server(share, relay, mount, leases):
    report, _ = check(mount())
    assert verdict(report, "locks") == ("works", None)
    assert relay.counts()["LOCK"] and report["profile"]["locks"]
    assert not list(share.path.iterdir())


@pytest.mark.smb2
@pytest.mark.share_conf("locking = no")
def test_locks_that_keep_nobody_out_are_unsafe(share, mount):
    result, option = verdict(check(mount())[0], "locks")
    assert result == "unsafe" and option.startswith("nobrl")
    assert verdict(check(mount("nobrl"))[0], "locks") == ("limited", None)
    assert not list(share.path.iterdir())


@pytest.mark.smb2
@pytest.mark.parametrize(
    ("command", "name", "option"), [("LOCK", "locks", "nobrl"), ("IOCTL", "zeroing", None)]
)
def test_a_server_may_lack_locks_or_zeroing(share, relay, mount, command, name, option):
    mnt = mount("connections=1")
    relay.fail_with(NOT_SUPPORTED, command, count=1000)
    report, _ = check(mnt)
    assert report["safe"] and verdict(report, name) == ("limited", option)
    assert not list(share.path.iterdir())


@pytest.mark.smb2
@pytest.mark.parametrize("habits", ["windows", "cluster", "nas", "desktop"], indirect=True)
def test_locks_and_zeroing_work_on_imitated_servers(share, mount, habits):
    _, results = check(mount())
    assert (results["locks"], results["zeroing"]) == ("works", "works")
    assert not list(share.path.iterdir())


def test_the_library_has_neither_locks_nor_zeroing(share, mount):
    report, _ = check(mount("backend=library"))
    assert report["safe"]
    assert verdict(report, "locks") == ("limited", "nobrl")
    assert verdict(report, "zeroing") == ("limited", None)
    assert not list(share.path.iterdir())


def test_a_file_is_refused(share, mount):
    share.write("file", 1)
    mnt = mount()
    done = mnt.ctl("check", mnt / "file", check=False)
    assert done.returncode == 1 and "Not a directory" in done.stderr
