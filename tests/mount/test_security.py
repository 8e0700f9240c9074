"""Logins, signing, encryption, dialects, and the ways to name a server."""

import contextlib
import errno
import os
import pwd
import time
from pathlib import Path

import pytest
from kdc import HOST, Kdc
from machine import own_network

from rig import MB, PASSWORD, USERNAME, MountError, wait_until

SECRET = b"attack at dawn " * 100


@pytest.fixture(autouse=True)
def network():
    """Name lookups and the default port lead nowhere. Autouse puts it before the servers."""
    with own_network():
        yield


@pytest.fixture
def server(request, make_server):
    """The shared server lives in another network."""
    marker = request.node.get_closest_marker("private_server")
    conf = list(marker.args) if marker else []
    if "kdc" in request.fixturenames:
        conf += request.getfixturevalue("kdc").server_conf
    return make_server(*conf)


@pytest.fixture
def kdc(tmp_path, monkeypatch):
    with contextlib.closing(Kdc(tmp_path / "kdc")) as kdc:
        monkeypatch.setenv("KRB5_CONFIG", kdc.env["KRB5_CONFIG"])
        monkeypatch.setenv("KRB5RCACHEDIR", str(kdc.folder))
        yield kdc


def refusal(mount, *options, **keywords):
    with pytest.raises(MountError) as failure:
        mount(*options, **keywords)
    assert failure.value.returncode == 32
    return failure.value.log


def assert_works(mnt, share, name="file"):
    """Both ways, and with a name that no cache has seen."""
    (mnt / name).write_bytes(SECRET)
    assert (share / name).read_bytes() == SECRET
    data = share.write(f"{name}.back", 300_000)
    assert wait_until((mnt / f"{name}.back").exists)
    assert (mnt / f"{name}.back").read_bytes() == data


def wait_for_state(mnt, state):
    wait_until(lambda: mnt.status()["state"] == state, what=f"the state is {state}")


@pytest.mark.private_server("map to guest = never", "guest ok = yes", "guest account = root")
def test_a_wrong_password_costs_one_attempt_and_is_no_guest_login(relay, mount):
    assert "login refused" in refusal(mount, f"user={USERNAME},pass=wrong")
    counts = relay.counts()
    assert (counts.total_connections, counts.failed_logins, counts.logins) == (1, 1, 0)


@pytest.mark.private_server("map to guest = bad user", "guest ok = yes", "guest account = root")
def test_a_guest_needs_no_login_and_cannot_be_protected(share, relay, mount):
    assert_works(mount("guest"), share)
    for protection in ("sign", "seal"):
        assert "guest" in refusal(mount, "guest", protection)
        # The server would make a guest of this one, and neither sign nor encrypt.
        refusal(mount, "user=unknown,pass=any", protection)


def test_a_login_refused_in_mid_life_waits_for_new_credentials(server, share, relay, mount):
    mnt = mount("actimeo=0")
    server.set_password("changed")
    relay.clear()
    relay.reset()
    wait_for_state(mnt, "refused")
    login = mnt.folder / "login"
    for _ in range(10):
        login.touch()
        with pytest.raises(OSError) as failure:
            (mnt / "new").write_text("text")
        assert failure.value.errno != errno.ENOENT
        time.sleep(0.15)
    assert relay.counts().failed_logins == 1

    login.write_text(f"username={USERNAME}\npassword=changed\n")
    wait_for_state(mnt, "online")
    assert_works(mnt, share)
    assert mnt.log().count("login refused") == 1
    assert "changed" not in mnt.log() and PASSWORD not in mnt.log()


def test_sessions_that_stand_outlast_a_change_of_password(server, share, relay, mount):
    tree = {f"large{n}": share.write(f"tree/large{n}", 4 * MB) for n in range(3)}
    relay.set_link((50, 5))
    mnt = mount("connections=4")
    server.set_password("changed")
    assert {name: (mnt / "tree" / name).read_bytes() for name in tree} == tree
    assert mnt.status()["state"] == "online"
    assert 1 <= relay.counts().failed_logins <= 2


def test_sign_signs_every_request(share, relay, mount):
    mnt = mount("sign")
    relay.clear()
    assert_works(mnt, share)
    counts = relay.settle()
    assert counts.signed >= counts.requests > 0


@pytest.mark.private_server("server signing = mandatory", "server smb encrypt = required")
def test_what_the_server_requires_needs_no_option(share, relay, mount):
    assert_works(mount(), share)
    assert relay.counts().encrypted > 0


@pytest.mark.parametrize("dfs", ["yes", "no"])
def test_seal_encrypts_every_request(server, share, relay, mount, dfs):
    server.restart([f"host msdfs = {dfs}"])
    assert_works(mount("seal"), share)
    counts = relay.counts()
    assert counts.encrypted > 0
    assert counts.requests == counts["TREE_CONNECT"] == counts["CHANGE_NOTIFY"] == 0


@pytest.mark.parametrize("conf", ["server smb encrypt = off", "server max protocol = SMB2_10"])
def test_seal_never_ends_in_clear_text(server, relay, mount, conf):
    mnt = mount("seal,timeout=1")
    server.restart([conf])
    wait_for_state(mnt, "offline")
    assert "encryption" in refusal(mount, "seal")
    assert relay.counts().requests == relay.counts()["TREE_CONNECT"] == 0


def test_vers_chooses_the_dialect(share, relay, mount):
    dialects = {"2.0": 0x202, "2.1": 0x210, "3.0": 0x300, "3.02": 0x302, "3.1.1": 0x311}
    for version, dialect in dialects.items():
        mnt = mount(f"vers={version}")
        assert_works(mnt, share, version)
        assert relay.counts().dialect == dialect
        mnt.unmount()
    assert relay.counts().smb1 == 0
    assert "vers=" in refusal(mount, "vers=1.0")


@pytest.mark.private_server("server min protocol = NT1", "server max protocol = NT1")
def test_smb1_is_spoken_only_on_request(share, relay, mount):
    assert "vers=" in refusal(mount)
    assert_works(mount("vers=1.0"), share)
    assert relay.counts().smb1 > 0


def test_a_server_has_a_name_an_address_or_both(server, share, relay, make_relay, mount):
    assert_works(mount(source=f"//localhost/{share.name}"), share, "by name")
    assert_works(mount("ip=127.0.0.1", source=f"//nas.invalid/{share.name}"), share, "by ip")
    assert_works(mount("ip=127.0.0.1", source=f"//127.0.0.9/{share.name}"), share, "overridden")
    assert "unknown host" in refusal(mount, "timeout=1", source=f"//nas.invalid/{share.name}")

    ipv6 = make_relay(server, address="::1")
    assert_works(mount(source=f"//[::1]/{share.name}", relay=ipv6), share, "by IPv6")
    assert_works(mount("ip=::1", source=f"//nas.invalid/{share.name}", relay=ipv6), share, "both")


def test_a_reconnect_resolves_the_name_again(server, share, relay, make_relay, mount, tmp_path):
    hosts = tmp_path / "hosts"
    hosts.write_text("127.0.0.1 nas.test\n")
    script = f'mount --bind {hosts} /etc/hosts && exec "$@"'
    # The mount would stay in that namespace, so the test looks at the link alone.
    mnt = mount(source=f"//nas.test/{share.name}", start=False)
    mnt.wrapper = ["unshare", "--mount", "sh", "-c", script, "sh"]
    mnt.start(wait=False)
    wait_until(lambda: relay.connections(watch=True))

    moved = make_relay(server, address="127.0.0.2", port=relay.port)
    hosts.write_text("127.0.0.2 nas.test\n")
    relay.refuse()
    relay.reset()
    assert wait_until(lambda: moved.connections(watch=True))
    mnt.process.terminate()
    assert mnt.wait_exit() == 0


@pytest.fixture
def target(server, share, tmp_path):
    """The share behind the DFS link `share / "link"`."""
    (tmp_path / "target").mkdir()
    target = server.add_share(tmp_path / "target")
    (share / "link").symlink_to(f"msdfs:127.0.0.1\\{target.name}")
    return target


@pytest.mark.share_conf("msdfs root = yes")
@pytest.mark.parametrize("options", ["", "seal"])
def test_dfs_links_are_followed(share, target, relay, mount, options):
    data = target.write("there", 100_000)
    mnt = mount(options, "actimeo=0")
    assert os.listdir(mnt / "link") == ["there"]
    assert (mnt / "link/there").read_bytes() == data

    (mnt / "link/draft").write_bytes(SECRET)
    (mnt / "link/draft").rename(mnt / "link/new")
    os.utime(mnt / "link/new", (1e9, 1e9))
    assert (target / "new").read_bytes() == SECRET
    assert (target / "new").stat().st_mtime == 1e9
    assert not (mnt / "link/missing/deeper").exists()
    assert_works(mnt, share)
    assert not options or relay.counts().requests == 0

    assert (mount(options, source=f"{share.unc}/link") / "there").read_bytes() == data


@pytest.mark.share_conf("msdfs root = yes")
def test_a_dfs_target_that_is_down_is_not_a_missing_file(share, mount):
    (share / "link").symlink_to("msdfs:127.0.0.2\\gone")
    mnt = mount()
    with pytest.raises(OSError) as failure:
        os.listdir(mnt / "link")
    assert failure.value.errno == errno.EHOSTUNREACH
    assert_works(mnt, share)


@pytest.mark.share_conf("msdfs root = yes")
def test_a_password_refused_on_the_way_to_a_dfs_target_rests(server, share, target, relay, mount):
    mnt = mount("connections=1,actimeo=0")
    server.set_password("changed")
    for _ in range(5):
        with pytest.raises(PermissionError):
            os.listdir(mnt / "link")
    assert relay.counts().failed_logins == 1
    assert_works(mnt, share)


@pytest.mark.share_conf("msdfs root = yes")
def test_seal_holds_behind_a_dfs_link(share, make_server, make_relay, mount, tmp_path):
    plain = make_server("server smb encrypt = off")
    way = make_relay(plain, address="127.0.0.2", port=445)
    (share / "link").symlink_to(f"msdfs:127.0.0.2\\{plain.add_share(tmp_path).name}")
    mnt = mount("seal")
    with pytest.raises(OSError):
        os.listdir(mnt / "link")
    counts = way.counts()
    assert counts.logins > 0
    assert counts.requests == counts["TREE_CONNECT"] == 0


def test_a_dfs_proxy_leads_every_worker_to_its_target(server, target, mount, tmp_path):
    proxy = server.add_share(
        tmp_path, ["msdfs root = yes", f"msdfs proxy = \\127.0.0.1\\{target.name}"]
    )
    mnt = mount(share=proxy)
    assert_works(mnt, target)
    assert mnt.status()["watch"]


def kerberos_mount(mount, share, env, *options):
    return mount("sec=krb5,ip=127.0.0.1", *options, source=f"//{HOST}/{share.name}", env=env)


def worker_users(mnt):
    return {
        Path(f"/proc/{pid}/status").read_text().split("Uid:")[1].split()[0]
        for pid in mnt.worker_processes()
    }


@pytest.mark.private_server("ntlm auth = disabled")
def test_kerberos_with_the_tickets_of_root(kdc, share, relay, mount, tmp_path):
    mnt = kerberos_mount(mount, share, kdc.kinit(tmp_path / "tickets"), "seal")
    assert_works(mnt, share)
    assert worker_users(mnt) == {str(pwd.getpwnam("nobody").pw_uid)}
    assert relay.counts().requests == 0


@pytest.mark.private_server("ntlm auth = disabled")
def test_cruid_names_the_owner_of_the_tickets(kdc, share, mount, tmp_path):
    owner = pwd.getpwnam("daemon").pw_uid
    env = kdc.kinit(tmp_path / "tickets", owner=owner)
    mnt = kerberos_mount(mount, share, env, f"cruid={owner}")
    assert_works(mnt, share)
    assert worker_users(mnt) == {str(owner)}


def test_each_principal_has_a_cache_of_its_own(kdc, share, relay, mount, tmp_path):
    data = share.write("file", 100_000)
    mnt = kerberos_mount(mount, share, kdc.kinit(tmp_path / "tickets"))
    assert (mnt / "file").read_bytes() == data
    mnt.remount(env=kdc.kinit(tmp_path / "other", "daemon"))
    assert (mnt / "file").read_bytes() == data
    assert relay.counts().read_bytes == 2 * len(data)


def test_kerberos_never_falls_back_to_a_password(kdc, share, relay, mount, tmp_path):
    env = kdc.kinit(tmp_path / "tickets")
    options = f"sec=krb5,user={USERNAME},pass={PASSWORD},ip=127.0.0.1"
    unknown = f"//other.cifscache.test/{share.name}"
    assert "no Kerberos ticket" in refusal(mount, options, source=unknown, env=env)
    assert "ip=" in refusal(mount, options, env=env)
    assert relay.counts().logins == 0


def test_an_expired_ticket_is_reported_and_a_new_one_is_used(kdc, share, relay, mount, tmp_path):
    tickets = tmp_path / "tickets"
    mnt = kerberos_mount(mount, share, kdc.kinit(tickets, lifetime="6s"), "actimeo=0")
    assert_works(mnt, share, "before")

    def is_refused():
        with contextlib.suppress(OSError):
            assert (mnt / "before").stat().st_size == len(SECRET)
        return mnt.status()["state"] == "refused"

    wait_until(is_refused, 30, interval=0.3)
    assert "kinit" in mnt.log()
    assert "refuses the login" in mnt.ctl("warm", mnt, check=False).stderr
    kdc.kinit(tickets)
    wait_for_state(mnt, "online")
    assert_works(mnt, share, "after")
