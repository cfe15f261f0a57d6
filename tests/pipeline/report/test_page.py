"""The page in a real browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.allotter.cli.conftest import cli  # noqa: F401
from tests.conftest import require
from tests.pipeline.replay.logs import configure, node, queue, submit, write

QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
PAINTED = """canvas => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return Chart.getChart(canvas).data.datasets.length > 0 && data.filter((byte) => byte).length > 2000;
}"""


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    require(program, "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report, and fails on any error in it or request from it."""
    page, complaints = browser.new_page(offline=True), []
    page.on("pageerror", complaints.append)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or complaints.append(request.url))

    def open_page(name):
        page.goto((tmp_path / name).as_uri())
        page.wait_for_selector("body[data-drawn]")
        return page

    yield open_page
    page.close()
    assert complaints == []


def all_painted(page):
    canvases = page.locator("canvas:visible").all()
    return canvases and all(canvas.evaluate(PAINTED) for canvas in canvases)


def test_the_demo_and_a_comparison_have_every_chart(cli, show):  # noqa: F811
    cli("demo", "--write", "demo")
    cli("diff", "demo/training.jsonl", "--against", "demo/fixed.yaml", "--report", "diff.html")
    for name in ("allotter-demo.html", "diff.html"):
        page = show(name)
        headings = " ".join(page.locator("h3").all_inner_texts())
        for heading in ("against guarantee", "How long", "waited for", "fragmentation", "longest waits"):
            assert heading in headings
        assert all_painted(page)
        assert "needs" in page.locator(".spells").first.inner_text()
    assert page.get_by_text("Workloads that lose most").is_visible()


def test_another_resource_can_be_chosen_and_read_off(cli, show, tmp_path):  # noqa: F811
    cluster = node("n") | {"allocatable": {"gpu": 8, "cpu": 64}}
    job = submit("a", 0, duration=60, requests={"gpu": 1, "cpu": 12})
    cli("replay", write(tmp_path / "log", cluster, job), "--report", "page.html")
    page = show("page.html")
    page.get_by_role("button", name="cpu").click()
    chart = page.locator("canvas:visible").first
    chart.hover()
    page.wait_for_function("canvas => Chart.getChart(canvas).tooltip.body", arg=chart.element_handle())
    assert chart.evaluate("canvas => Chart.getChart(canvas).tooltip.body[0].lines") == ["in use: 12 cpu"]

    page.get_by_role("button", name="capacity").click()
    assert chart.evaluate("canvas => Chart.getChart(canvas).scales.y.max") < 64


def test_users_words_stay_text(cli, show, tmp_path):  # noqa: F811
    words = '</script><b id="x">\'{{ 7*7 }}<!--'
    config = configure(words, queues={words: queue(1)})
    jobs = (
        submit(f"{words}{index}", 0, pool=words, queue=words, user=words, duration=60) for index in range(2)
    )
    log = write(tmp_path / "<i id=x>", config, node(words, pool=words), *jobs)
    assert cli("replay", log, "--report", "page.html").status == 0
    page = show("page.html")
    assert page.locator("#x").count() == 0
    assert page.locator("h2").inner_text() == f"Pool {words}"
    assert page.locator(".longest td").first.inner_text() == f"{words}1"
    assert all_painted(page)


@pytest.mark.parametrize("lines", [[], [node("n"), submit("only", 0)], [submit("lost", queue="missing")]])
def test_a_log_with_next_to_nothing_still_gives_a_page(cli, show, tmp_path, lines):  # noqa: F811
    assert cli("replay", write(tmp_path / "log", *lines), "--report", "page.html").status == 0
    assert show("page.html").locator("h1").inner_text() == "log"
