"""The web page, in headless Chromium. The tests share a server, and each has its own problems."""

import os
import re
import sys
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from cktune.codegen import cpp_type, instance_line, read_instance
from cktune.codegen.formats import FORMATS
from cktune.service.client import Client, JobRequest
from cktune.solver import check
from cktune.solver.hardware.targets import PRODUCTS, TARGETS
from fakes import JOB, STOCK
from samples import A_LOAD, DENOISER, GARBAGE
from servers import Process, eventually, program

MARKUP = "<img src=x onerror=alert(1)>"
FEW = {"family": "dl", "set": ["BlockSize=256", "MPerBlock=64,128", "NPerBlock=64"]}
PHONE = {"width": 360, "height": 700}
expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        chromium = program("chromium", "chromium-browser", "google-chrome")
        with playwright.chromium.launch(executable_path=chromium) as browser:
            yield browser


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """Of a server with a token."""
    home, script = tmp_path_factory.mktemp("page"), Path(__file__).parents[1] / "page_server.py"
    command = [sys.executable, script, "serve", "--port=0", "--db=results.db"]
    variables = {k: v for k, v in os.environ.items() if not k.startswith("CKTUNE_")}
    variables |= {"CKTUNE_TOKEN": "secret", "CKTUNE_JOBS": "1", "CKTUNE_CACHE": str(home)}
    with Process(command, home / "log", r"at (http://\S+)\n", cwd=home, env=variables) as server:
        yield server.url


@pytest.fixture
def client(url):
    with Client(url, token="secret") as client:
        yield client
        for job in client.jobs():
            client.cancel(job.id)


@pytest.fixture
def page(browser, url):
    """It may throw nothing, break no policy, and ask no other server."""
    with browser.new_context(
        base_url=url,
        http_credentials={"username": "", "password": "secret"},
        permissions=["clipboard-read", "clipboard-write"],
        reduced_motion="reduce",
    ) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
        page.on("request", lambda sent: url in sent.url or faults.append(sent.url))
        yield page
    assert faults == []


def visit(page, view, **params):
    page.goto(f"/#{view}?{urlencode(params, doseq=True)}")


def click(place, name, role="button"):
    place.get_by_role(role, name=name, exact=True).click()


def field(page, label):
    return page.get_by_label(label, exact=True).last


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def copied(page, place, form):
    click(place, form, "tab")
    click(place, "Copy")
    expect(place.get_by_role("button", name="Copied")).to_be_visible()
    return page.evaluate("navigator.clipboard.readText()")


def downloaded(page, place, form):
    click(place, form, "tab")
    with page.expect_download() as download:
        click(place, "Download")
    return download.value


def assert_fits_a_phone(page):
    wide = page.viewport_size
    page.set_viewport_size(PHONE)
    places = page.locator("html, .table, pre")
    assert set(places.evaluate_all("all => all.map(x => x.scrollWidth - x.clientWidth)")) == {0}
    widths = page.locator("td.long:not(:empty)").evaluate_all("all => all.map(x => x.clientWidth)")
    assert all(width > PHONE["width"] / 2 for width in widths)
    page.set_viewport_size(wide)


def test_solving_explains_an_instance_and_gives_it_in_every_format(page):
    page.goto("/")
    expect(page.get_by_label("Target")).to_have_value("gfx1030")
    offered = page.locator("header option").evaluate_all("all => all.map(x => x.value)")
    assert set(offered) == {*TARGETS, *PRODUCTS}
    page.get_by_label("Family").select_option(label="dl conv-fwd")
    click(page, "Pin a value")
    page.keyboard.type("NPerBlock")
    field(page, "Values").fill("63")
    click(page, "Solve")
    expect(page.get_by_role("alert")).to_contain_text("tile-n")
    click(page, "NPerBlock=64")
    page.locator("tbody tr").nth(2).click()

    card = page.get_by_role("article", name="Instance 3")
    line = copied(page, card, "row")
    instance = read_instance(line)
    assert instance.params["NPerBlock"] == 64 and check(instance, arch="gfx1030").valid
    expect(card.locator(".marked")).to_contain_text(instance.family.by_name["NPerBlock"].meaning)
    expect(card.locator("path.wave")).to_have_count(instance.params["BlockSize"] // 32)
    drawing = card.locator(".tile g")
    box = drawing.bounding_box()
    drawing.hover(position={"x": box["width"] - 1, "y": box["height"] - 1})
    expect(card).to_contain_text(f"Thread {instance.params['BlockSize'] - 1},")
    expect(card.get_by_role("tab")).to_have_text(["type", *FORMATS])
    header = downloaded(page, card, "header")
    assert header.suggested_filename.endswith(".hpp") and "#pragma" in header.path().read_text()
    click(card, "config", "tab")
    expect(card.locator("pre")).to_contain_text("cannot express")
    assert_fits_a_phone(page)

    page.reload()
    expect(card.get_by_role("tab", selected=True)).to_have_text("config")
    assert copied(page, card, "row") == line
    page.go_back()
    expect(field(page, "Values")).to_have_value("63")
    expect(page.get_by_role("alert")).to_contain_text("tile-n")
    field(page, "Problem").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text(MARKUP)

    visit(page, "check", instances=line)
    expect(region(page, "Verdict").locator(".badge")).to_have_text("legal")
    visit(page, "solve", arch="MI300X", op="gemm", family="xdl-v3", set="KBatch=2", limit=1)
    expect(page.get_by_role("article")).to_contain_text("KBatch=2 is not in the type")
    expect(page.locator("tbody tr")).to_have_count(1)


def test_a_calibrated_target_shows_its_estimates_as_estimates(page):
    page.goto("/")
    page.get_by_label("Target").select_option("MI355X")
    field(page, "Problem").fill("gemm fp8 M=16 N=7168 K=2048 layout=rcr scale=block out=bf16")
    click(page, "Solve")
    expect(page.locator("thead")).to_contain_text("estimate, µs")
    expect(page.get_by_role("article")).to_contain_text("Not measured, and typically")


def test_checking_tells_illegal_from_unreadable_and_shows_the_repair(page):
    unknown_epilogue = "Mystery".join(cpp_type(STOCK).rsplit("PassThrough", 1))
    visit(page, "check")
    field(page, "Instances").fill(instance_line(GARBAGE))
    click(page, "Check")
    verdict = region(page, "Verdict")
    expect(verdict).to_contain_text("a-load-contiguous")
    expect(verdict.locator(".changes")).to_have_text(f"{A_LOAD} S<2,1,1,1> → S<1,1,1,1>")
    expect(verdict.locator(".changes")).to_be_in_viewport()
    click(page, "Copy the repair")
    repaired = page.evaluate("navigator.clipboard.readText()")
    assert check(read_instance(repaired), arch="gfx1030").valid
    assert_fits_a_phone(page)

    lines = f"{unknown_epilogue}\r\n{GARBAGE.family.device_op}: 1, 2\r\n"
    file = {"name": "rows.txt", "mimeType": "text/plain", "buffer": lines.encode("utf-16")}
    page.locator("input[type=file]").set_input_files(file)
    expect(field(page, "Instances")).to_have_value(re.compile("Mystery"))
    click(page, "Check")
    expect(page.locator("tbody .badge")).to_have_text(["legal", "unreadable"])
    expect(verdict).to_contain_text("arguments")
    page.locator("tbody tr").first.click()
    expect(verdict).to_contain_text("Mystery")


def test_a_network_from_its_log_to_its_report(page, client):
    layers = [f"{replace(DENOISER, N=n)} # {name}" for n, name in enumerate(("a", "b", MARKUP), 2)]
    unreadable = ["convfp16 -c many -F 1"] * 12
    untunable = [f"convfp16 -n {n} -F 1" for n in range(1, 6)]
    log = "\r\n".join([*layers, *unreadable, *untunable]).encode("utf-8-sig")
    yours = instance_line(STOCK.with_params(CThreadTransferDstScalarPerVector=1))
    visit(page, "tune", **FEW, trials=3, pick=1, stock=0, baseline=yours)
    field(page, "Budget").fill("10m")
    file = {"name": "model.log", "mimeType": "text/plain", "buffer": log}
    page.locator("input[type=file]").last.set_input_files(file)
    left_out = region(page, "Left out")
    expect(left_out).to_contain_text("17 calls left out")
    page.reload()
    expect(left_out.locator(".lines")).to_have_text(["4\u201315", "16", "17", "18", "19", "20"])
    expect(region(page, "Layers").locator("tbody b")).to_have_text(["a", "b", MARKUP])
    assert_fits_a_phone(page)

    field(page, "Epilogue").select_option("bias")
    click(page, "Preview")
    expect(page.get_by_role("alert")).to_contain_text("upload model.log again")
    field(page, "Epilogue").select_option("")
    click(page, "Start the job")
    result = region(page, "Result")
    expect(result).to_contain_text("1 row to ship, for 3 layers")
    job = client.job(next(client.jobs()).id)
    assert (job.request["budget"], job.request["title"]) == ("10m", "model.log")
    expect(region(page, "Job").get_by_role("heading")).to_have_text("model.log")
    expect(left_out).to_contain_text(re.compile("17 calls left out.*4\u201315.*5 problems", re.S))
    expect(result).to_contain_text("were not tried")
    total = job.result["total_ms"]
    expect(result).to_contain_text(f"{total['yours'] / total['ours']:.2f}\xd7 the speed of yours")
    region(page, "Layers").locator("tbody tr").last.click()
    expect(page.get_by_role("article", name=MARKUP)).to_contain_text("N=4")
    assert_fits_a_phone(page)
    assert copied(page, result, "header") == job.result["header"]
    assert downloaded(page, result, "csv").path().read_bytes().startswith(b'\xef\xbb\xbf"line"')

    report = page.context.new_page()
    report.set_content(downloaded(page, result, "html").path().read_text())
    expect(report.locator("ul").first).to_contain_text("were not tried")
    report.emulate_media(media="print")
    report.set_viewport_size({"width": 700, "height": 1000})  # an upright sheet of A4
    assert report.evaluate("document.documentElement.scrollWidth") == 700
    assert set(report.locator(".scroll").evaluate_all("a => a.map(x => x.scrollWidth)")) == {700}


def test_several_problems_and_several_directions_are_all_tuned(page, client):
    three = "\n".join(f"{replace(DENOISER, N=n)} # layer{n}" for n in (5, 6, 7))
    visit(page, "solve", **FEW)
    field(page, "Problem").fill(three)
    click(page, "Solve")
    expect(page.get_by_role("alert")).to_contain_text("3 lines with a problem")
    click(page, "Tune this problem")
    page.get_by_text("More options").click()
    field(page, "Backend").select_option("cpu")
    click(page, "Preview")
    click(page, "Start the job")
    expect(region(page, "Job")).to_contain_text("3 layers: layer5; layer6; layer7")
    expect(region(page, "Result")).to_contain_text(re.compile("for 3 layers.*Not timed"))

    line = "convfp16 -n 2 -c 64 -H 32 -W 32 -k 64 -y 3 -x 3 -I NHWC -f NHWC -O NHWC"
    pins = {"BlockSize": 256, "MPerBlock": 64, "NPerBlock": 64, "MPerXDL": 32}
    request = JobRequest(problem=line, arch="gfx942", family="xdl", set=pins, trials=3, stock=0)
    job = client.submit(request)
    click(page, "Jobs", "link")
    page.locator("tbody tr", has_text="conv-bwd-data").click()
    directions = [re.compile(f"^conv-{each}") for each in ("fwd", "bwd-data", "bwd-weight")]
    expect(region(page, "Layers").locator("td code")).to_have_text(directions)
    assert job.id in page.url


def test_a_bad_job_is_refused_in_the_pages_words(page, client):
    problem = str(replace(DENOISER, N=8))
    visit(page, "tune", text=problem, op="gemm", family="dl")
    expect(page.get_by_role("alert")).to_have_text("the problem is conv-fwd, not gemm")
    visit(page, "tune", text=problem, **FEW, trials=-1, stock=0, epilogue="bias_relu")
    expect(page.get_by_role("alert")).to_have_text("trials must be at least 0")
    field(page, "Trials").fill("0")
    click(page, "Preview")
    start = page.get_by_role("button", name="Start the job")
    field(page, "Budget").fill("1h")
    expect(start).to_be_disabled()  # it would not start what the form says
    field(page, "Budget").fill("")
    start.click()
    expect(page.get_by_role("alert")).to_contain_text("ask for 1 trial or more")
    expect(region(page, "Job").get_by_role("heading")).to_contain_text("epilogue=bias_relu")


def test_watching_and_cancelling_a_job(page, client):
    body = JOB | {"problem": str(replace(DENOISER, N=9)), "backend": "cuda"}
    running = client.submit(JobRequest(**body))
    visit(page, f"jobs/{running.id}")
    card = region(page, "Job")
    expect(card).to_contain_text(re.compile(r"Searching: compiling \d instance.*3/5"))
    expect(card).to_contain_text("on Some GPU (not an AMD time)")
    expect(card).not_to_contain_text("Verified")
    stock = float(card.locator("line.stock").get_attribute("y1"))
    first, second = (float(card.locator("circle").nth(i).get_attribute("cy")) for i in (0, 1))
    assert stock == first < second  # the curve starts on the stock line, and falls
    assert_fits_a_phone(page)

    cancel, timer = card.get_by_role("button", name="Cancel"), card.get_by_role("timer")
    page.context.set_offline(True)
    cancel.click()
    expect(card.get_by_role("alert")).to_contain_text("could not be cancelled")
    page.context.set_offline(False)
    cancel.hover()
    page.mouse.down()
    expect(timer).not_to_have_text(timer.inner_text())  # the page draws again during the press
    expect(cancel).to_be_focused()
    expect(page.get_by_text("This may be out of date")).to_be_hidden()
    cancel.hover()
    page.mouse.up()
    expect(card.locator(".badge")).to_have_text("cancelled")
    assert client.job(running.id).state == "cancelled"

    click(page, "← All jobs", "link")
    page.get_by_label("State").select_option("queued")
    expect(page.locator("main")).to_contain_text("No queued jobs")
    page.go_back()
    expect(page.locator("tbody tr").first).to_contain_text("cancelled")
    assert_fits_a_phone(page)


def test_looking_up_and_browsing_winners(page, client):
    shapes = [replace(DENOISER, C=32, N=n) for n in range(1, 15)]
    layers = {"problem": None, "workload": "\n".join(map(str, shapes)), "trials": 1}
    client.wait(client.submit(JobRequest(**JOB | layers)).id)
    card, match = page.get_by_role("article"), region(page, "Match")

    for size in (page.viewport_size, PHONE):
        page.set_viewport_size(size)
        visit(page, "winners", search="C=32")
        row = page.locator("tbody tr").nth(13)
        row.click()
        expect(card.locator(".problem")).to_have_text(row.locator("code").inner_text())
        expect(card.locator(".problem")).to_be_in_viewport()
        expect(card.get_by_text("for gfx1030")).to_be_in_viewport()
    problem = card.locator(".problem").inner_text()
    page.goto(page.url.replace("search=", "search=N=7+"))  # a list without the chosen winner
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(card.locator(".problem")).to_have_text(problem)
    assert_fits_a_phone(page)

    driver = "convfp16 -n 1 -c 32 -H 544 -W 960 -k 64 -y 3 -x 3 -p 1 -q 1 -I NHWC -f NHWC -O NHWC"
    visit(page, "winners", search=f"{driver} -F 1")
    expect(match.locator(".badge")).to_have_text("exact")
    best = client.best(shapes[0], arch="gfx1030")
    expect(card).to_contain_text(f"{best.speedup:.2f}\xd7")
    assert copied(page, card, "row").endswith("// Evidence: measured on the rocm back end\n")

    card.get_by_text("Withdraw this result").click()
    expect(card.get_by_role("button", name="Withdraw 2 measurements")).to_be_visible()
    card.get_by_label("other instances").check()
    expect(card.get_by_role("button", name="Withdraw 4 measurements")).to_be_visible()
    assert client.best(shapes[0], arch="gfx1030").match == "exact"
    click(card, "Withdraw 4 measurements")
    expect(match.locator(".badge").first).to_have_text("nearest")

    click(page, "Look up", "link")
    field(page, "Problem").fill(f"{driver} -F 1 -H 540\ngemm fp16 M=64 N=64 K=64 layout=rcr")
    click(page, "Look up")
    expect(page.locator("tbody .badge")).to_have_text(["nearest", "model", "predicted", "model"])
    expect(match).to_contain_text(re.compile("won on this shape.*measured at .* ms on Some GPU"))
    expect(card).not_to_contain_text(" ms")
    expect(page.locator("dt .badge")).to_have_text(["model", "verified", "measured"])
    assert_fits_a_phone(page)


def test_a_wrong_password_is_explained(browser, url):
    with browser.new_page(http_credentials={"username": "me", "password": "wrong"}) as page:
        assert page.goto(url).status == 401
        expect(page.locator("p")).to_contain_text("the token is the password")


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
