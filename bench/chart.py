"""Charts of ratios to a peer, as SVG."""

from collections.abc import Sequence
from html import escape
from math import log

WIDTH, LEFT, RIGHT, TOP, ROW = 720, 190, 190, 56, 30


def start_chart(title: str, height: int) -> list[str]:
    return [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" '
        f'width="{WIDTH}" font-family="sans-serif" font-size="13">',
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        f'<text x="12" y="26" font-size="15" font-weight="bold">{escape(title)}</text>',
    ]


def speedup_chart(title: str, bars: Sequence[tuple[str, float, str]]) -> str:
    """Each bar is a label, a ratio to the peer, and a remark."""
    height = TOP + ROW * len(bars) + 24
    unit = (WIDTH - LEFT - RIGHT) / max(1.0, *(ratio for _, ratio, _ in bars))
    parts = start_chart(title, height)
    for row, (label, ratio, remark) in enumerate(bars):
        y = TOP + ROW * row
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 9}" text-anchor="end">{escape(label)}</text>',
            f'<rect x="{LEFT}" y="{y - 6}" width="{ratio * unit:.1f}" height="20" fill="#336791"/>',
            f'<text x="{LEFT + max(ratio, 1) * unit + 6:.1f}" y="{y + 9}">{ratio:.1f}× '
            f'<tspan fill="#555">{escape(remark)}</tspan></text>',
        ]
    one = LEFT + unit
    parts += [
        f'<path d="M{one:.1f} {TOP - 12}V{height - 26}" stroke="#d55e00" stroke-width="2"/>',
        f'<text x="{one:.1f}" y="{height - 10}" fill="#d55e00" text-anchor="middle">PyTorch</text>',
        "</svg>\n",
    ]
    return "\n".join(parts)


def error_chart(title: str, names: Sequence[str], series: dict[str, Sequence[float]]) -> str:
    """For each name, a dot from each series: its error as a share of CatBoost's, on a log scale."""
    step, top = 22, TOP + 20
    bottom = top + step * len(names)
    shares = [share for values in series.values() for share in values]
    low, high = log(min(0.9, *shares)), log(max(1.1, *shares))

    def x(share: float) -> str:
        return f"{LEFT + (WIDTH - LEFT - 40) * (log(share) - low) / (high - low):.1f}"

    parts = start_chart(title, bottom + 24)
    for tick in (t for t in (0.4, 0.5, 0.6, 0.8, 1, 1.25, 1.5, 2) if low <= log(t) <= high):
        colour, label = ("#d55e00", "CatBoost") if tick == 1 else ("#bbb", tick)
        parts += [
            f'<path d="M{x(tick)} {top - 10}V{bottom - 8}" stroke="{colour}"/>',
            f'<text x="{x(tick)}" y="{bottom + 10}" text-anchor="middle">{label}</text>',
        ]
    for row, name in enumerate(names):
        y = top + step * row
        parts += [
            f'<text x="{LEFT - 16}" y="{y + 4}" text-anchor="end">{escape(name)}</text>',
            f'<path d="M{LEFT - 8} {y}H{WIDTH - 32}" stroke="#eee"/>',
        ]
    for place, (label, values) in enumerate(series.items()):
        dot = f'r="5" fill="{("#999", "#7fb8e0", "#1d4368")[place]}"'
        parts += [
            f'<circle cx="{LEFT + 140 * place}" cy="46" {dot}/>',
            f'<text x="{LEFT + 140 * place + 10}" y="50">{escape(label)}</text>',
            *(f'<circle cx="{x(v)}" cy="{top + step * r}" {dot}/>' for r, v in enumerate(values)),
        ]
    return "\n".join([*parts, "</svg>\n"])
