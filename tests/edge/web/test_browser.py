"""The page in headless Chromium."""

import re
import shutil
import threading
from contextlib import contextmanager
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from ruld.web.users import Users
from tests.edge.web import proxy
from tests.edge.web.plant import DAY, ODD_ID
from tests.edge.web.visitor import NAME, PASSWORD, add_user
from tests.support.daemon import Daemon
from tests.support.mosquitto import PATIENCE, Collector, Mosquitto
from tests.support.stream import life_of, reading

# Every other name fails to resolve, so nothing can leave this machine.
NAMES = f"MAP rebound.example 127.0.0.1, MAP {proxy.NAME} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
expect.set_options(timeout=1000 * PATIENCE)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--no-proxy-server", f"--host-resolver-rules={NAMES}"]
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(ignore_https_errors=True, http_credentials=proxy.READER), []
    page.set_default_timeout(1000 * PATIENCE)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.clock.install()
    yield page
    page.close()
    assert not faults


def ids(page):
    return page.locator(".engines .id a")


def until(page, condition):
    """Moves the page's clock on, so that nobody waits for its next update."""
    for _ in range(10 * PATIENCE):
        if condition():
            return
        page.clock.run_for(1000)
        page.wait_for_timeout(100)
    pytest.fail(page.inner_text("body"))


def test_the_fleet_is_worst_first_and_says_each_state_in_words(page, fleet):
    page.goto(fleet.url)
    words = ["Critical", "Unknown", "Warning", "Silent", "OK", "OK", "Recording"]
    expect(page.locator(".engines .badge")).to_have_text(words)
    expect(page.locator("h1")).to_have_text("1 engine is critical, and 2 cannot be seen")
    worn, _, _, quiet = (page.locator(".engines tbody tr").nth(row).inner_text() for row in range(4))
    published = fleet.sent["worn"].estimates[-1]
    assert f"{published['rul_low']:.0f} to {published['rul_high']:.0f}" in worn
    assert fleet.engine("worn")["now"]["reason"] in worn
    assert "4 d ago" in quiet
    assert "left" not in quiet
    expect(page.locator(".notice.recording")).to_contain_text("ruld train")
    page.locator("#rejections summary").click()
    expect(page.locator("#rejections code")).to_have_text("<script>alert(1)</script>")


def test_search_filter_sort_date_and_csv(page, fleet):
    page.goto(fleet.url)
    page.get_by_label("Search").fill("warned")
    expect(ids(page)).to_have_text(["warned"])
    expect(page.get_by_label("Search")).to_be_focused()
    page.get_by_label("Search").fill("no such thing")
    page.get_by_text("Show them all").click()
    page.get_by_label("May fail by").fill(str(date.today() + timedelta(9)))
    expect(ids(page)).to_have_text(["worn", "blind", "quiet"])
    page.locator("thead a", has_text="Engine").click()
    expect(ids(page)).to_have_text(["blind", "quiet", "worn"])
    page.locator("thead a", has_text="Engine").click()
    expect(ids(page)).to_have_text(["worn", "quiet", "blind"])
    page.locator(".tile.critical").click()
    expect(ids(page)).to_have_text(["worn"])
    with page.expect_download() as download:
        page.get_by_text("Download CSV").click()
    assert [line[:5] for line in Path(download.value.path()).read_text().splitlines()] == ["engin", "worn,"]
    page.goto(f"{fleet.url}/?limit=5")
    page.get_by_role("link", name="Next").click()
    expect(ids(page)).to_have_count(2)


def test_an_engines_page_tells_its_story(page, fleet):
    page.goto(fleet.url)
    page.get_by_role("link", name="worn").click()
    expect(page.locator("#remaining .mark.warning, #remaining .mark.critical")).to_have_count(2)
    assert page.locator("#remaining .plot path.interval").bounding_box()["width"] > 800
    page.locator("#remaining .plot").press("ArrowLeft")
    published = fleet.sent["worn"].estimates[-1]
    expect(page.locator("#remaining .readout")).to_contain_text(f"Cycle {published['cycle']},")
    expect(page.locator("#remaining .readout")).to_contain_text(f"{published['rul']:.0f} cycles left")
    page.locator("#remaining .plot").hover(position={"x": 1, "y": 100})
    expect(page.locator("#remaining .readout")).to_contain_text("Cycle 1,")
    driver = fleet.stream.all.retained("alert", "worn")["sensors"][0]
    expect(page.locator("#sensors h3").first).to_have_text(driver["label"])
    expect(page.locator("#lives")).to_contain_text("Warned in time")
    page.get_by_role("link", name="Life 1").click()
    expect(page.locator("#remaining .mark.failure")).to_have_count(1)
    expect(page.locator("#remaining .plot path.truth")).to_have_count(1)
    page.get_by_role("link", name="Track record").click()
    expect(page.locator("#track tbody tr")).to_have_count(2)


def test_dragging_across_a_chart_zooms_in_and_the_table_follows(page, fleet):
    page.goto(f"{fleet.url}/engines/worn")
    box = page.locator("#remaining .plot").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.6, box["y"] + 50)
    page.mouse.up()
    page.wait_for_url("**from=*")
    first, last = (int(page.get_by_label(f"{end} cycle").input_value()) for end in ("From", "To"))
    assert (first, last) == pytest.approx((100, 120), abs=2)
    page.get_by_role("link", name="Table").click()
    expect(page.locator("#table tbody th")).to_have_text([str(cycle) for cycle in range(last, first - 1, -1)])


def test_the_list_goes_on_updating_while_its_text_is_selected(page, plant):
    plant.run("7", 0, left=150, ago=DAY / 2)
    page.goto(plant.url)
    ids(page).select_text()
    plant.go_on("7", 0, len(life_of(0)) - 149, left=5)
    until(page, lambda: page.locator(".engines .badge").inner_text() == "Critical")
    assert page.evaluate("getSelection().toString()") == "7"


def sign_in(page, password=PASSWORD):
    page.get_by_label("Name").fill(NAME)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Sign in").click()


def make_and_undo_every_entry(page, plant, url):
    def enter(kind, **fields):
        page.get_by_role("radio", name=kind).check()
        for name, value in fields.items():
            field = page.locator(f"#entry [name={name}]")
            field.select_option(value) if name == "sensor" else field.fill(value)
        page.get_by_role("button", name="Save").dblclick()
        expect(page.locator("#answer")).to_contain_text("entered")

    def undo(kind):
        page.get_by_role("button", name=f"Undo {kind}").click()
        expect(page.locator("#log .undone").filter(has_text=kind)).to_be_visible()

    plant.run(ODD_ID, 2, left=44)
    add_user(plant)
    page.goto(url)
    ids(page).click()
    page.get_by_role("main").get_by_role("link", name="Sign in").click()
    sign_in(page, "a wrong guess")
    expect(page.get_by_text("The name or the password is wrong")).to_be_visible()
    sign_in(page)
    expect(page.locator("h1")).to_have_text(ODD_ID)
    entries = [
        ("Acknowledge", "acknowledge", {"note": "<i>Order 7</i>"}, f"Acknowledged by {NAME}"),
        ("Failure", "failure", {}, "It failed on"),
        ("Overhaul", "overhaul", {"date": str(date.today() + timedelta(30))}, "waiting for its time"),
        ("Sensor replaced", "sensor replaced", {"sensor": "sensor_4"}, "sensor_4"),
        ("Accept as normal", "accept", {}, "New normal entered"),
        ("Note", "note", {"note": "<b>Hums</b>"}, "<b>Hums</b>"),
    ]
    for choice, kind, fields, outcome in entries:
        enter(choice, **fields)
        expect(page.get_by_role("main")).to_contain_text(outcome)
        undo(kind)
        expect(page.locator(".heading .badge")).to_have_text("Warning")
    log = plant.engine(ODD_ID)["log"]
    assert [(each["result"], each["by"]) for each in log] == [("undone", NAME), ("applied", NAME)] * len(
        entries
    )


def test_a_planner_signs_in_makes_each_entry_and_is_signed_out_on_removal(page, plant):
    make_and_undo_every_entry(page, plant, plant.url)
    page.get_by_role("radio", name="Note").check()
    page.locator("#entry [name=note]").fill("half a thought")
    plant.go_on(ODD_ID, 2, len(life_of(2)) - 43, left=5)
    until(page, lambda: page.title().startswith(f"{ODD_ID}: critical"))
    expect(page.locator("#entry [name=note]")).to_have_value("half a thought")
    Users(plant.settings.state_dir).remove(NAME)
    until(page, page.get_by_text("This page is read-only").is_visible)


def test_the_same_behind_the_manuals_proxy_and_under_a_path(page, browser, tmp_path):
    with proxy.behind_nginx(tmp_path, lambda site: site.replace("location /", "location /ruld/")) as (
        plant,
        port,
    ):
        url = f"https://{proxy.NAME}:{port}/ruld/"
        make_and_undo_every_entry(page, plant, url)
        assert [each["secure"] for each in page.context.cookies()] == [True]
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("link", name="Sign in")).to_be_visible()
        assert page.url == url
        assert page.goto(f"https://rebound.example:{port}/ruld/").status == 403
        stranger = browser.new_context(ignore_https_errors=True)
        assert stranger.request.get(f"https://127.0.0.1:{port}/ruld/api/engines").status == 401
        stranger.close()


@pytest.mark.parametrize("passes_headers", [True, False])
def test_behind_a_proxy_with_no_encryption_no_password_can_be_typed(page, tmp_path, passes_headers):
    def plain(site):
        return re.sub(r" ssl(?=;)" if passes_headers else r" ssl(?=;)|proxy_set_header.*", "", site)

    with proxy.behind_nginx(tmp_path, plain) as (plant, port):
        add_user(plant)
        page.goto(f"http://{proxy.NAME}:{port}/sign-in")
        expect(page.get_by_text("would cross the network unencrypted")).to_be_visible()
        expect(page.locator("[type=password]:enabled")).to_have_count(0)


@pytest.mark.parametrize("engine", [ODD_ID, ".."])
def test_any_id_is_text_and_leads_to_its_page(page, plant, engine):
    plant.run(engine, 0, left=len(life_of(0)) - 3)
    page.goto(plant.url)
    ids(page).click()
    expect(page.locator("h1")).to_have_text(engine)
    page.get_by_text("As JSON").click()
    expect(page.locator("body")).to_contain_text('"estimates"')


@pytest.mark.parametrize(("width", "scheme"), [(320, "dark"), (1280, "light")])
def test_every_page_fits_the_screen_and_follows_its_scheme(page, fleet, width, scheme):
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=scheme)
    loaded = []
    page.on("request", lambda request: loaded.append(request.url))
    for path in (
        "/",
        "/engines/worn",
        "/engines/blind",
        "/engines/pump",
        "/engines/worn?table=true",
        "/track-record",
        "/nowhere",
    ):
        page.goto(fleet.url + path)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
        is_cut = "each.getBoundingClientRect().right > innerWidth || each.scrollWidth > each.clientWidth"
        cut = f"all => all.filter(each => {is_cut})"
        assert not page.locator(":is(.badge, .tile):not(.dense *)").evaluate_all(cut), path
        red = int(page.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0])
        assert (red < 128) == (scheme == "dark")
    assert all(url.startswith(fleet.url) for url in loaded)


def test_it_follows_a_real_daemon_from_no_engines_to_its_loss_and_return(page, tmp_path):
    with Mosquitto(tmp_path) as broker, Daemon(tmp_path, broker) as daemon, Collector(broker) as client:
        page.goto(f"http://127.0.0.1:{daemon.metrics_port}/")
        expect(page.locator("#welcome")).to_contain_text(f"engines/{{engine}}/cycle on {broker.url}")
        client.publish("engines/7/cycle", [reading(cycle) for cycle in range(1, 41)])
        until(page, lambda: page.get_by_text("No alerts").is_visible())
        page.get_by_label("Search").fill("7")
        client.publish("engines/7/cycle", [reading(cycle) for cycle in range(41, len(life_of(0)))])
        until(page, lambda: page.title().startswith("1 critical"))
        expect(page.get_by_label("Search")).to_have_value("7")
        daemon.kill()
        until(page, page.get_by_text("Lost contact with the daemon").is_visible)
        broker.stop()
        daemon.start(wait=False)
        until(page, page.get_by_text("This gateway is degraded").is_visible)
        expect(page.locator("#lost")).to_be_hidden()


@contextmanager
def another_site():
    class Blank(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Blank) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_another_sites_page_cannot_read_it(page, fleet):
    read = "url => fetch(url).then(answer => answer.text(), () => 'refused')"
    with another_site() as url:
        page.goto(url)
        assert page.evaluate(read, f"{fleet.url}/api/engines") == "refused"
    page.goto(f"http://rebound.example:{fleet.port}/")
    assert "page_hosts" in page.inner_text("body")
    for path in ("/api/engines", "/metrics"):
        assert page.goto(f"http://rebound.example:{fleet.port}{path}").status == 403
    assert "worn" in page.goto(f"{fleet.url}/metrics").text()
