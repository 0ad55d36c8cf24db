"""The headline rows as an SVG bar chart. It paints its own background, so it reads on any page."""

from html import escape

_COLOURS = {"tokentill": "#0b7a66", "TensorZero": "#6b7fa8", "LiteLLM": "#b3b9c2"}
_WIDTH, _MARGIN, _BARS_LEFT, _LONGEST_BAR, _ROW = 760, 20, 110, 440, 20


def draw(rows):
    """`rows` holds, for each workload's title, each gateway's microseconds, or None."""
    shapes = [
        _text(_MARGIN, 32, "CPU per request or streamed event: shorter is better", size=17, bold=True),
        _text(_MARGIN, 52, "One core. Only tokentill bills, on Redis. Each group has its own scale."),
    ]
    y = 62
    for title, costs in rows.items():
        y += _ROW + 4
        shapes.append(_text(_MARGIN, y, title, size=14, bold=True))
        dearest = max(filter(None, costs.values()), default=0)
        for name, cost in costs.items():
            y += _ROW
            length = max(2, cost / dearest * _LONGEST_BAR) if cost else 0
            shapes += [
                _text(_MARGIN, y, name),
                _bar(y, length, _COLOURS[name]),
                _text(_BARS_LEFT + length + 8, y, _label(name, cost, costs.get("tokentill"))),
            ]
        y += 6
    height = y + _MARGIN - 6
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" role="img"',
            f'  viewBox="0 0 {_WIDTH} {height}" font-family="Helvetica, Arial, sans-serif" fill="#1f2328">',
            "<title>CPU per request or streamed event, by gateway</title>",
            f'<rect width="{_WIDTH}" height="{height}" rx="8" fill="#f6f8fa"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _label(name, cost, ours):
    if not cost:
        return "not measured"
    return f"{cost:,.0f} µs" + (f" ({cost / ours:.1f}x ours)" if ours and name != "tokentill" else "")


def _bar(y, length, colour):
    return f'<rect x="{_BARS_LEFT}" y="{y - 12}" width="{length:.1f}" height="15" fill="{colour}"/>'


def _text(x, y, words, size=13, bold=False):
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{x:.0f}" y="{y}" font-size="{size}"{weight}>{escape(words)}</text>'
