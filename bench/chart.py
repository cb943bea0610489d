"""A bar chart of speed-ups, as SVG."""

from collections.abc import Sequence
from html import escape

WIDTH, LEFT, RIGHT, TOP, ROW = 720, 190, 190, 56, 30


def speedup_chart(title: str, bars: Sequence[tuple[str, float, str]]) -> str:
    """Each bar is a label, a ratio to the peer, and a remark."""
    height = TOP + ROW * len(bars) + 24
    unit = (WIDTH - LEFT - RIGHT) / max(1.0, *(ratio for _, ratio, _ in bars))
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" '
        f'width="{WIDTH}" font-family="sans-serif" font-size="13">',
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        f'<text x="12" y="26" font-size="15" font-weight="bold">{escape(title)}</text>',
    ]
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
