"""Tests how figures are summed, recorded and written into the manual. Nothing here is timed."""

import json
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from page import chart, cores, hard_data, limits, markdown, pages, regret, results, scaling
from page.command import Command, medians, ratio
from page.lines import Line, Lines, by_width
from page.results import ROOT, Commit, Record, Table
from page.sections import SECTIONS

LATER = Commit("abc1234", "2999-01-01T00:00:00Z")


def row(ms, peer_ms, repeats=1, name="layer", peer_plan="jit"):
    times = {"ms": ms, "min_ms": ms - 1, "peer_ms": peer_ms, "repeats": repeats}
    return times | {
        "name": name,
        "plan": "direct",
        "isa": "avx2",
        "peer": "P 1",
        "peer_plan": peer_plan,
    }


def program(path, output):
    """A stand-in that prints `output`, describes an AVX2 CPU, and logs its benchmarks."""
    path.parent.mkdir(exist_ok=True)
    path.write_text(
        '#!/bin/sh\n[ "$1" = info ] && echo "isa       avx2, 8 lanes" && exit\n'
        f"echo {path.name} >>'{path.parent}/log'\ncat <<'END'\n{output}\nEND\n"
    )
    path.chmod(0o755)
    return path


def command(path, *rows, runs=1):
    return Command(program(path, "\n".join(map(json.dumps, rows))), runs)


@pytest.fixture
def manual(tmp_path):
    """A copy of the pages and their measurements."""
    shutil.copy(ROOT / "README.md", tmp_path)
    for folder in "docs", "bench/results":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    return tmp_path


def test_the_pages_are_what_tools_bench_write_gives():
    for path, text in pages.render().items():
        assert path.read_text(encoding="utf-8") == text, f"{path}: run `tools/bench write`"


def test_every_section_has_a_table():
    texts = {path: path.read_text(encoding="utf-8") for path in ROOT.glob("docs/*.md")}
    assert pages.links_to_tables(texts).keys() >= SECTIONS.keys()


def test_a_figure_that_was_edited_in_a_page_is_put_back(manual):
    page = manual / "docs" / "performance.md"
    text = page.read_text()
    page.write_text(text.replace("| Ratio | ", "| Ratio | 1") + "More prose.\n")
    pages.write(manual)
    assert page.read_text() == text + "More prose.\n"


def test_a_measurement_replaces_only_its_section_and_gives_the_headline(manual):
    directory = manual / "bench" / "results"
    results.save("pool", Table({"Old": {"a": 1}}, "once"), LATER, "", directory)
    results.save("forward", Table({"Old": {"a": 1}}, "once"), LATER, "", directory)
    before = results.load(directory)
    ratios = {"vgg16": 7.25, "unet": 6, "resnet50": 5, "mobilenet_v2": 0.5}
    results.save("forward", Table({"Ratio": ratios}, "twice", ["P 9"]), LATER, "", directory)
    after = results.load(directory)
    assert after["forward"][0].table == Table({"Ratio": ratios}, "twice", ["P 9"])
    assert after | {"forward": after["forward"][1:]} == before | {"forward": before["forward"][1:]}

    pages.write(manual)
    cpu = after["forward"][0].cpu
    readme, page = (manual / "README.md").read_text(), (manual / "docs/performance.md").read_text()
    assert cpu in readme
    assert "**7.2 times as fast as P 9**" in readme
    assert f"{cpu}: commit `abc1234`, P 9, twice." in page
    assert f"| Ratio: mobilenet_v2 | {cpu} | 0.50 |" in page
    assert "ncnn" not in (manual / "docs" / "speed.svg").read_text()  # It has another commit.


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("docs/performance.md", "<!-- end -->\n\n[Meas", "[Meas", "performance.md.* no `<!-- end"),
        ("docs/performance.md", "generated: losses", "generated: loses", "`loses`"),
        ("docs/performance.md", "generated: losses", "generated: table pool", "pool is already"),
        ("docs/pooling.md", "table pool", "machines", "No page has .*table pool"),
        ("bench/results/zen3.json", '"format": 1', '"format": 2', "zen3.json is in format 2"),
        ("bench/results/zen3.json", '"format": 1,', "<<<<<<<", "zen3.json is not JSON"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(manual, file, old, new, message):
    (manual / file).write_text((manual / file).read_text().replace(old, new))
    (manual / "docs" / "speed.svg").write_text("stale")
    with pytest.raises(SystemExit, match=message):
        pages.write(manual)
    assert (manual / "docs" / "speed.svg").read_text() == "stale"


def test_figures_are_recorded_only_under_a_known_commit(tmp_path, capsys):
    def git(*arguments):
        author = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
        return subprocess.check_output(["git", *author, *arguments], cwd=tmp_path, text=True)

    for name in "README.md", "source.cpp":
        (tmp_path / name).write_text("old")
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "First")
    (tmp_path / "README.md").write_text("new")
    commit = results.commit_of("HEAD", tmp_path)
    assert git("rev-parse", "HEAD").startswith(commit.hash)

    (tmp_path / "source.cpp").write_text("new")
    assert results.commit_of(commit.hash, tmp_path) == commit
    for revision, reason in ("HEAD", "not committed"), (None, "--commit"), ("typo", "typo"):
        assert results.commit_of(revision, tmp_path) is None
        assert reason in capsys.readouterr().err


def test_a_line_gives_its_total_and_its_losses(tmp_path):
    rows = row(1, 3, repeats=2), row(2, 1, name="slow*1"), row(0.01, 0.004, name="tiny")
    lines = [Line("a|b", suites=["pool"]), Line("Left out", suites=["pool"], needs="avx512")]
    table = Lines(lines, by_width)(command(tmp_path / "tilefold", *rows))
    assert markdown.merged({"": table}).splitlines()[2:] == [r"| a\|b | 1.75 | 0.40 |"]
    assert (table.peers, table.units) == (["P 1"], {"AVX2, worst": "factor"})
    assert [loss["problem"] for loss in table.worst] == ["slow"]


def test_a_peers_plain_loop_gives_no_figure(tmp_path):
    rows = row(1, 2), row(1, 900, peer_plan="ref:any")
    assert not SECTIONS["pool"](command(tmp_path / "tilefold", *rows)).figures


def test_two_builds_take_turns(tmp_path):
    old, new = command(tmp_path / "old", row(3, 0)), command(tmp_path / "new", row(2, 0))
    arguments = ["compare", old.path, new.path, "--suites", "unet"]
    output = subprocess.check_output([sys.executable, "-m", "page", *arguments], cwd=ROOT / "bench")
    assert b"| 2.00 |" in output
    assert (tmp_path / "log").read_text().split() == ["old", "new", "new", "old", "old", "new"]


def test_names_stay_text_in_the_chart():
    names = [f'{kind} & <b>"x"</b> ]]>' for kind in ("title", "subtitle", "series", "group")]
    svg = ElementTree.fromstring(chart.draw(names[0], names[1], {names[2]: {names[3]: 2.5}}))
    assert {*names, "2.50"} <= {element.text for element in svg}
    assert not any(len(element) for element in svg)


def test_a_suite_weighs_each_layers_median():
    assert ratio(medians([[row(ms, 4, repeats=3), row(2, 3)] for ms in (1, 50, 0.5)])) == 3


def test_the_limit_is_the_longer_of_arithmetic_and_traffic():
    work = {"operations": 4e8, "multiplications": 5e7}  # 1 ms at the peak.
    rows = [row(2, 0) | work | {"copy_ms": 0.5}, row(8, 0) | work | {"copy_ms": 4}]
    assert list(limits.figures(rows, peak=100).values()) == [4, 0.2, 0.8, 0.5]


def test_ten_times_the_area():
    layer = {"problem": 'mb1_ic3oc8_ih100oh50kh3sh2ph1_n"a b*2"', "repeats": 2}
    assert scaling.enlarged(layer) == 'mb1_ic3oc8_ih316kh3sh2ph1_n"larger*2"'


def test_regret_is_judged_by_other_passes_than_found_the_fastest_plan():
    output = (
        "first\n*    9.000 ms  a\n     1.000 ms  b\nagain: chosen 3.0000 ms, fastest 2.0000 ms\n"
        "second\n*    2.000 ms  a\n     9.000 ms  b\nagain: chosen 2.0000 ms, fastest 2.0000 ms\n"
        "FMA peak 99 GFLOP/s; planning and generating code: median 0.250 ms, most 0.500 ms\n"
        "chosen plans (*) 5.000 ms, best plans 4.000 ms\n"
    )
    assert list(regret.parse(output).values()) == [0.25, 0.5, 0.25, 0.5]


def test_efficiency_on_many_cores_is_that_of_the_whole_suite():
    def layer(repeats, ms):
        times = {f"{workers}_ms": ms for workers in cores.WORKERS}
        return times | {"repeats": repeats, "1_ms": 16, "real_1_ms": 3, "real_2_ms": 2}

    figures = cores.figures([layer(3, 1), layer(1, 5)])
    assert figures["2 real threads"] == 0.75
    assert (figures["16 simulated"], figures["64 simulated"]) == (0.5, 0.125)
    assert figures["Time in layers under 80% at 16"] == 0.25


def test_the_cost_of_blanks_is_that_of_the_whole_suite(tmp_path):
    output = "9.000 ms, 1.000 on ordinary data: a\n5.000 ms, 4.000 on ordinary data: all"
    program(tmp_path / "bench" / "tilefold_blanks", output)
    table = hard_data.blanks(Command(tmp_path / "tilefold", 1, ["unet"]))
    assert table.figures == {"Extra time": {"unet": 0.25}}


def test_a_layer_that_loses_is_listed_once_at_its_worst():
    losses = [
        {"problem": "layer", "case": case, "plan": "direct", "ms": 1, "ratio": value}
        for case, value in [("warm", 0.9), ("cold", 0.5)]
    ]
    lines = pages.worst([Record("CPU", LATER, "", Table({}, "", worst=losses))]).splitlines()[2:]
    assert lines == ["| CPU | `layer` | cold | direct | 1 | 0.50 |"]
