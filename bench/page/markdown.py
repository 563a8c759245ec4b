"""Formats tables of figures as Markdown."""

from collections.abc import Iterable, Mapping, Sequence

from .results import Table, Unit


def grid(head: Sequence[str], rows: Iterable[Sequence[str]], labels: int) -> str:
    """The columns after the first `labels` hold figures, and are aligned to the right."""

    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"

    rule = "|" + "---|" * labels + "--:|" * (len(head) - labels)
    return "\n".join([line(head), rule, *map(line, rows)])


def figure(value: float, unit: Unit) -> str:
    if unit == "share":
        return f"{value:.0%}"
    if value >= 100:
        return f"{value:.0f}"
    return f"{value:.3g}" if unit == "amount" else f"{value:.2f}"


def merged(tables: Mapping[str, Table]) -> str:
    """One table with the rows of all. If there are several, a first column has their names."""
    rows = [
        (name if index == 0 else "", table, label, cells)
        for name, table in tables.items()
        for index, (label, cells) in enumerate(table.figures.items())
    ]
    columns = list(dict.fromkeys(column for *_, cells in rows for column in cells))
    lines = [
        [name, label]
        + [figure(cells[c], table.unit_of(label, c)) if c in cells else "" for c in columns]
        for name, table, label, cells in rows
    ]
    first = 0 if len(tables) > 1 else 1
    return grid(["", "", *columns][first:], (line[first:] for line in lines), labels=2 - first)
