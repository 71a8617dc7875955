"""What `coordinator=` does to a loader."""

from functools import partial

from headrace._coordination.address import parse_address
from headrace._coordination.feed import Claims
from headrace._coordination.sampling import FileSampler
from headrace._coordination.worker import Terms, Worker
from headrace._errors import UsageError
from headrace._order.plan import Schedule
from headrace._ranks.detect import resolve_ranks
from headrace._state.identity import difference
from headrace._types import Json


class Coordinator:
    def __init__(self, url: str, timeout: float | None, random_filter: bool) -> None:
        address = parse_address(url)
        self._address = address._replace(timeout=min(address.timeout, timeout or address.timeout))
        self._random_filter = random_filter

    def claims(self, identity: Json, schedule: Schedule, epoch: int, may_step_together: bool) -> Claims:
        """Joins the job as a new worker."""
        options = schedule.options
        if may_step_together and not options.repeat and resolve_ranks(None, None).from_group:
            raise UsageError(
                "With a coordinator, ranks take different numbers of steps and wait for each other's last files, "
                "which would hang training that steps together. Pass steps_per_epoch or repeat=True; or "
                'uneven="allow", if the ranks do not wait for each other.'
            )
        # Workers may differ in all that does not decide which records there are.
        chosen: dict[str, float] = {"keep_rate": options.keep_rate, "file_keep_rate": options.file_keep_rate}
        if min(chosen.values()) < 1:
            chosen["seed"] = options.seed
        ours = {"data": identity["data"], "options": chosen}
        terms = Terms(
            ours,
            partial(difference, ours=ours, sources=[schedule.source], whose="the job"),
            None if options.repeat else epoch,
            FileSampler(identity["data"][0]["files"], options).next_kept,
        )
        return Claims(Worker(self._address, terms), schedule.plan(0), self._random_filter)
