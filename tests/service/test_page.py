"""The web page, in headless Chromium."""

from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from playwright.sync_api import expect, sync_playwright

from cktune.codegen import instance_line, read_instance
from cktune.service.client import Client, JobRequest
from cktune.solver import check
from fakes import JOB
from samples import A_LOAD, DENOISER, GARBAGE
from servers import eventually, program

MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        chromium = program("chromium", "chromium-browser", "google-chrome")
        with playwright.chromium.launch(executable_path=chromium) as browser:
            yield browser


@pytest.fixture
def page(browser, launch, database_url):
    """The page of a server with a token. It may throw nothing, and ask no other server."""
    url = launch("serve", "--port=0", "--db", database_url, CKTUNE_TOKEN="secret").url
    with browser.new_context(
        base_url=url,
        http_credentials={"username": "", "password": "secret"},
        permissions=["clipboard-read", "clipboard-write"],
    ) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda sent: sent.url.startswith(url) or faults.append(sent.url))
        page.client = Client(url, token="secret")
        page.goto("/")
        yield page
    assert faults == []


def click(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).click()


def pin(page, name, values):
    click(page, "Pin a value")
    page.get_by_label("Parameter").last.fill(name)
    page.get_by_label("Values").last.fill(values)


def copied(page, button):
    click(page, button)
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    return page.evaluate("navigator.clipboard.readText()")


def test_asking_the_solver_and_seeing_why_something_is_illegal(page):
    page.get_by_label("Family").select_option(label="dl conv-fwd")
    pin(page, "NPerBlock", "64")
    click(page, "Solve")
    page.locator("#solve tbody tr").nth(2).click()
    expect(page.get_by_role("heading", name="Instance 3")).to_be_visible()
    instance = read_instance(copied(page, "Copy C++"))
    assert instance.params["NPerBlock"] == 64 and check(instance, arch="gfx1030").valid

    pin(page, "BlockSize", "384")
    click(page, "Solve")
    expect(page.get_by_role("alert")).to_contain_text("launch-bound")
    page.locator("#solve").get_by_label("Problem").fill(MARKUP)
    click(page, "Solve")
    expect(page.get_by_role("alert")).to_contain_text(MARKUP)

    page.reload()
    page.get_by_label("Target").first.select_option("gfx942")
    page.get_by_label("Family").select_option(label="xdl-v3 gemm")
    pin(page, "KBatch", "2")
    click(page, "Solve")
    expect(page.locator("#solve")).to_contain_text("KBatch=2 is not in the type")
    assert check(read_instance(copied(page, "Copy C++")), arch="gfx942").valid

    page.get_by_label("Target").first.select_option("gfx1030")
    click(page, "Check", "link")
    page.get_by_label("Instances").fill(instance_line(GARBAGE))
    click(page, "Check")
    expect(page.locator("#check li")).to_contain_text("a-load-contiguous")
    expect(page.locator("#check .changed")).to_contain_text(A_LOAD)


def test_watching_a_job_and_browsing_its_winner(page, ledger):
    ledger.hold("measure", after=3)
    page.locator("#solve").get_by_label("Problem").fill(f"{DENOISER} # {MARKUP}")
    page.get_by_label("Family").select_option(label="dl conv-fwd")
    pin(page, "NPerBlock", "64")
    page.get_by_label("Trials").fill("5")
    click(page, "Tune this problem")
    detail = page.locator("#jobs .detail")
    expect(detail).to_contain_text("3/6")
    expect(detail).to_contain_text(MARKUP)
    expect(detail.locator("text.stock")).to_contain_text("stock, 9 ms")
    expect(detail).to_contain_text("Timed on Some GPU.")
    said = "(m) => [m.provenance('cuda', 'X'), m.provenance('emulator')]"
    nvidia, emulator = page.evaluate(f"import('/page/instance.js').then({said})")
    assert "not AMD times" in nvidia and "emulator and not timed" in emulator
    stock = float(detail.locator("line.stock").get_attribute("y1"))
    first, second = (float(detail.locator("circle").nth(i).get_attribute("cy")) for i in (0, 1))
    assert stock == first < second  # the curve starts on the stock line, and falls

    waiting = page.client.submit(JobRequest(**JOB))
    page.locator("#jobs .output tr", has_text="queued").click()
    expect(detail).to_contain_text("Waiting for its turn")
    click(page, "Cancel")
    expect(detail.locator(".badge")).to_have_text("cancelled")
    assert page.client.job(waiting.id).state == "cancelled"

    ledger.release()
    page.go_back()
    expect(detail).to_contain_text("succeeded")
    click(page, "Winners", "link")
    best = page.client.best(DENOISER, arch="gfx1030")
    expect(page.locator("#winners tbody tr").first).to_contain_text(f"{best.speedup:.2f}")
    assert copied(page, "Copy row") == best.best.row

    layers = {"problem": None, "workload": [{"problem": str(DENOISER), "names": [MARKUP]}]}
    network = page.client.wait(page.client.submit(JobRequest(**JOB | layers)).id)
    page.goto(f"/#jobs/{network.id}")
    expect(detail.locator("tbody tr")).to_contain_text(MARKUP)
    assert copied(page, "Copy the header") == network.result["header"]


def test_another_page_can_neither_submit_nor_read(browser, launch, database_url, tmp_path):
    server = launch("serve", "--port=0", "--db", database_url)
    (tmp_path / "site").mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site, browser.new_page() as page:
        Thread(target=site.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{site.server_port}")
        outcomes = page.evaluate(
            """([url, job]) => Promise.allSettled([
                fetch(url),
                fetch(url, {method: "POST", mode: "no-cors", body: JSON.stringify(job)}),
                fetch(url, {method: "POST", body: JSON.stringify(job),
                            headers: {"Content-Type": "application/json"}}),
            ]).then((all) => all.map((each) => each.status))""",
            [f"{server.url}/v1/jobs", JOB],
        )
        site.shutdown()
    assert outcomes == ["rejected"] * 3
    assert list(Client(server.url).jobs()) == []
    assert eventually(lambda: "403 to POST" in server.log)
