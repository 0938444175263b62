"""The report as a reader meets it: a local file in Chromium."""

import shutil

import pyarrow.parquet as pq
import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from cfsdk import Run
from cfsdk_tests.report.conftest import HOSTILE, ODD_SPLIT, rewrite_sets, with_hostile_caption


@pytest.fixture(scope="module")
def moved(finished, tmp_path_factory):
    run = Run(shutil.copytree(finished / "run", tmp_path_factory.mktemp("moved") / "run"))
    rewrite_sets(run, with_hostile_caption)
    run.report()
    return run


@pytest.fixture
def page(browser, moved):
    browser.get((moved.path / "report.html").as_uri())
    return browser


def find(page, selector):
    return page.find_element(By.CSS_SELECTOR, selector)


def visible(page, selector):
    """Return the text of each element that is laid out."""
    script = (
        "return [...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility()).map(e => e.innerText)"
    )
    return page.execute_script(script, selector)


def pick(page, section, **values):
    for name, value in values.items():
        Select(find(page, f"#{section} [name={name}]")).select_by_visible_text(value)


def follow(page, split, column):
    """Click a cell of a row of the last evaluator's scores."""
    rows = page.find_elements(By.CSS_SELECTOR, "#scores table")[-1].find_elements(By.CSS_SELECTOR, "tbody tr")
    (row,) = [row for row in rows if find(row, "th").text.endswith(split)]
    link = row.find_elements(By.TAG_NAME, "a")[["name", "before", "after", "fixed", "broken"].index(column)]
    page.execute_script("arguments[0].scrollIntoView({block: 'center'})", link)
    link.click()


def shown_sets(page):
    return {text.split(" · ")[0] for text in visible(page, ".set > .quiet")}


def test_a_score_leads_to_its_items_and_they_filter_by_verdict(page):
    follow(page, ODD_SPLIT, "after")
    assert 0 <= page.execute_script("return document.getElementById('items').getBoundingClientRect().top") < 100
    assert visible(page, ".item .badge") == ["fixed"] * 3 + ["still right"] * 4
    pick(page, "items", verdict="fixed")
    assert find(page, "#items output").text == "Showing 3 of 3 such items"
    for text in visible(page, ".item"):
        assert f"true {HOSTILE}\t0.250 → 0.750" in text
        assert "false a cat\t0.500 → 0.500" in text
    pick(page, "items", split="cats", verdict="still wrong")
    assert visible(page, ".item .badge") == ["still wrong"]
    follow(page, "Scripted", "fixed")
    assert visible(page, ".item .badge") == ["fixed"] * 5
    pick(page, "items", evaluator="heldout", verdict="all")
    assert all(HOSTILE not in text and "for image 2" in text for text in visible(page, ".item"))
    assert visible(page, ".item")


def test_a_sample_keeps_the_rare_verdicts_and_says_how_much_it_shows(page):
    follow(page, "cats", "broken")
    assert find(page, "#items output").text == "Showing 30 of 30 such items"
    pick(page, "items", verdict="still right")
    shown = len(visible(page, ".item"))
    assert 0 < shown < 400
    assert find(page, "#items output").text == f"Showing {shown} of 500 such items"
    assert "outcomes/after.parquet" in find(page, "#items > p").text


def test_sets_filter_by_edit_verdict_and_score(page, moved):
    sets = list(moved.sets())
    everything = {item.set_id for item in sets}
    assert shown_sets(page) == everything

    def check(expected):
        assert shown_sets(page) == expected
        assert expected
        assert expected < everything

    pick(page, "sets", kind="count")
    check({item.set_id for item in sets if any(member.edit.kind == "count" for member in item.members)})
    pick(page, "sets", kind="all", verdict="unchecked")
    check({item.set_id for item in sets if item.split == "train"})
    pick(page, "sets", verdict="wrong")
    scored = pq.read_table(moved.path / "outcomes/after.parquet").to_pylist()
    check({row["id"].rpartition("/")[0] for row in scored if row["evaluator"] == "heldout" and not row["correct"]})
    pick(page, "sets", verdict="all")
    Select(find(page, "#sets [name=judge]")).select_by_index(1)
    find(page, "#sets [name=least]").send_keys("3")
    find(page, "#sets [name=most]").send_keys("5")
    check({item.set_id for item in sets if 3 <= int(item.source_id) <= 5})


def test_markup_in_a_caption_stays_text_and_the_page_fetches_nothing(page):
    assert any(HOSTILE in text for text in visible(page, "figcaption"))
    assert page.title == "cfsdk report: run"
    assert not page.find_elements(By.CSS_SELECTOR, "b, i, [onerror], img:not([src^='data:'])")
    assert len(page.find_elements(By.TAG_NAME, "script")) == 1
    assert page.execute_script("return [...document.images].every(image => image.naturalWidth > 0)")
    assert page.get_log("browser") == []


def test_the_policy_stops_any_other_script(browser, moved, tmp_path):
    text = (moved.path / "report.html").read_text().replace("</main>", "</main><script>document.title='x'</script>")
    (tmp_path / "tampered.html").write_text(text)
    browser.get((tmp_path / "tampered.html").as_uri())
    assert browser.title == "cfsdk report: run"
    assert "Content Security Policy" in browser.get_log("browser")[-1]["message"]


def test_without_scripts_a_score_is_a_plain_link_to_its_items(browser, moved):
    browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
    try:
        browser.get((moved.path / "report.html").as_uri())
        assert not visible(browser, ".filters")
        follow(browser, ODD_SPLIT, "before")
        assert ODD_SPLIT in find(browser, ":target h3").text
        assert len(visible(browser, ":target .item")) == 7
    finally:
        browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": False})
