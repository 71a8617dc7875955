"""TFDS's split expressions, such as "train[:90%]+test", as ranges of records in shards."""

import re
from itertools import accumulate

from headrace._errors import UsageError

_TERM = re.compile(r"(?P<name>[\w.-]+)(\[(?P<slice>[^\]]+)\])?")
_BOUND = re.compile(r"(?P<number>-?\d[\d_]*(\.\d+)?)(?P<unit>%|shard)?")


def select(split: str, lengths: dict[str, list[int]], folder: str) -> list[tuple[str, int, range]]:
    """Each is a split's name, a shard of it, and records of that. `lengths` has the records in each split's shards."""
    chosen = []
    for term in split.replace(" ", "").split("+"):
        if (found := _TERM.fullmatch(term)) is None:
            raise UsageError(f'split must be like "train", "train[:90%]" or "train[:1000]+test", not {split!r}.')
        name, part = found["name"], found["slice"]
        if name not in lengths and (name, part) != ("all", None):
            raise UsageError(f"{folder} has no split {name!r}. It has {', '.join(map(repr, lengths)) or 'none'}.")
        for each in [name] if name in lengths else lengths:
            starts = list(accumulate(lengths[each], initial=0))
            low, high = _bounds(term, part or ":", starts)
            for shard, (first, length) in enumerate(zip(starts, lengths[each], strict=False)):
                if records := range(max(low - first, 0), min(high - first, length)):
                    chosen.append((each, shard, records))
    return chosen


def _bounds(term: str, part: str, starts: list[int]) -> tuple[int, int]:
    """`starts` has the first record of each shard, and then the total."""
    texts, total = part.split(":"), starts[-1]
    found = [_BOUND.fullmatch(text) for text in texts]
    if len(texts) == 1 and found[0] and found[0]["unit"] == "shard":
        if (shard := _place(term, found[0], len(starts) - 1)) < len(starts) - 1:
            return starts[shard], starts[shard + 1]
        raise UsageError(f"The split {term!r} reaches past its {len(starts) - 1:,} shards.")
    if len(texts) != 2 or any(text and not bound for text, bound in zip(texts, found, strict=True)):
        raise UsageError(f"A part of a split is like [:90%], [100:200] or [:4shard], not {term!r}.")

    def record(bound: re.Match[str] | None, default: int) -> int:
        if bound is None:
            return default
        return starts[_place(term, bound, len(starts) - 1)] if bound["unit"] == "shard" else _place(term, bound, total)

    return record(found[0], 0), record(found[1], total)


def _place(term: str, bound: re.Match[str], count: int) -> int:
    """Among `count` records or shards. One below zero counts from the end."""
    number, percent = float(bound["number"]), bound["unit"] == "%"
    if abs(number) > (100 if percent else count) or not (percent or number.is_integer()):
        most = "100%" if percent else f"its {count:,} {'shards' if bound['unit'] else 'records'}"
        raise UsageError(f"The bounds of the split {term!r} must be whole, and within {most}.")
    place = round(number * count / 100) if percent else int(number)
    return place + count if place < 0 else place
