"""The arithmetic and the text of the performance page. Nothing here is timed."""

import json
from xml.etree import ElementTree

import pytest
from page import chart, limits, losses, ratios, regret, scaling
from page.__main__ import write
from page.command import medians


def row(ms, peer_ms, repeats=1, name="layer"):
    return {"name": name, "plan": "direct", "ms": ms, "peer_ms": peer_ms, "repeats": repeats}


def test_names_stay_text_in_the_chart():
    names = [f'{kind} & <b>"x"</b> ]]>' for kind in ("title", "subtitle", "series", "group")]
    svg = ElementTree.fromstring(chart.draw(names[0], names[1], {names[2]: {names[3]: 2.5}}))
    assert {*names, "2.50"} <= {element.text for element in svg}
    assert not any(len(element) for element in svg)


def test_a_cell_weighs_each_layers_median():
    runs = [[row(ms, 4, repeats=3), row(2, 3)] for ms in (1, 50, 0.5)]
    assert ratios.render({"a|b": {"net": medians(runs)}}).endswith(r"| a\|b | 3.00 |")


def test_the_limit_is_the_longer_of_arithmetic_and_traffic():
    work = {"operations": 4e8, "multiplications": 5e7}  # 1 ms at the peak.
    rows = [row(2, 0) | work | {"copy_ms": 0.5}, row(8, 0) | work | {"copy_ms": 4}]
    assert limits.figures(rows, peak=100) == ["4.00", "20%", "80%", "**50%**"]


def test_ten_times_the_area():
    layer = {"problem": 'mb1_ic3oc8_ih100oh50kh3sh2ph1_n"a b*2"', "repeats": 2}
    assert scaling.enlarged(layer) == 'mb1_ic3oc8_ih316kh3sh2ph1_n"larger*2"'


def test_regret_is_against_the_fastest_plan():
    output = (
        "first\n*    3.000 ms  a\n     2.000 ms  b\nsecond\n*    1.000 ms  a\n     9.000 ms  b\n"
        "FMA peak 99 GFLOP/s; planning and generating code: median 0.250 ms, most 0.500 ms\n"
        "chosen plans (*) 5.000 ms, best plans 4.000 ms\n"
    )
    assert list(regret.parse(output).values()) == [0.25, 0.5, 0.25, 0.5]


def test_a_layer_that_loses_is_listed_once_at_its_worst():
    others = [row(1, 2, name="wins"), row(0.01, 0.001, name="tiny")]
    grid = {"warm": {"net": [row(1, 0.9), *others]}, "cold": {"net": [row(1, 0.5)]}}
    lines = losses.of_layers({"forward": grid}).splitlines()[2:]
    assert lines == ["| `layer` | cold | direct | 1 | 0.50 |"]


def test_the_page_has_what_was_measured_on_one_machine(tmp_path):
    def save(section, cpu):
        results = {ratios.HEADLINE: {"net": [row(2, 5)]}}
        saved = {"setup": {"CPU": cpu, "Peer": "peer"}, "results": results}
        (tmp_path / f"{section}.json").write_text(json.dumps(saved))

    save("forward", "one")
    write(tmp_path, tmp_path)
    page = (tmp_path / "performance.md").read_text()
    assert "| 1 thread | 2.50 |" in page
    assert "Not measured." in page

    save("training", "another")
    with pytest.raises(SystemExit, match=r"another machine.*training"):
        write(tmp_path, tmp_path)
    assert (tmp_path / "performance.md").read_text() == page
