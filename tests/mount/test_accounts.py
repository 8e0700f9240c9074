"""A login names the account that mount.cifs would, and a refusal names its likely cause."""

import os

import pytest

from rig import PASSWORD, USERNAME, MountError

PRINCIPAL = f"{USERNAME}@example.test"


@pytest.mark.parametrize(
    ("options", "domain"),
    [
        ("", ""),
        ("domain=CORP", "CORP"),
        ("domainauto", "TESTSERVER"),  # a standalone server is its own domain
        ("domainauto,domain=CORP", "CORP"),
    ],
    ids=["none", "given", "auto", "auto-and-given"],
)
def test_the_domain_that_is_sent(relay, mount, options, domain):
    relay.record_accounts()
    assert os.listdir(mount(options)) == []
    assert set(relay.accounts()) == {(domain, USERNAME)}


@pytest.mark.private_server
@pytest.mark.share_conf("msdfs root = yes")
@pytest.mark.parametrize("user", [USERNAME, PRINCIPAL])
@pytest.mark.parametrize("backend", ["smb2", "library"])
def test_a_dfs_target_gets_the_same_account(server, share, relay, mount, tmp_path, user, backend):
    (server.folder / "users.map").write_text(f"root = {USERNAME} {PRINCIPAL}\n")
    (tmp_path / "target").mkdir()
    target = server.add_share(tmp_path / "target")
    data = target.write("file", 100)
    (share / "link").symlink_to(f"msdfs:127.0.0.1\\{target.name}")
    relay.record_accounts()
    mnt = mount(f"user={user},pass={PASSWORD},backend={backend}")
    assert (mnt / "link/file").read_bytes() == data
    assert set(relay.accounts()) == {("", user)}


@pytest.mark.parametrize(
    ("password", "causes"),
    [
        (f"{PASSWORD} ", {"space"}),
        (f'"{PASSWORD}"', {"quotes"}),
        (f"'{PASSWORD}'", {"quotes"}),
        (f"{PASSWORD}x", set()),
    ],
    ids=["space", "double-quotes", "single-quotes", "wrong"],
)
def test_a_refusal_names_what_is_odd_about_the_password(mount, tmp_path, password, causes):
    login = tmp_path / "login"
    login.touch(0o600)
    login.write_text(f"username={USERNAME}\npassword={password}\n")
    with pytest.raises(MountError) as failure:
        mount(f"credentials={login}")
    message = failure.value.log
    assert "login refused" in message and PASSWORD not in message
    assert {word for word in ("space", "quotes") if word in message} == causes
