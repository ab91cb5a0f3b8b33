"""The dashboard's page of series, in Chromium."""

import pytest
from playwright.sync_api import expect

from segment_service import Client
from tests.http.stocked import MARKUP, new_token
from tests.series.conftest import CONFIG
from tests.support.product import Server, create_series


@pytest.fixture(scope="module")
def url(new_store):
    """Filled by an embedded client, so that no server has seen a draw."""
    create_series(url := new_store("sqlite"), config=CONFIG)
    with Client(url, timeout=30) as client:
        invoices = client.series("invoice")
        for n in range(105):
            invoices.next(scope=f"shop{n:03}", key="first", date="2026-01-05")
        invoices.take(2, scope="shop000", key=MARKUP, date="2026-02-05")
        invoices.void("shop000/00002", MARKUP)
        client.series("order").take(500, scope="a")
    return url


@pytest.fixture(scope="module")
def server(url):
    with Server(url) as server:
        server.admin = new_token(url, admin=True, name="accounts")
        yield server


def rows(page, card):
    return page.locator(f"#{card} tbody tr")


def cells(page, card):
    return rows(page, card).first.locator("td")


def test_it_shows_the_stores_counters_entries_and_voids(page, server):
    page.goto(server.url)
    expect(page.locator("#series")).to_contain_text("has used 0.05%")
    page.get_by_role("link", name="invoice").click()
    expect(rows(page, "counters")).to_have_count(100)
    first = ["shop000", "–", "shop000/00001", "shop000/00003", "2", "1", "0"]  # noqa: RUF001
    expect(cells(page, "counters")).to_have_text(first)
    page.get_by_role("button", name="More counters").click()
    expect(rows(page, "counters")).to_have_count(105)
    expect(cells(page, "voids").nth(2)).to_have_text(MARKUP)

    page.locator("#filters [name=from]").fill("2026-02-01")
    page.get_by_role("button", name="Show").click()
    expect(rows(page, "counters")).to_have_count(1)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    text = download.value.path().read_text("utf-8-sig")
    assert [line.split(",")[1].strip('"') for line in text.splitlines()] == [
        *("number", "shop000/00002", "shop000/00003")
    ]

    page.fill("#look-up input", MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator("#found .status")).to_contain_text("A scope is needed")
    page.fill("#filters [name=scope]", "shop000")
    page.get_by_role("button", name="Find").click()
    expect(rows(page, "found")).to_have_count(2)

    page.select_option("#which", "order")
    page.fill("#filters [name=scope]", "a")
    page.keyboard.press("Enter")
    expect(cells(page, "counters").nth(3)).to_have_text("a-000500")
    expect(page.locator("#voids")).to_be_hidden()
    page.reload()
    expect(page.locator("#which")).to_have_value("order")


def test_an_admin_creates_advances_and_voids_by_keyboard(page, server):
    def press(key, *texts):
        page.keyboard.press(key)
        page.keyboard.type(texts[0])
        for text in texts[1:]:
            page.keyboard.press("Tab")
            page.keyboard.type(text)

    page.goto(f"{server.url}/?series=")
    expect(page.locator("#series-state")).to_have_text("live")
    press("n", "credit", "CN", *[""] * 6, " ", "", server.admin + "\n")
    expect(page.locator("#create-form .error")).to_contain_text("needs the count")
    page.locator("#create-form [name=format]").focus()
    press("End", "-{n:03}\n")
    expect(page.locator("#series-about")).to_contain_text("CN-{n:03}")
    page.locator("body").focus()
    press("a", "40\n")
    expect(page.locator("#results")).to_contain_text("The next number is CN-040. That skips 39")
    assert server.post("/series/credit", headers={"Idempotency-Key": "k"}).text == "CN-040"
    press("/", "CN-040\n")
    expect(cells(page, "found").last).to_have_text("issued")
    page.locator("#look-up button").focus()
    press("v", "", "Sent twice\n")
    expect(rows(page, "voids")).to_contain_text(["Sent twiceaccounts20"])
    expect(cells(page, "counters").last).to_have_text("39")


def test_it_fits_a_phone(page, server):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{server.url}/?series=invoice")
    expect(rows(page, "voids")).to_have_count(1)
    expect(rows(page, "counters")).to_have_count(100)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("button", name="New series").click()
    box = page.get_by_role("dialog").bounding_box()
    assert 0 <= box["x"] < box["x"] + box["width"] <= 360


def test_a_token_for_one_series_opens_only_that_one(page, url):
    token = new_token(url, series=["invoice"], read_only=True)
    with Server(url, config='auth = "token"') as server:
        page.goto(f"{server.url}/?series=invoice")
        page.fill("#sign-in input", token)
        page.keyboard.press("Enter")
        expect(rows(page, "counters")).to_have_count(100)
        page.goto(f"{server.url}/?series=order")
        expect(page.locator("#series-error")).to_contain_text("token")
        expect(page.locator("#counters")).to_be_hidden()
