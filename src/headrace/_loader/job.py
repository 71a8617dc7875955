"""What follows from a loader's options once its rank is known."""

from functools import cached_property

from headrace._errors import UsageError
from headrace._loader.options import Options
from headrace._order.keys import derive
from headrace._order.plan import Counted, Schedule
from headrace._ranks.detect import Ranks
from headrace._ranks.group import Group, has_torch_store, join_group
from headrace._state.changes import earlier_data
from headrace._state.identity import difference
from headrace._state.model import Position


class Job:
    def __init__(self, options: Options, ranks: Ranks) -> None:
        self.options, self.ranks = options, ranks
        self.lane_count = ranks.world
        self.lanes = self.lanes_of(ranks.rank, ranks.world)
        self._earlier: dict[str, Counted] = {}

    def lanes_of(self, rank: int, world: int) -> range:
        return range(rank, rank + 1)

    @cached_property
    def uneven(self) -> str:
        options, ranks = self.options, self.ranks
        if options.uneven == "share" and ranks.world > 1 and not (self.votes or options.order.repeat):
            raise UsageError(
                'uneven="share" needs a live torch.distributed group with this loader\'s ranks, or a single rank. '
                'Start the group before the loader is used, or pass uneven="drop" or "pad".'
            )
        if options.uneven is not None:
            return options.uneven
        if not ranks.from_group or options.order.repeat:
            return "allow"
        if options.shuffled:
            return "share" if self.votes else "drop"
        raise UsageError(
            f"This loader is one of {ranks.world} ranks, whose step counts may differ. Choose what happens: "
            'uneven="pad" scores every record once, "drop" stops all ranks together, and "allow" lets each end alone.'
        )

    @property
    def equal_steps(self) -> bool:
        return self.uneven != "allow" and not self.options.order.repeat and self.lane_count > 1

    @cached_property
    def votes(self) -> bool:
        """Whether the ranks can agree on their steps as they go."""
        return has_torch_store(self.ranks)

    @property
    def counted(self) -> bool:
        """Whether each lane's number of steps is known without reading its data for that."""
        options = self.options
        listed = all(source.shards().counts is not None for source in options.data._sources)
        return not (options.thinned or options.yields) and (listed or options.order.partition == "records")

    def shares(self, position: Position) -> bool:
        """Whether lanes that run dry take over from the others. Shares that are equal in records need none of that."""
        options = self.options
        if self.uneven != "share" or any(source.profile().once for source in options.data._sources):
            return False
        if options.uneven is None and position.legacy:
            return False
        asked = options.uneven == "share" and options.order.partition == "files"
        return asked or position.baseline is not None or not self.counted

    @cached_property
    def group(self) -> Group | None:
        return join_group(self.ranks)

    def check_group(self) -> None:
        if self.group is not None:
            identity, sources = self.options.identity, self.options.data._sources
            ours = identity | {"options": identity["options"] | {"uneven": self.uneven}}
            self.group.check(
                "identity", ours, lambda theirs, r: difference(theirs, ours, sources, f"rank {r}'s loader")
            )

    def key(self, epoch: int) -> int:
        return derive(self.options.order.seed, epoch if self.options.steps_per_epoch is None else 0)

    def schedules(self, position: Position) -> list[Schedule]:
        data, key = self.options.data, self.key(position.epoch)
        earlier = position.earlier or ((),) * len(data._sources)
        return [
            Schedule(
                Counted(source, counts),
                self.options.order,
                derive(key, number),
                [(until, earlier_data(source, files, self._earlier)) for until, files in lists],
            )
            for source, counts, number, lists in zip(data._sources, data._counts, data._keys, earlier, strict=True)
        ]
