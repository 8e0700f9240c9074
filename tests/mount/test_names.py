"""Every listed name opens, and gives its own file."""

import os

import pytest

from rig import read_tree

PLAIN = [
    "ex%2Fample.txt",
    "50% off #1; a@b.txt",
    "%",
    "%00",
    "a+b=c&d,e",
    " leading space",
    "-rf",
    ".hidden",
    "...x",
    "it's [x] {y} (z) ~$^!`",
    "Grüße 日本語 🎬",
    "e\u0301 and \u00e9",
    "n" * 255,
    "語" * 85,
]
# What the kernel client stores on the server for each character that Windows forbids.
MAPPOSIX = {
    "why?.txt": "why\uf025.txt",
    "12:30.log": "12\uf02230.log",
    '*"<>|': "\uf021\uf020\uf023\uf024\uf027",
    "dot.": "dot\uf029",
    "space ": "space\uf028",
}
MAPCHARS = {"why?.txt": "why\uf03f.txt", "12:30.log": "12\uf03a30.log"}


def fill(share, names):
    """A file and a folder of each name. `names` maps ours to the server's."""
    files = {}
    for ours, theirs in names.items():
        files[f"files/{ours}"] = share.write(f"files/{theirs}", ours)
        files[f"folders/{ours}/inner"] = share.write(f"folders/{theirs}/inner", ours)
    return files


@pytest.mark.parametrize(
    ("option", "names"),
    [
        ("", {name: name for name in PLAIN}),
        ("", MAPPOSIX),
        ("mapchars", MAPCHARS),
        ("nomapposix", {name: name for name in MAPPOSIX.values()}),
    ],
    ids=["plain", "mapposix", "mapchars", "nomapposix"],
)
def test_names_come_back_as_they_are(share, mount, option, names):
    files = fill(share, names)
    mnt = mount(option)
    assert {name: (mnt / name).read_bytes() for name in files} == files
    assert read_tree(mnt) == files
    assert read_tree(mnt.remount()) == files


def test_names_that_the_server_mangles_still_open(share, mount):
    names = ["why?.txt", "12:30.log", "dot.", "con", "back\\slash", "new\nline"]
    contents = [share.write(name, name) for name in names]
    assert sorted(read_tree(mount()).values()) == sorted(contents)


@pytest.mark.parametrize(
    "name", ["dir\\file", "dir\\..\\dir\\file", "fil?", "*", "\udcff", "file:"]
)
def test_a_name_is_never_a_path_or_a_pattern(share, mount, name):
    share.write("dir/file", 1)
    share.write("file", 1)
    with pytest.raises(OSError):
        (mount() / name).read_bytes()


@pytest.mark.parametrize("first", ["listing", "lookup"])
def test_lookups_ignore_case_and_find_one_inode(share, relay, mount, first):
    data = share.write("Docs/Ärger.TXT", 5000)
    mnt = mount()
    if first == "listing":
        assert os.listdir(mnt / "Docs") == ["Ärger.TXT"]
    spellings = ["docs/ärger.txt", "DOCS/ÄRGER.TXT", "Docs/Ärger.TXT"]
    assert [(mnt / name).read_bytes() for name in spellings] == [data] * 3
    assert len({(mnt / name).stat().st_ino for name in spellings}) == 1
    assert relay.counts().read_bytes == len(data)
    assert read_tree(mnt) == {"Docs/Ärger.TXT": data}


def test_names_that_differ_only_in_case_are_different_files(share, mount):
    names = ["xt_mark.h", "xt_MARK.h", "straße", "strasse", "dir/a", "DIR/a"]
    files = {name: share.write(name, name) for name in names}
    mnt = mount()
    assert {name: (mnt / name).read_bytes() for name in names} == files
    assert read_tree(mnt) == files
    assert read_tree(mnt.remount()) == files
