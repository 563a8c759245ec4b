"""Draws a bar chart in SVG. It has no background, and its colours suit light and dark pages."""

import math
from xml.sax.saxutils import escape

WIDTH, HEIGHT = 880, 380
LEFT, TOP, BOTTOM = 36, 88, 348
BAR = 18
INK = "#787f88"
COLOURS = ("#2f81f7", "#c98a1b", "#3a9e78", "#a877c9")


def text(x: float, y: float, words: str, anchor: str = "middle", style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width}" height="{height:.1f}" fill="{colour}"/>'


def rule(y: float, style: str) -> str:
    return f'<path d="M{LEFT} {y:.1f}H{WIDTH}" stroke="{INK}" {style}/>'


def draw(title: str, subtitle: str, series: dict[str, dict[str, float]]) -> str:
    """`series[name][group]` is a ratio. The first series has every group, and shows its figures."""
    colours = dict(zip(series, COLOURS, strict=False))
    first = next(iter(series))
    most = max(value for values in series.values() for value in values.values())
    unit = (BOTTOM - TOP) / (1.05 * max(most, 1))
    parts = [
        text(0, 18, title, "start", 'font-size="17" font-weight="bold"'),
        text(0, 39, subtitle, "start"),
    ]
    x = 0.0
    for name, colour in colours.items():
        parts += [box(x, 53, 12, 12, colour), text(x + 17, 64, name, "start")]
        x += 42 + 7.5 * len(name)
    for tick in range(math.floor(1.05 * max(most, 1)) + 1):
        y = BOTTOM - tick * unit
        parts += [rule(y, 'opacity="0.25"'), text(LEFT - 8, y + 4, f"{tick}\u00d7", "end")]

    groups = {group: [name for name in series if group in series[name]] for group in series[first]}
    # A lone bar needs room for its label.
    widths = {group: max(len(names), 2) * BAR for group, names in groups.items()}
    gap = (WIDTH - LEFT - sum(widths.values())) / len(groups)
    x = LEFT + gap / 2
    for group, names in groups.items():
        middle = x + widths[group] / 2
        parts.append(text(middle, BOTTOM + 20, group))
        for index, name in enumerate(names):
            left, value = middle + (index - len(names) / 2) * BAR, series[name][group]
            parts.append(box(left + 1, BOTTOM - value * unit, BAR - 2, value * unit, colours[name]))
            if name == first:
                style = f'fill="{colours[name]}" font-weight="bold"'
                y = BOTTOM - value * unit - 6
                parts.append(text(left + BAR / 2, y, f"{value:.2f}", style=style))
        x += widths[group] + gap
    parts.append(rule(BOTTOM - unit, 'stroke-dasharray="5 4"'))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" '
        f'viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="13" fill="{INK}">\n'
        f"<title>{escape(title)}</title>\n" + "\n".join(parts) + "\n</svg>\n"
    )
