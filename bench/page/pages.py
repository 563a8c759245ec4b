"""Writes the recorded figures into README.md, docs/ and the chart. It needs no build.

A page asks for text with a line `<!-- generated: KIND SECTION... -->`, and all from there to the
line `<!-- end -->` is replaced. `generated` lists the kinds.
"""

import re
import sys
from pathlib import Path

from . import chart, markdown, results
from .results import LOSS, ROOT, Commit, Loss, Record, Records, Table

OPENING = "<!-- generated:"
REGION = re.compile(rf"^{OPENING} (.+) -->\n(?:(?!{OPENING}).*\n)*?<!-- end -->$", re.MULTILINE)
MOST_LISTED = 8  # Of one CPU's worst problems.


def provenance(record: Record) -> str:
    facts = [f"commit `{record.commit.hash}`", *record.table.peers, record.table.method]
    return f"{record.cpu}: {', '.join(facts)}."


def table(records: list[Record]) -> str:
    if not records:
        return "This has not been measured."
    notes = "<br>\n".join(map(provenance, records))
    tables = {record.cpu: record.table for record in records}
    return f"{markdown.merged(tables)}\n\n<sub>{notes}</sub>"


def worst(records: list[Record]) -> str:
    """Each CPU's worst problems. One that loses in several cases is listed at its worst."""
    found = [(record.cpu, loss) for record in records for loss in record.table.worst]
    by_cpu: dict[str, dict[str, Loss]] = {}
    for cpu, loss in sorted(found, key=lambda pair: (pair[0], pair[1]["ratio"])):
        by_cpu.setdefault(cpu, {}).setdefault(loss["problem"], loss)
    lines = (
        [
            *(cpu if index == 0 else "", f"`{loss['problem']}`", loss["case"], loss["plan"]),
            *(markdown.figure(loss["ms"], "amount"), markdown.figure(loss["ratio"], "ratio")),
        ]
        for cpu, of_cpu in by_cpu.items()
        for index, loss in enumerate(list(of_cpu.values())[:MOST_LISTED])
    )
    return markdown.grid(["", "Problem", "Case", "Plan", "ms", "Ratio"], lines, labels=4)


def losses(records: Records, links: dict[str, str]) -> str:
    """The lowest ratio of each table that has a loss, with a link to the table."""
    lowest = []
    for section, link in links.items():
        ratios = [
            (value, link, f"{row}: {column}", record.cpu)
            for record in records.get(section, [])
            for row, cells in record.table.figures.items()
            for column, value in cells.items()
            if record.table.unit_of(row, column) == "ratio" and value < LOSS
        ]
        lowest += sorted(ratios)[:1]
    lines = ([*labels, f"{value:.2f}"] for value, *labels in sorted(lowest))
    return markdown.grid(["Table", "Its worst case", "CPU", "Ratio"], lines, labels=3)


def machines(records: Records) -> str:
    """A description that only begins another one is left out."""
    found = {(record.cpu, record.machine) for each in records.values() for record in each}
    lines = (
        (cpu, machine)
        for cpu, machine in sorted(found)
        if not any(cpu == other and text.startswith(f"{machine},") for other, text in found)
    )
    return markdown.grid(["CPU", "Machine"], lines, labels=2)


def latest(records: Records) -> tuple[Record, dict[str, float]]:
    """The record of `forward` with the latest commit, and its ratio on each suite."""
    record = records["forward"][0]
    return record, next(iter(record.table.figures.values()))


def headline(records: Records) -> str:
    record, ratios = latest(records)
    return (
        f"On one core of an {record.cpu}, it runs the convolutions of VGG-16\n"
        f"**{ratios['vgg16']:.1f} times as fast as {record.table.peers[0]}**, those of U-Net "
        f"{ratios['unet']:.1f} times, of ResNet-50 {ratios['resnet50']:.1f} times\n"
        f"and of MobileNetV2 {ratios['mobilenet_v2']:.1f} times."
    )


def speed_chart(records: Records) -> str:
    """The headline's ratios, and the other peers' if they have its CPU and its commit."""
    record, ours = latest(records)
    series = {"Tilefold": ours}
    for other in records.get("peers", []):
        if (other.cpu, other.commit) == (record.cpu, record.commit):
            for peer, ratios in other.table.figures.items():
                series[peer] = {suite: ours[suite] / ratio for suite, ratio in ratios.items()}
    return chart.draw(
        f"Speed relative to {record.table.peers[0]}",
        f"All convolutions of each network, forward in f32, on one core of an {record.cpu}, "
        f"at commit {record.commit.hash}",
        series,
    )


def links_to_tables(pages: dict[Path, str]) -> dict[str, str]:
    """For each section that a page shows, a link from docs/ to the heading above its table."""
    links: dict[str, str] = {}
    for path, text in pages.items():
        for region in REGION.finditer(text):
            kind, _, section = region[1].partition(" ")
            if kind != "table":
                continue
            if section in links:
                sys.exit(f"{path}: the table of {section} is already at {links[section]}")
            headings = re.findall(r"^#+ (.*)", text[: region.start()], re.MULTILINE)
            title, heading = headings[0], headings[-1]
            anchor = re.sub(r"[^\w -]", "", heading).replace(" ", "-").lower()
            words = title if heading == "Speed" else heading
            links[section] = f"[{words}]({path.name}#{anchor})"
    return links


def generated(request: str, records: Records, links: dict[str, str]) -> str:
    match request.split():
        case ["table", section]:
            return table(records.get(section, []))
        case ["worst", *sections]:
            return worst([record for section in sections for record in records.get(section, [])])
        case ["losses"]:
            return losses(records, links)
        case ["machines"]:
            return machines(records)
        case ["headline"]:
            return headline(records)
    sys.exit(f"A page asks for `{request}`, which bench/page/pages.py does not generate")


def render(root: Path = ROOT) -> dict[Path, str]:
    """The text that each page and the chart should have."""
    records = results.load(root / "bench" / "results")
    paths = [root / "README.md", *sorted(root.glob("docs/*.md"))]
    pages = {path: path.read_text(encoding="utf-8") for path in paths}
    for path, text in pages.items():
        if len(REGION.findall(text)) != text.count(f"\n{OPENING}"):
            sys.exit(f"{path}: a line `{OPENING} ... -->` has no `<!-- end -->` after it")
    links = links_to_tables(pages)
    if unshown := sorted(records.keys() - links.keys()):
        sys.exit(f"No page has the line `{OPENING} table {unshown[0]} -->`")

    def fill(region: re.Match[str]) -> str:
        return f"{OPENING} {region[1]} -->\n{generated(region[1], records, links)}\n<!-- end -->"

    texts = {path: REGION.sub(fill, text) for path, text in pages.items()}
    return texts | {root / "docs" / "speed.svg": speed_chart(records)}


def write(root: Path = ROOT) -> None:
    for path, text in render(root).items():
        if not path.exists() or path.read_text(encoding="utf-8") != text:
            path.write_text(text, encoding="utf-8")
            print(f"Wrote {path.relative_to(root)}", file=sys.stderr)


def publish(section: str, measured: Table, commit: Commit | None, build: str = "") -> None:
    """Prints a table. Given a commit, it also records the table and brings the pages up to date."""
    print(f"\n{section}\n\n{markdown.merged({section: measured})}", flush=True)
    if commit and measured.figures:
        results.save(section, measured, commit, build)
        write()
