"""`cifscachectl check` tries a server, says what to set, and leaves nothing behind."""

import json

import pytest
from writing import wait_for_watch

from rig import FAT_STEP, PASSWORD, USERNAME, read_tree


def check(mnt, folder=""):
    done = mnt.ctl("check", "--json", mnt / folder, check=False)
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["safe"] else 1)
    return report, {each["name"]: each["result"] for each in report["checks"]}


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


def test_a_file_is_refused(share, mount):
    share.write("file", 1)
    mnt = mount()
    done = mnt.ctl("check", mnt / "file", check=False)
    assert done.returncode == 1 and "Not a directory" in done.stderr
