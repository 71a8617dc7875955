"""Draws docs/speed.svg from the tables of the yardstick and the Parquet race in docs/benchmarks.md."""

import re
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
LEFT, WIDTH, ROW, HEAD, FOOT = 160, 440, 26, 40, 22


def panel(title: str, peer: str, rows: list[tuple[str, str]], top: int) -> list[str]:
    """A bar for each (name, ratio), and a line where the peer stands."""
    scale, first = WIDTH / max(1, *(float(ratio) for _, ratio in rows)), top + HEAD
    parts = [f'<text x="{LEFT}" y="{top + 24}" font-weight="bold">{title}, as a multiple of {peer}</text>']
    for index, (name, ratio) in enumerate(rows):
        y, length = first + ROW * index, float(ratio) * scale
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 14}" text-anchor="end">{name}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{length:.0f}" height="19" fill="#5b9bd5"/>',
            f'<text x="{LEFT + length + 6:.0f}" y="{y + 14}">{ratio}x</text>',
        ]
    bottom = first + ROW * len(rows)
    return [
        *parts,
        f'<path d="M{LEFT + scale:.0f} {first - 4}V{bottom}" stroke="black" stroke-dasharray="3"/>',
        f'<text x="{LEFT + scale:.0f}" y="{bottom + 15}" text-anchor="middle">{peer}</text>',
    ]


def main() -> None:
    page = (DOCS / "benchmarks.md").read_text()
    tfrecord = re.findall(r"^\| ([\w-]+) \| \*\*([\d.]+)x\*\*", page, re.M)
    race = re.findall(r"^\| ([\w-]+) \| (in order|shuffled) \|[^|]*\| \**([\d.]+)x", page, re.M)
    parquet = [(f"{name}, {order}", ratio) for name, order, ratio in race]
    parts, height = [], 0
    for title, peer, rows in ("TFRecord records a second", "tf.data", tfrecord), ("Parquet rows", "Polars", parquet):
        if not rows:
            print(f"docs/benchmarks.md has no table beside {peer}")
            continue
        parts += panel(title, peer, rows, height)
        height += HEAD + ROW * len(rows) + FOOT
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 60}" height="{height + 4}" '
        'font-family="sans-serif" font-size="13">\n<rect width="100%" height="100%" fill="white"/>'
    )
    (DOCS / "speed.svg").write_text("\n".join([opening, *parts, "</svg>\n"]))


if __name__ == "__main__":
    main()
