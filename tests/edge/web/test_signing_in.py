"""Who may make entries."""

import time
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from ruld.cli import ruld
from ruld.errors import UserError
from ruld.web import sessions
from ruld.web.users import Users
from tests.edge.web.visitor import NAME, PASSWORD, Visitor, add_user

PATH = "/engines/7"


@pytest.fixture
def plant(plant):
    plant.run("7", 0, left=190)
    add_user(plant)
    return plant


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(ahead=0, monotonic=lambda: time.monotonic() + clock.ahead)
    monkeypatch.setattr(sessions, "time", clock)
    return clock


def notes(plant):
    return [each["note"] for each in plant.engine("7")["log"]]


def test_the_command_adds_lists_and_removes_users_and_stores_only_salted_hashes(tmp_path):
    def user(*arguments, typed=None):
        command = ["user", *arguments, "--state-dir", str(tmp_path / "state")]
        return CliRunner().invoke(ruld, command, input=typed, catch_exceptions=False).stdout

    for name in ("Ana", "Bo Li"):
        user("add", name, typed=f"{PASSWORD}\n")
    users = Users(tmp_path / "state")
    first, second = users.hashes().values()
    assert first != second and first.startswith("scrypt:32768:")
    assert PASSWORD not in users.path.read_text() and users.path.stat().st_mode & 0o077 == 0
    assert user("list") == "Ana\nBo Li\n"
    user("remove", "ana")
    assert user("list") == "Bo Li\n"
    for arguments, typed, cause in (
        (("add", "Cy"), "short\n", "8 to 256 characters"),
        (("add", "=Cy\n"), PASSWORD, "letters, digits"),
        (("remove", "Ana"), None, "has no user"),
    ):
        with pytest.raises(UserError, match=cause):
            user(*arguments, typed=typed)


def test_with_no_user_the_page_is_read_only(fleet):
    visitor = Visitor(fleet.port)
    response = visitor.ask("/engines/worn")
    assert 'method="post"' not in response.page and "Set-Cookie" not in response.headers
    assert "ruld user add" in visitor.ask("/sign-in").page
    assert visitor.ask("/engines/worn", {"event": "overhaul"}).status == 400
    assert visitor.ask("/api/engines/worn", {"event": "overhaul"}).status == 405


def test_an_entry_needs_a_session_and_a_form_of_this_site(plant):
    stranger, planner = Visitor(plant.port), Visitor(plant.port)
    note = {"event": "note", "note": "mine", "nonce": "1"}
    assert stranger.ask(PATH, stranger.form("/sign-in") | note).status == 403
    cookie = planner.sign_in(" ana ").headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=Lax" in cookie
    form = planner.form(PATH) | note
    assert planner.ask(PATH, note).status == 400
    assert planner.ask(PATH, form | stranger.form("/sign-in")).status == 400
    for elsewhere in (
        {"Origin": "http://other.example"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"},
    ):
        assert Visitor(plant.port, **planner.headers, **elsewhere).ask(PATH, form).status == 403
    assert notes(plant) == []
    assert planner.ask(PATH, form).status == 303
    assert notes(plant) == ["mine"]


@pytest.mark.parametrize("cause", ["time", "signing out", "removal", "a new password"])
def test_a_session_ends(plant, clock, cause):
    planner = Visitor(plant.port)
    planner.sign_in()
    form = planner.form(PATH) | {"event": "note", "note": "too late"}
    copy = Visitor(plant.port, **planner.headers)
    if cause == "time":
        clock.ahead = sessions.SESSION_SECONDS
    elif cause == "signing out":
        planner.ask("/sign-out", form)
    elif cause == "removal":
        Users(plant.settings.state_dir).remove(NAME)
    else:
        add_user(plant)
    assert (copy.ask(PATH, form).status, notes(plant)) == (403, [])


def test_guessing_is_slowed_for_a_name_and_for_an_address(plant, clock):
    visitor = Visitor(plant.port)
    assert [visitor.sign_in(password="a wrong guess").status for _ in range(6)] == [403] * 5 + [429]
    assert visitor.sign_in().status == 429
    clock.ahead += sessions.FIRST_WAIT
    assert visitor.sign_in(password="a wrong guess").status == 403
    assert sessions.FIRST_WAIT < int(visitor.sign_in().headers["Retry-After"]) <= 2 * sessions.FIRST_WAIT
    assert [visitor.sign_in(f"nobody {number}").status for number in range(5)] == [403] * 4 + [429]
    clock.ahead += sessions.LONGEST_WAIT
    assert visitor.sign_in().status == 303


def test_a_damaged_file_of_users_shuts_out_entries_and_not_readers(plant):
    planner = Visitor(plant.port)
    planner.sign_in()
    Users(plant.settings.state_dir).path.write_text("{")
    assert [planner.ask(path).status for path in ("/", PATH, "/sign-in")] == [200, 200, 503]
