"""The report in a real browser."""

import io
import shutil
from xml.etree import ElementTree

import numpy as np
import pypdf
import pytest
from matplotlib import pyplot
from playwright.sync_api import sync_playwright

from tttscl_jax.report import Diagram, Drawing, Link, figure, marginals, page, svg
from tttscl_jax.report._layout import layout

NAMES = ["rain", "</script><img src=x onerror=alert(1)>", "$data 温度 $x", "<!--<script>", "constructor"]
LINKS = [
    Link(0, 1, 0.95, 0, True, True, "positive", 0.6),
    Link(1, 2, 0.45, 0.4, True, False, "negative", 0.2),
    Link(2, 0, 0.55, 0.05, False),  # it would close a cycle
    Link(3, 4, 0.2, 0, False),
]
SMALL = Diagram(NAMES, LINKS, [-1] * 5, [[1, 3]])
QUIET = "--disable-gpu --disable-quic --no-first-run --disable-sync"
QUIET += " --disable-background-networking --disable-component-update"
# The links that pass through a box, and the labels that do not fit in theirs.
FAULTS = """() => {
  const nodes = [...document.querySelectorAll("#graph .node")];
  const boxes = nodes.map((node) => node.querySelector("path").getBBox());
  const isIn = ({ x, y }, b) => x > b.x + 1 && x < b.x + b.width - 1 && y > b.y + 1 && y < b.y + b.height - 1;
  const crossing = [...document.querySelectorAll("#graph :is(.link, .unseen:not(.node)) path")].filter((path) => {
    const length = path.getTotalLength();
    const points = Array.from({ length: length / 4 }, (_, k) => path.getPointAtLength(4 * k));
    return points.some((point) => boxes.some((box) => isIn(point, box)));
  });
  const spilling = nodes.filter((node, k) => node.querySelector("text").getBBox().width > boxes[k].width);
  return [...crossing.map((path) => path.parentNode), ...spilling].map((part) => part.textContent);
}"""


def random_diagram(d, has_tiers=False):
    rng = np.random.default_rng(d)
    names = [f"{rng.choice(['PKA', 'blood pressure', 'gene_expression', 'WWW'])} {k}" for k in range(d)]
    pairs = np.argwhere(np.triu(rng.random((d, d)) < 5 / (d + 1), 1)).tolist()
    links = [Link(i, j, 0.95, 0, k % 4 > 0, k % 5 == 0, "positive", rng.random()) for k, (i, j) in enumerate(pairs)]
    return Diagram(names, links, [3 * k // d if has_tiers else -1 for k in range(d)], [[0, 2]])


def report(diagram, **changes):
    d = len(diagram.names)
    hidden = np.zeros((d, d))
    hidden[1, 3], hidden[0, 4] = 0.8, 0.3
    search = {"chains_agree": False, "r_hat": 1.5, "effective_sample_size": 9, "edge_disagreement": 0.3}
    run = {
        "data": "<i>farm</i>.csv",
        "columns": diagram.names,
        "rows": 99,
        "preset": "default",
        "seed": 0,
        "settings": {"lags": 0},
        "categories": {},
        "checks": {"outliers": {"passed": True, "message": ""}, "fit": {"passed": False, "message": "Poorly."}},
        "warnings": ["<b>w</b>", "Poorly."],
        "search": search | {"acceptance": {"moves": [0.1]}},
    }
    shapes = marginals(*np.random.default_rng(0).normal(size=(2, 99, d)), np.ones((2, d)), [None] * d)
    return page(
        run | changes, diagram, Drawing(diagram), hidden, shapes, [{"step": t, "loss": 1 / t} for t in (1, 2, 3)]
    )


@pytest.fixture
def show(tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium, which .ci/run installs")
    trouble = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET.split())

        def show(diagram, run=None, **options):
            (tmp_path / "report.html").write_text(report(diagram, **run or {}), "utf-8")
            tab = browser.new_page(offline=True, **options)
            for event in ("pageerror", "console", "dialog"):
                tab.on(event, lambda what: trouble.append(str(what)))
            tab.on("request", lambda request: request.url.endswith("report.html") or trouble.append(request.url))
            tab.goto((tmp_path / "report.html").as_uri())
            return tab

        yield show
        assert trouble == []


def texts(tab, selector):
    return tab.locator(selector).all_text_contents()


def test_the_page_draws_filters_and_sorts_and_names_stay_text(show):
    def column(k):
        return texts(tab, f"#edges td:nth-child({k})")

    tab = show(SMALL)
    assert texts(tab, "#graph [data-node] title") == NAMES == texts(tab, "figcaption")
    assert tab.locator("img").count() == 0 and texts(tab, "#warnings li") == ["<b>w</b>"]
    assert tab.title().endswith("<i>farm</i>.csv") and texts(tab, "h2")[:3] == ["Checks", "Findings", "Graph"]
    assert texts(tab, "#checks li") == ["The model fits: failed. Poorly.", "No wild values: passed."]
    assert column(3) == ["0.95", "0.85", "0.60"] and column(8) == ["given", "uncertain", "uncertain"]
    assert column(4) == ["positive", "negative", ""] and "1 positive, 1 negative" in texts(tab, "#findings")[0]
    assert tab.locator("#graph .link:not(.cut)").count() == 3
    assert tab.locator("#graph .link[data-cause='2'] path").count() == 1  # no head, so no cycle
    tab.get_by_role("slider", name="Link probability over").fill("0.1")
    assert tab.locator("#graph .link:not(.cut)").count() == 4
    tab.get_by_role("button", name="This way").click()
    assert column(6) == ["0.20", "0.45", "0.55", "0.95"] and column(9) == ["no", "yes", "no", "yes"]
    assert "rain → " + NAMES[1] + ": 0.95" in texts(tab, "#heat title") and texts(tab, "#bar text") == ["0", "0.5", "1"]
    assert "disagree" in tab.locator("#verdict").inner_text() and tab.locator("#curve polyline").is_visible()
    assert texts(tab, "#shared td") == [NAMES[1], NAMES[3], "0.80", "rain", NAMES[4], "0.30"]
    assert not tab.locator("#no-hidden").is_visible() and not tab.locator("#with-lags").is_visible()


def test_choosing_a_variable_shows_its_causes_and_effects_and_the_picture_saves(show):
    tab = show(SMALL)
    tab.locator("#graph [data-node='2']").click()
    causes, effects, possible = texts(tab, "#focus p")
    assert causes.endswith(f"{NAMES[1]} (negative, 0.45, direction uncertain). Through those: rain.")
    assert effects.endswith("none over 0.50.") and possible.endswith("rain (0.60).")
    assert texts(tab, "#graph .node.aside title") == NAMES[3:]
    tab.get_by_label("Variable").select_option("")
    assert tab.locator("#graph .aside").count() == 0
    with tab.expect_download() as download:
        tab.get_by_role("link", name="Save as SVG").click()
    saved = ElementTree.parse(download.value.path()).getroot()
    assert {"rain", "More gives less", "Direction given, not found"} <= set(saved.itertext())
    assert len([group for group in saved if "link" in group.get("class", "")]) == 3


def test_the_box_follows_the_slider_and_names_hidden_causes(show):
    tab = show(SMALL)
    tab.get_by_label("Variable").select_option("1")
    assert NAMES[2] in texts(tab, "#focus p")[1] and texts(tab, "#focus p")[2].endswith(f"with: {NAMES[3]} (0.80).")
    tab.get_by_role("slider").fill("0.9")
    assert len(texts(tab, "#focus p")) == 2 and texts(tab, "#focus p")[1].endswith("none over 0.90.")


def test_the_link_always_holds_the_picture_with_its_threshold_and_its_choice(show):
    tab = show(SMALL)
    assert tab.locator("#save").get_attribute("href").startswith("blob:")  # so a middle click gets no web page
    tab.get_by_label("Variable").select_option("0")
    tab.get_by_role("slider").fill("0.7")
    with tab.expect_download() as download:
        tab.locator("#save").click()
    assert "Links over 0.70; chosen: rain" in ElementTree.parse(download.value.path()).getroot().itertext()
    assert "other links over 0.50" in svg(Drawing(SMALL).picture())


def test_in_a_series_a_variables_lags_have_its_effects(show):
    links = [Link(3, 1, 0.95, 0, True, True, "positive", 0.5), Link(4, 2, 0.15, 0, False, True)]
    series = Diagram(["a", "b", "c", "a[t-1]", "b[t-1]"], links, [1, 1, 1, 0, 0], [], (0, 1))
    tab = show(series, {"columns": ["a", "b", "c"], "settings": {"lags": 1}})
    tab.get_by_label("Variable").select_option("0")
    assert texts(tab, "#focus p")[1] == "Effects of a: b (from a[t-1], positive, 0.95)."
    assert not tab.locator("#graph [data-node='4']").is_visible() and not tab.locator("#tiers").is_visible()
    tab.get_by_role("slider").fill("0.1")
    assert tab.locator("#graph [data-node='4']").is_visible() and tab.locator("#graph .link:not(.cut)").count() == 2


def test_doubt_is_said_and_a_coin_flip_is_not_among_the_strongest(show):
    links = [LINKS[0], LINKS[1]._replace(strength=0.9)]
    tab = show(SMALL._replace(links=links), {"doubt": {"density": 1.0, "fit": 0.0, "overall": 1.0}})
    assert texts(tab, "#checks .failed")[0].startswith("Doubt that the model holds: 1.00. The probabilities")
    assert texts(tab, "#findings li")[0].endswith(f"over 0.80: rain → {NAMES[1]} (positive).")


def test_a_factor_is_named_once_and_so_are_the_tiers(show):
    tab = show(SMALL._replace(hidden=[[0, 1, 3, 4]], tiers=[0, 1, 1, -1, 1]))
    assert texts(tab, "#findings li")[1] == "Hidden causes: one behind 4 variables." and not texts(tab, "#shared td")
    assert NAMES[4] in texts(tab, "#shared li")[0] and f"(1) rain; (2) {NAMES[1]}," in tab.inner_text("#tiers")


def test_the_verdict_on_a_users_dag_comes_before_the_graph(show):
    verdict = {"passed": False, "message": "No.", "missing": [NAMES[:2]], "unneeded": [NAMES[3:]], "tested": 7}
    tab = show(SMALL, {"checks": {"dag": verdict}, "search": None})
    assert texts(tab, "h2")[:2] == ["Checks", "Your DAG"] and "Convergence" not in texts(tab, "h2")
    contradicted, missing, unneeded = texts(tab, "#own li")
    assert contradicted.startswith("The data contradict it. It says that 7 pairs")
    assert NAMES[1] in missing and f"{NAMES[3]} → {NAMES[4]}" in unneeded and tab.locator("img").count() == 0


@pytest.mark.parametrize("d", [46, 150])
def test_the_answer_stays_in_view_on_a_large_graph(show, d):
    tab = show(random_diagram(d), viewport={"width": 1000, "height": 600})
    is_in_view = "e => e.getBoundingClientRect().top >= 0 && e.getBoundingClientRect().bottom <= innerHeight + 1"
    nodes = tab.locator("#graph [data-node]").evaluate_all(
        "all => all.sort((a, b) => a.getBBox().y - b.getBBox().y).map((node) => node.dataset.node)"
    )
    for node in (nodes[-1], nodes[0]):
        tab.get_by_label("Variable").select_option(node)
        assert tab.locator("#focus").evaluate(is_in_view) and tab.locator("#graph .chosen").evaluate(is_in_view)
    assert tab.locator("#variable option").count() == d + 1 == tab.locator("figcaption").count() + 1


def test_an_empty_graph_says_so(show):
    tab = show(SMALL._replace(links=[], hidden=[]))
    tab.get_by_label("Variable").select_option("0")
    assert texts(tab, "#findings li")[0] == "0 edges. " and tab.locator("#graph [data-node]").count() == 5
    assert tab.inner_text("#shown").startswith("0 links") and texts(tab, "#focus p")[0].endswith("none over 0.50.")


def test_long_and_non_latin_names_fit_and_leave_the_probability_on_a_phone(show):
    names = [
        "systolic_blood_pressure_at_the_second_follow_up_visit_mmHg",
        "収縮期血圧の二回目の測定値の平均値",
        "ضغط الدم",
        "Давление" * 6,
        "🌧",
    ]
    tab = show(SMALL._replace(names=names), viewport={"width": 390, "height": 800})
    assert tab.evaluate(FAULTS) == [] and tab.evaluate("document.documentElement.scrollWidth") <= 390
    assert tab.locator("#edges td:nth-child(3)").first.evaluate("cell => cell.getBoundingClientRect().right") <= 390
    left = "(label) => label.getBoundingClientRect().x - label.ownerSVGElement.getBoundingClientRect().x"
    assert min(tab.locator("#heat text").evaluate_all(f"labels => labels.map({left})")) >= 0


@pytest.mark.parametrize("has_tiers", [False, True])
def test_no_arrow_crosses_a_node(show, has_tiers):
    for d in (5, 11, 50):
        assert show(random_diagram(d, has_tiers)).evaluate(FAULTS) == []


def test_the_test_of_crossings_sees_one(show):
    tab = show(SMALL)
    tab.evaluate("""() => {
      const { x, y } = document.querySelector("#graph .node").getBBox();
      document.querySelector("#graph .link path").setAttribute("d", `M${x - 9} ${y + 9}h40`);
    }""")
    assert len(tab.evaluate(FAULTS)) == 1


def test_a_phone_can_read_it(show):
    tab = show(random_diagram(11), viewport={"width": 390, "height": 800}, color_scheme="dark", forced_colors="active")
    assert tab.evaluate("document.documentElement.scrollWidth") <= 390
    for labels in ("#graph .node text", "#heat text"):
        assert (
            tab.locator(labels).first.evaluate("t => t.getScreenCTM().a * parseFloat(getComputedStyle(t).fontSize)")
            >= 11
        )
    heights = tab.locator("#edges tbody tr").evaluate_all("rows => rows.map((row) => row.offsetHeight)")
    assert max(heights) < 35  # one line each
    colours = "t => [t, t.closest('svg').firstElementChild].map((part) => getComputedStyle(part).fill)"
    assert tab.locator("#graph .node text").first.evaluate(colours) == ["rgb(29, 39, 51)", "rgb(255, 255, 255)"]


def test_print_cuts_nothing_off(show):
    tab = show(random_diagram(50), viewport={"width": 720, "height": 1000})
    cut = (
        "boxes => boxes.filter((b) => b.scrollHeight > b.clientHeight + 1 || b.scrollWidth > b.clientWidth + 1).length"
    )
    assert tab.locator(".wide").evaluate_all(cut) > 0
    tab.emulate_media(media="print")
    assert tab.locator(".wide").evaluate_all(cut) == 0 and tab.locator("#edges tbody tr").count() > 100
    pages = [page.extract_text() for page in pypdf.PdfReader(io.BytesIO(tab.pdf())).pages]
    with_rows = [text for text in pages if "0.95 positive" in text]
    assert len(with_rows) > 1 and all("Reverse" in text for text in with_rows)


def test_tiers_are_kept_apart_even_without_an_edge():
    tiers = np.array([2, 0, 1, 0, 2, 1])
    heights = layout(np.full((6, 2), 30.0), [(1, 3), (1, 0)], [], tiers.tolist()).centres[:, 1]
    assert (
        heights[tiers == 0].max() < heights[tiers == 1].min() <= heights[tiers == 1].max() < heights[tiers == 2].min()
    )


def test_matplotlib_draws_the_same_picture_as_the_svg():
    picture = Drawing(SMALL._replace(names=["bell\a", *NAMES[1:]])).picture()
    root, drawn = ElementTree.fromstring(svg(picture)), figure(picture)
    written = [text.text for text in root.iterfind(".//{*}text")]
    assert [text.get_text() for text in drawn.axes[0].texts] == written and NAMES[2] in written
    assert len(drawn.axes[0].patches) == len(root.findall(".//{*}path"))
    pyplot.close(drawn)


def test_a_large_graph_says_what_it_leaves_out():
    diagram = random_diagram(300)
    parts = Drawing(diagram).picture(1).parts
    drawn = sum("link" in part.attributes["class"] for part in parts)
    assert (
        parts[-1].shapes[-1].text == f"{sum(link.in_dag for link in diagram.links) - drawn} weaker links are not drawn"
    )


def test_whole_numbers_get_even_bins_and_a_zero_is_zero():
    counts = np.tile(np.arange(30.0), 20)[:, None]
    units = np.array([counts.mean(0), counts.std(0)])
    x = ((counts - units[0]) / units[1]).astype(np.float32)
    (shape,) = marginals(x, x, units, [None])
    assert shape["ticks"] == ["0", "29"] and len(shape["real"]) == 15 and np.ptp(shape["real"]) == 0
