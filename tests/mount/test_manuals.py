"""--help, the man pages, completion, the units and `meson install` keep up with the programs."""

import os
import re
import shlex

import pytest
from machine import Terminal

from rig import BUILD, CTL, MOUNT, ROOT, run


def words(text):
    return set(re.findall(r"-{0,2}\w+", text))


def manual(name):
    return words((ROOT / "man" / name).read_text().replace("\\_", "_"))


def ctl_help():
    text = run(CTL, "--help").stdout
    commands = set(re.findall(r"^  (\w+) ", text, re.MULTILINE))
    assert {"status", "discard"} <= commands
    return commands, set(re.findall(r"--\w+", text))


def test_every_mount_option_is_in_the_help_and_the_man_page():
    table = (ROOT / "src/config/option_table.c").read_text()
    rows = re.findall(r'(?:FLAG\(|VALUE\(|INERT\(\w+,)\s*((?:"[^"]*"\s*)+),', table)
    options = words(" ".join(rows))
    assert {"credentials", "writeback", "nounix", "multiuser"} <= options
    text = run(MOUNT, "--help").stdout
    assert not options - words(text)
    assert not (options | set(re.findall(r"--\w+", text))) - manual("cifscache-mount.8.scd")


def test_every_command_is_in_the_man_page_and_the_completions():
    commands, flags = ctl_help()
    assert not (commands | flags) - manual("cifscachectl.1.scd")
    for shell in ("bash", "zsh"):
        script = ROOT / f"contrib/completion/cifscachectl.{shell}"
        assert not (commands | flags) - words(script.read_text())


def test_help_fits_a_terminal_and_the_versions_agree():
    versions = set()
    for program in (MOUNT, CTL):
        assert max(map(len, run(program, "--help").stdout.splitlines())) < 80
        versions.add(run(program, "--version").stdout.split()[1])
    assert len(versions) == 1


def test_shells_complete_commands_flags_and_paths(tmp_path):
    (tmp_path / "some-file").touch()
    (tmp_path / "_cifscachectl").symlink_to(ROOT / "contrib/completion/cifscachectl.zsh")
    shells = {
        ("bash", "--norc"): f". {ROOT}/contrib/completion/cifscachectl.bash",
        ("zsh", "-f"): f"fpath+={tmp_path}; autoload compinit; compinit -u -D",
    }
    for shell, setup in shells.items():
        with Terminal(*shell, env={"HOME": str(tmp_path), "PS1": "ready:"}) as terminal:
            terminal.expect("ready:")
            terminal.type(f'{setup}; cd {tmp_path}; cifscachectl() {{ echo "<$*>"; }}\n')
            terminal.type("echo $((6*7))x\n")
            terminal.expect("42x")
            terminal.type("cifscachectl wa\t--meta\tsom\t\n")
            terminal.expect("<warm --metadata some-file>")


@pytest.mark.parametrize("unit", ["cifscache@", "cifscache-user@"])
def test_a_unit_makes_its_mount_point_but_no_folder_named_like_home(unit, tmp_path):
    text = (ROOT / f"contrib/systemd/{unit}.service.in").read_text()
    (line,) = re.findall(r"^ExecStartPre=-(.*)$", text, re.MULTILINE)
    for point in ("~/nas", "$HOME/nas", f"{tmp_path}/my mounts/nas"):
        run("env", f"MOUNTPOINT={point}", *shlex.split(line.replace("$$", "$")), cwd=tmp_path)
    assert os.listdir(tmp_path) == ["my mounts"] and (tmp_path / "my mounts/nas").is_dir()


def test_install_honours_the_prefix_and_destdir(tmp_path, share, mount):
    run("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", tmp_path / "root")
    top = tmp_path / "root/usr/local"
    assert os.listdir(tmp_path / "root") == ["usr"] and os.listdir(top.parent) == ["local"]
    for helper in ("mount.cifscache", "mount.fuse.cifscache"):
        assert os.readlink(top / "sbin" / helper) == "/usr/local/bin/cifscache-mount"
    assert "/usr/local/bin/" in (top / "lib/systemd/system/cifscache@.service").read_text()
    assert (top / "share/man/man1/cifscachectl.1").exists()

    share.write("file", "content")
    mnt = mount(wrapper=["sh", "-c", f'shift; exec {top}/bin/cifscache-mount "$@"', "sh"])
    assert (mnt / "file").read_text() == "content"
    programs = {os.readlink(f"/proc/{pid}/exe") for pid in mnt.children()}
    assert f"{top}/libexec/cifscache/cifscache-worker" in programs
