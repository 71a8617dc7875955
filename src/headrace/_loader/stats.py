"""A loader's totals over all its runs, and the stage that limits its rate."""

from collections.abc import Sequence
from time import perf_counter
from typing import Any

from headrace._stages.mix import SOURCE
from headrace._tally import Totals
from headrace._workers.meter import Meter

_COUNTS = ("batches", "rows", "dropped", "padded", "skipped", "filtered", "sampled_out", "files_sampled_out")
_PACKING_COUNTS = ("padding", "cut", "empty")
_WORK = ("storage", "checksum", "inflate", "decode", "transform")
_ADVICE = {
    "consumer": "Batches are ready before your loop asks for them. No loader option will make it faster.",
    "storage": "Reading bytes takes longest. Raise threads= to overlap more reads, or move the data closer.",
    "checksum": "Verifying records takes longest, as it does when little is decoded. Raise threads= if CPUs are free.",
    "inflate": "Decompression takes longest, and one file uses one core. Read more files at once with "
    "hr.Shuffle(interleave=n), or store them uncompressed.",
    "decode": "Decoding takes longest. Name only the features that you need in features=, or raise threads=.",
    "transform": "Your own functions take longest. Use whole-batch NumPy calls in them, or pass processes=n if they "
    "hold the GIL.",
}
_NEGLIGIBLE_WAIT = 0.25  # of the consumer's own time
_BUSY = 0.7


class Stats:
    def __init__(self) -> None:
        self.meter, self.totals = Meter(), Totals()
        self._elapsed = 0.0
        self._since: float | None = None

    def _seconds(self) -> float:
        """Spent inside iterations."""
        return self._elapsed + (0.0 if self._since is None else perf_counter() - self._since)

    def start_clock(self) -> None:
        self._elapsed, self._since = self._seconds(), perf_counter()

    def stop_clock(self) -> None:
        self._elapsed, self._since = self._seconds(), None

    def report(self, in_hand: dict[str, int], sources: Sequence[str] | None, threads: int) -> dict[str, Any]:
        counts = self.totals.counts
        report: dict[str, Any] = {name: counts[name] + in_hand.get(name, 0) for name in _COUNTS + _PACKING_COUNTS}
        report["records"] = counts["mapped"] or report["rows"]
        if sources is not None:
            report["sources"] = {name: counts[f"{SOURCE}{index}"] for index, name in enumerate(sources)}
        return report | _diagnose(self.meter.read(), self._seconds(), threads)


def _diagnose(charged: dict[str, float], elapsed: float, threads: int) -> dict[str, Any]:
    """`elapsed` is the time spent inside iterations, which is the consumer's own but for its waiting."""
    seconds = {stage: charged.get(stage, 0.0) for stage in (*_WORK, "waiting")}
    seconds["consumer"] = max(elapsed - seconds["waiting"], 0.0)
    if not elapsed:
        return {"seconds": seconds, "bottleneck": None, "advice": None}
    # Many remote reads wait side by side, so their seconds matter only if they leave the workers idle.
    workers_busy = sum(seconds[stage] for stage in _WORK[1:]) > _BUSY * threads * elapsed
    stage = max(_WORK[workers_busy:], key=seconds.__getitem__)
    if seconds["waiting"] < _NEGLIGIBLE_WAIT * seconds["consumer"]:
        stage = "consumer"
    return {"seconds": seconds, "bottleneck": stage, "advice": _ADVICE[stage]}
