"""The dashboard in Chromium, over 10,000 tags."""

import re

import pytest
from playwright.sync_api import expect

from segment_service.records.tokens import revoke_token
from segment_service.stores.base import Change, Row, State
from tests.http.stocked import MARKUP, QUICK, REWIND, new_token, secret_of, stock, with_masters
from tests.support.product import Server
from tests.support.proxy import FaultProxy
from tests.support.sql import sql

BIG = 2**53 + 1
DESCRIPTION = "</noscript></script><b>bold</b>\nsecond line"


@pytest.fixture(scope="module")
def server(new_store):
    url = new_store("sqlite")
    tags = {
        "order": {"ceiling": 4004, "rewind_gap": 10, "description": "Checkout"},
        "full": {"start": 9_965_000, "ceiling": 10_000_000},
        "tiny": {"start": 100, "ceiling": 500},
        MARKUP: {"description": DESCRIPTION},
    }
    admin = stock(url, **tags)

    async def add_many(masters):
        (master,) = masters.listed
        row = Row("", 1, 1000, state=State.LIVE, masters=master.uuid, term=master.term_name)
        rows = [row._replace(biz_tag=f"bulk-{number:04}") for number in range(9997)]
        assert await master.store.write([Change(None, each) for each in rows])

    with_masters([url], add_many)
    with Server(url, config='compat = ["leaf"]') as server:
        server.admin = admin
        yield server


def names(page):
    return page.locator("#tags .name")


def test_the_keyboard_pages_searches_and_decodes(page, server):
    page.goto(server.url)
    expect(page.locator("#place")).to_contain_text(re.compile(r"10,00\d tags · page 1 of 20\d"))
    expect(names(page)).to_have_count(50)
    page.keyboard.press("]")
    expect(page.locator("#place")).to_contain_text("page 2 of")
    page.keyboard.type("/BULK-123")
    expect(names(page)).to_have_text([f"bulk-123{digit}" for digit in range(10)])
    for key in ("ArrowDown", "j", "j", "k", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("dialog")).to_contain_text("Edit bulk-1231")
    page.keyboard.press("Escape")
    expect(names(page).nth(1)).to_be_focused()

    page.keyboard.type("d017f22e2-79b0-7cc3-98c4-dc0c0c07398f\n")
    expect(page.locator("#decoded")).to_contain_text("2022-02-22T19:22:22.000Z")
    page.keyboard.type("x\n")
    expect(page.locator("#decode .error")).to_contain_text("is not an ID")


def test_esc_next_and_a_reload_do_what_people_expect(page, server):
    page.goto(f"{server.url}/?order=nonsense&page=x")
    page.fill("#decode input", "123")
    page.keyboard.press("Escape")
    expect(page.locator("#decode input")).not_to_be_focused()
    page.fill("#search", "bulk-1")
    page.select_option("#order", "name")
    page.select_option("#view", "rows")
    expect(names(page).first).to_have_text("bulk-1000")
    page.get_by_role("button", name="Next").click()
    expect(names(page).first).to_have_text("bulk-1050")
    expect(names(page).first).to_be_in_viewport()
    page.reload()
    expect(names(page).first).to_have_text("bulk-1050")
    expect(page.locator("#order")).to_have_value("name")
    expect(page.get_by_role("columnheader", name="Counter")).to_be_visible()


def test_the_decode_box_speaks_of_ids_and_never_of_routes(page, server):
    page.goto(server.url)
    for text, answer in [("  ", "Paste an ID"), ("..", "not an ID"), ("9" * 20000, "not an ID")]:
        page.fill("#decode input", text)
        page.keyboard.press("Enter")
        expect(page.locator("#decode .error")).to_contain_text(answer)
    page.fill("#decode input", "1002000")
    page.keyboard.press("Enter")
    expect(page.locator("#decoded .warn")).to_be_visible()  # its time is implausible


def test_a_phone_shows_every_figure_of_a_row(page, server):
    page.set_viewport_size({"width": 390, "height": 844})
    for view, cells in [("buffers", "current rate seconds"), ("rows", "store counter step")]:
        page.goto(f"{server.url}/?search=full&view={view}")
        expect(page.locator("#tags .headroom")).to_have_text("35K · 0.35%")
        for cell in (*cells.split(), "headroom"):
            box = page.locator(f"#tags .{cell}").bounding_box()
            assert 0 <= box["x"] < box["x"] + box["width"] <= 390
        assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_without_javascript_the_page_says_so(browser, server):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(server.url)
        text = page.inner_text("body")
    assert "needs JavaScript" in text
    assert "Connecting" not in text


def test_a_row_follows_its_buffers(page, server):
    server.get("/segment/order?count=50")
    page.goto(server.url)
    page.fill("#search", "checkout")
    row = page.locator("#tags tbody tr")
    expect(row).to_have_count(1)
    expect(row.locator(".current")).to_have_text("950 of 1K")
    expect(row.locator(".queued")).to_have_text("not loaded")
    expect(row.locator(".headroom")).to_have_text("3K · 75%")
    server.get("/segment/order?count=550")
    expect(row.locator(".current i")).to_have_attribute("style", "width: 40%;")
    expect(row.locator(".queued")).to_contain_text("ready")
    expect(row.locator("polyline")).to_have_attribute("points", re.compile(r"\d \d"))
    expect(row.locator(".seconds")).to_have_text(re.compile(r"\d+ (s|min|h)"))
    expect(page.locator("#leases")).to_contain_text(re.compile(r"worker \d+.*min left"))


def test_a_tag_is_created_and_edited_with_an_admin_token(page, server):
    page.goto(server.url)
    page.get_by_role("button", name="New tag").click()
    page.keyboard.type("née #1?")
    page.get_by_role("textbox", name="Start").fill(f"{BIG:,}")
    page.get_by_role("textbox", name="Admin token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.locator("#editor .error")).to_contain_text("not known")
    page.get_by_role("textbox", name="Admin token").fill(secret_of(server.admin))
    page.keyboard.press("Enter")
    expect(names(page)).to_have_text(["née #1?"])

    names(page).click()
    page.get_by_label("Step", exact=True).fill("77")
    page.get_by_label("Disabled").check()
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#tags .state")).to_have_text("disabled")
    (row,) = server.get("/admin/tags/n%C3%A9e%20%231%3F").json()["stores"]
    assert (row["max_id"], row["step"], row["ceiling"]) == (str(BIG), 77, str(2**63 - 1))


def test_markup_stays_text_and_leaf_s_pages_show_it(page, server):
    page.goto(f"{server.url}/db/")
    expect(page.get_by_role("columnheader", name="Counter")).to_be_visible()
    page.fill("#search", "<img")
    expect(names(page)).to_have_text([MARKUP])
    assert page.locator(".note").text_content() == DESCRIPTION
    names(page).click()
    expect(page.locator("#editor-title")).to_have_text(f"Edit {MARKUP}")
    assert page.locator("img, b").count() == 0
    assert page.title() == "segment-service"
    for path in ("/cache", "/db"):
        text = server.get(f"{path}?search=img").text
        assert "<td>&lt;img src=x" in text
        assert "<b>" not in text


def test_the_theme_follows_the_system_until_it_is_chosen(page, server):
    light, dark = "rgb(244, 245, 247)", "rgb(14, 17, 22)"
    page.goto(server.url)
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.get_by_role("button", name="Theme").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", light)


def test_the_server_orders_and_pages(server):
    def listed(query):
        return [tag["name"] for tag in server.get(f"/dashboard.json?{query}").json()["tags"]]

    server.get("/segment/bulk-7777?count=100000")
    by_share = [name for name in listed("order=headroom") if name != "order"]  # others use that
    assert by_share[:2] == ["full", "tiny"]  # though "tiny" has fewer IDs left
    assert listed("search=bulk-7&order=name&page=2")[:2] == ["bulk-7050", "bulk-7051"]
    assert listed("search=bulk-7&order=name&page=99")[-1] == "bulk-7999"
    for order in ("use", "rate", "runway"):
        assert listed(f"search=bulk-7&order={order}")[0] == "bulk-7777"
    assert len(server.get("/admin/tags").json()) >= 10_000


def test_a_locked_page_asks_for_a_token_and_shows_trouble(page, serve, running, postgres_url):
    stock(postgres_url, order={})
    scoped, secret = new_token(postgres_url, tags=["order"]), new_token(postgres_url)
    proxy = running(FaultProxy(postgres_url))
    server = serve(proxy.url, config=f'auth = "token"\n{QUICK}')
    assert page.goto(server.url).status == 401
    expect(page.locator("#sign-in input")).to_be_focused()
    page.keyboard.type(f"{scoped}\n")
    expect(page.locator("#sign-in .error")).to_contain_text("only some")
    page.keyboard.type(f"{secret}\n")
    expect(names(page)).to_have_text(["order"])
    page.reload()
    expect(page.locator("#health")).to_have_text("Healthy")

    proxy.cut()
    expect(page.locator("#stores .pill")).to_have_text("down")
    expect(names(page)).to_have_text(["order"])
    sql(postgres_url, REWIND)
    proxy.heal()
    expect(page.locator("#alarms")).to_contain_text("went back in time")

    with_masters([postgres_url], lambda masters: revoke_token(masters.home, secret))
    expect(page.locator("#sign-in .error")).to_contain_text("revoked")
    expect(page.locator("main")).to_be_hidden()


def test_the_header_hides_no_focused_row_and_a_phone_has_the_panels_first(page, server):
    page.set_viewport_size({"width": 1360, "height": 400})
    page.goto(server.url)
    names(page).nth(30).focus()
    for _ in range(12):
        page.keyboard.press("k")
        top, header = (page.locator(each).bounding_box() for each in (":focus", "header"))
        assert top["y"] >= header["y"] + header["height"]
    page.set_viewport_size({"width": 360, "height": 700})
    expect(page.locator("#tags td.queued").first).to_be_visible()
    assert page.locator("#stores").bounding_box()["y"] < page.locator("#tags").bounding_box()["y"]
