import shutil

import pytest

from tests.history.past import BASE, START, Session, summary
from tests.history.transcripts import Step, ago, claude, codex
from tests.proxy.record.traffic import request, tool
from tooltare.audit.audit import Audit, ServerBill, ToolBill
from tooltare.errors import TooltareError
from tooltare.measure.bill import Bill, Part
from tooltare.measure.itemise import itemise
from tooltare.report.audit import audit_page
from tooltare.report.bill import bill_page
from tooltare.report.html import write_page
from tooltare.report.summary import page_of
from tooltare.report.terms import MEANINGS
from tooltare.store.turns import FitFigures, PrefixBreak

HOSTILE = """</script><script>document.title = 'ran'</script><img src=x onerror="document.title = 'ran'">"""
AUDIT = Audit(
    "claude-sonnet-4-6",
    "counted",
    (
        ServerBill("crm", (ToolBill("find", 900, "Finds a customer."), ToolBill("merge", 12_000), ToolBill("tag", 80))),
        ServerBill("<b>odd</b>", (ToolBill("<script>", 4000, HOSTILE),)),
        ServerBill("dead", error="exited: token=SECRET"),
    ),
    gateway_tokens=400,
    ceiling=200_000,
)


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        pytest.skip("needs chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def phone():
    """A test that is run at both widths overrides this."""
    return False


both_widths = pytest.mark.parametrize("phone", [False, True], ids=["desktop", "phone"])


@pytest.fixture
def visit(browser, tmp_path, phone):
    """Write a page and open it. Whatever the test does, there may be no error and no other request."""
    screen = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True} if phone else {}
    tab, path, errors, requests = browser.new_page(**screen), tmp_path / "page.html", [], []
    tab.set_default_timeout(15_000)
    tab.on("console", lambda message: errors.append(message.text))
    tab.on("pageerror", lambda error: errors.append(str(error)))
    tab.on("request", lambda sent: requests.append(sent.url.partition("#")[0]))

    def open_page(page):
        write_page(path, page)
        tab.goto(path.as_uri())
        return tab

    yield open_page
    title = tab.title()
    tab.close()
    assert (errors, set(requests), title.endswith("tooltare")) == ([], {path.as_uri()}, True)


def boxes(tab):
    return [box.get_attribute("aria-label").split(":")[0] for box in tab.locator("#treemap button").all()]


def column(tab, table, number):
    return tab.get_by_role("table", name=table).locator(f"td:nth-child({number})").all_inner_texts()


def test_the_treemap_opens_from_category_to_server_to_tool_by_keyboard(visit):
    tools = (tool("Read"), tool("mcp__crm__find", "word " * 2000), tool("mcp__crm__tag"), tool("mcp__wiki__get"))
    tab = visit(bill_page(itemise(request("hi", tools=tools))))
    tab.keyboard.press("Tab")
    tab.keyboard.press("Enter")
    assert boxes(tab) == ["crm", "wiki"]
    tab.keyboard.press("Enter")
    assert (boxes(tab), tab.inner_text("#trail")) == (["find", "tag"], "All›MCP tools›crm")
    tab.keyboard.press("Escape")
    assert boxes(tab) == ["crm", "wiki"]
    tab.get_by_role("button", name="All", exact=True).click()
    assert boxes(tab)[0] == "MCP tools"


def test_a_box_has_the_area_of_its_tokens(visit):
    tab = visit(audit_page(AUDIT))
    tab.locator("#treemap button").first.click()
    areas = [(box := tile.bounding_box())["width"] * box["height"] for tile in tab.locator("#treemap button").all()]
    assert [area / sum(areas) for area in areas] == pytest.approx([n / 12_980 for n in (12_000, 900, 80)], rel=0.01)


def test_tables_sort_by_number_and_by_text(visit):
    tab = visit(audit_page(AUDIT))
    table = tab.get_by_role("table", name="Tools")
    table.get_by_role("button", name="Tokens").click()
    table.get_by_role("button", name="Tokens").press("Enter")
    assert column(tab, "Tools", 3) == ["80", "900", "4,000", "12,000"]
    table.get_by_role("button", name="Tool", exact=True).click()
    assert column(tab, "Tools", 2) == ["<script>", "find", "merge", "tag"]


def test_a_servers_words_stay_text_and_its_error_stays_out(visit):
    tab = visit(audit_page(AUDIT))
    tab.locator("#treemap button").nth(1).click()
    assert HOSTILE in tab.inner_text("#detail")
    assert HOSTILE in column(tab, "Tools", 4)
    assert (tab.locator("img, td b").count(), tab.locator("script").count()) == (0, 2)
    assert "dead is left out" in tab.content()
    assert "SECRET" not in tab.content()


def test_before_and_after_share_a_scale_and_hold_no_conversation_text(visit):
    before, after = (
        itemise(request("PRIVATE", tools=[tool("Read", "word " * n)], model="qwen3")) for n in (3000, 1000)
    )
    tab = visit(bill_page(after, before=before))
    old, new = (bar.bounding_box()["width"] for bar in tab.locator(".bar .builtin_tools").all())
    assert new / old == pytest.approx(1 / 3, rel=0.05)
    assert column(tab, "What changed", 5) == ["-2,000"]
    assert "PRIVATE" not in tab.content()


def test_the_window_chart_follows_the_keys_and_the_chosen_session(visit):
    base = (*BASE, ("mcp_tools", HOSTILE, HOSTILE, 500))
    Session("one", HOSTILE).turn(5000)
    broke = PrefixBreak("mcp_tools", HOSTILE, HOSTILE, "added", 1)
    Session("two", lane=HOSTILE, base=base).turn(2000).turn(3000, prefix_break=broke).turn(2500, compacted=True)
    tab = visit(page_of(summary(), {}))
    assert tab.inner_text("#turn") == "Turn 3: 2,500 tokens, 1,750 of them base, after a compaction"
    tab.locator("#window").press("ArrowLeft")
    assert tab.inner_text("#turn").endswith("the cached prefix broke")
    assert "ceiling 200,000" in tab.locator("#window").text_content()
    tab.select_option("#session", index=1)
    assert tab.inner_text("#turn").startswith("Turn 1: 5,000")


def test_it_follows_the_colour_scheme_and_fits_a_phone(visit):
    tab = visit(audit_page(AUDIT))
    light = tab.evaluate("getComputedStyle(document.body).color")
    tab.emulate_media(color_scheme="dark")
    assert tab.evaluate("getComputedStyle(document.body).color") != light
    tab.set_viewport_size({"width": 380, "height": 700})
    tab.wait_for_function("() => document.documentElement.scrollWidth <= 380")


def test_pages_with_nothing_to_show_still_open(visit):
    assert "no sessions yet" in visit(page_of(summary(), {})).content()
    assert boxes(visit(audit_page(Audit("m", "estimated", (), 0)))) == []


def test_a_page_names_no_home_folder(tmp_path, home):
    part = Part("instructions", str(home / "app" / "AGENTS.md"), "AGENTS.md", 50, "")
    bill = Bill(str(home / "m.gguf"), "counted", (part,), notes=(f"In {home}/a.",))
    write_page(tmp_path / "page.html", bill_page(bill))
    text = (tmp_path / "page.html").read_text("utf-8")
    assert "~/app/AGENTS.md" in text
    assert home.parent.name not in text


def test_a_page_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(TooltareError, match="Can't write"):
        write_page(tmp_path / "missing" / "page.html", audit_page(AUDIT))


def from_recordings():
    """Two lanes, with a gateway, `fit`, a compaction, a broken prefix and an overflow."""
    broke = PrefixBreak("mcp_tools", "my-crm", "find", "moved", 1000)
    one = Session("one").gateway().turn(20_000, read=9000).logged("search").turn(24_000, prefix_break=broke)
    one.logged(outcome="bad_arguments").logged(result=90_000, shown=8000).turn(30_000).turn(9000, compacted=True)
    two = Session("two", lane="coding", start=START + 3600, base=BASE[:3])
    two.turn(5000, fit=FitFigures(9000, 8000, 5000)).call("", "read", tokens=900).turn(6000)
    two.turn(250_000, status=400, reported=None, basis="counted", failure="overflow")
    Session("three", start=START + 7200).turn(1_234_567_890, model="a-local-model", ceiling=None)


def from_transcripts():
    reads = [Step("Read", {"file_path": f"src/{'deep/' * 20}main.py"}, "x" * 120)] * 3
    claude([*reads, Step("Bash", {"command": "pytest"}, "no", True), Step("Edit")], ago(3), "first")
    codex([Step("notes.get", {}, "y" * 900), Step("shell", {"cmd": "rg a"})], ago(2), "second")
    claude([Step("Grep")], ago(1), "third").open("a").write('{"type": "novelty"}\n')


both_sources = pytest.mark.parametrize("make_past", [from_recordings, from_transcripts])
# The text of each cell or figure that is out of sight, or whose number is broken across lines.
FAULTS = """() => {
  const faults = [];
  for (const part of document.querySelectorAll("td, .value, .legend li, .stack p, h2, code")) {
    const clip = (part.closest(".scroll") ?? document.documentElement).getBoundingClientRect();
    if (part.getBoundingClientRect().right > clip.right + 1) faults.push(`hidden: ${part.textContent}`);
    const texts = document.createTreeWalker(part, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
      for (const figure of texts.currentNode.data.matchAll(/(?<!\\S)\\$?\\d[\\d,.]*%?(?!\\S)/g)) {
        const range = new Range();
        range.setStart(texts.currentNode, figure.index);
        range.setEnd(texts.currentNode, figure.index + figure[0].length);
        if (range.getClientRects().length > 1) faults.push(`broken: ${figure[0]}`);
      }
    }
  }
  return document.documentElement.scrollWidth > screen.width ? [...faults, "too wide"] : faults;
}"""


@both_widths
@both_sources
@pytest.mark.parametrize("sides", [(), ("none", "coding")])
def test_no_column_is_out_of_sight_and_no_figure_is_broken(visit, make_past, sides):
    make_past()
    assert visit(page_of(summary(*sides), {})).evaluate(FAULTS) == []


@both_widths
@both_sources
def test_a_row_opens_its_session_and_back_returns_to_the_one_before(visit, make_past):
    make_past()
    report = summary()
    tab = visit(page_of(report, {}))

    def shown():
        return tab.inner_text("#remark").partition(" to ")[0], tab.input_value("#session").endswith(window.session)

    table = tab.get_by_role("table", name="Sessions")
    table.get_by_role("button", name="Started").click()  # oldest first, so rows are no longer in their first order
    for row, window in enumerate(report.windows[:0:-1]):
        table.locator("tbody tr").nth(row).click()
        assert shown() == (f"{window.tokens[0]:,}", True)
        assert tab.locator("#contents tbody tr").count() == len(window.contents) > 0
    tab.go_back()
    window = report.windows[-1]
    tab.wait_for_function("name => document.getElementById('session').value.endsWith(name)", arg=window.session)
    assert shown() == (f"{window.tokens[0]:,}", True)
    tab.reload()
    assert shown() == (f"{window.tokens[0]:,}", True)


@pytest.mark.parametrize("phone", [True])
def test_a_tap_selects_a_turn(visit):
    Session().turn(2000).turn(3000).turn(4000)
    tab = visit(page_of(summary(), {}))
    tab.locator("#window").tap(position={"x": 80, "y": 120})
    assert tab.inner_text("#turn").startswith("Turn 1: 2,000")


@pytest.mark.parametrize("phone", [True])
def test_on_a_phone_each_box_of_the_treemap_has_its_name_in_it_or_under_it(visit):
    tab = visit(audit_page(AUDIT))
    tab.locator("#treemap button").first.tap()
    assert sorted(
        tab.locator("#treemap b, #unlabelled li").evaluate_all("all => all.map(e => e.firstChild.data.trim())")
    ) == [
        "find",
        "merge",
        "tag",
    ]


def test_a_figure_that_is_not_known_sorts_last_and_mixed_units_do_not_sort(visit):
    from_recordings()
    tab = visit(page_of(summary("none", "coding"), {}))
    for expected in (["125.0%", "15.0%", "–"], ["15.0%", "125.0%", "–"]):
        tab.get_by_role("button", name="Of ceiling").click()
        assert column(tab, "Sessions", 7) == expected
    assert tab.get_by_role("table", name="Side by side").get_by_role("button").count() == 0


def test_an_audits_bar_is_as_full_as_the_window_would_be(visit):
    tab = visit(audit_page(AUDIT))
    used, whole = (tab.locator(part).first.bounding_box()["width"] for part in (".bar .mcp_tools", ".bar"))
    assert used / whole == pytest.approx(AUDIT.total_tokens / 200_000, abs=0.005)


@both_sources
def test_a_page_opens_with_its_finding_and_explains_each_term_where_it_is_used(visit, make_past):
    make_past()
    tab = visit(page_of(summary(), {}))
    assert "input tokens:" in tab.inner_text("header")
    plain_words = {"", "Started", "Client", "Model", "Kind", "Category", "Item", "Tokens", "Tool", "Source", "Sessions"}
    plain_words |= {
        "File, program or tool",
        "Error",
        "Calls",
        "Failed",
        "Most often",
        "Change",
        "Times",
        "Output",
        "Cut",
    }
    plain_words |= {"Saved (+) or added (-)", "Part", "File", "Reason", "First at line", "Why", "What to do"}
    for section in tab.locator("section").all():
        terms = {*section.locator("th").all_text_contents()} - plain_words
        terms |= {*section.locator(".stack li").evaluate_all("all => all.map(e => e.firstChild.data.trim())")}
        assert [term for term in terms if f"{term}: {MEANINGS.get(term)}" not in section.inner_text()] == []
