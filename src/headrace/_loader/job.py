"""What follows from a loader's options once its rank is known."""

import warnings
from functools import cached_property

from headrace._errors import UsageError
from headrace._loader.options import Options, check_world
from headrace._order.keys import derive
from headrace._order.plan import Counted, Schedule
from headrace._ranks.detect import Ranks
from headrace._ranks.group import Group, has_torch_store, join_group
from headrace._stages.lanes import LaneLayout
from headrace._state.changes import earlier_data
from headrace._state.identity import difference
from headrace._state.model import Position


class Job:
    def __init__(self, options: Options, ranks: Ranks) -> None:
        self.options, self.ranks = options, ranks
        self.lane_count, self.batch_size = options.order.lanes or ranks.world, options.order.batch_size
        self.layout: LaneLayout | None = None
        if (total := options.global_batch_size) is not None:
            check_world(total, ranks.world)
            self.batch_size = total // ranks.world
            first = ranks.rank * self.batch_size
            self.layout = LaneLayout(options.order.batch_size, first, first + self.batch_size)
        self._earlier: dict[str, Counted] = {}

    @property
    def lanes(self) -> range:
        """Those that this rank runs."""
        if self.layout is None:
            return range(self.ranks.rank, self.ranks.rank + 1)
        return range(self.lane_count) if self.runs_all_lanes else self.layout.lanes()

    @property
    def runs_all_lanes(self) -> bool:
        """A rank that can neither vote nor count finds the end of a global batch's epoch by running every lane."""
        if self.layout is None or not self.equal_steps or self.votes:
            return False
        return self.ranks.world == 1 or self.uneven == "share" or not self.options.countable

    @cached_property
    def uneven(self) -> str:
        options, ranks = self.options, self.ranks
        if options.order.repeat:
            return options.uneven or "allow"
        if self.layout is not None:  # the default may not rest on the ranks, or the last steps would
            chosen = options.uneven or ("share" if options.shuffled else None)
            if chosen or not ranks.from_group:
                return "share" if chosen in (None, "allow") and options.drop_last else chosen or "allow"
        elif options.uneven == "share" and ranks.world > 1 and not self.votes:
            raise UsageError(
                'uneven="share" needs a live torch.distributed group with this loader\'s ranks, or a single rank. '
                'Start the group before the loader is used, or pass uneven="drop" or "pad".'
            )
        elif options.uneven is not None or not ranks.from_group:
            return options.uneven or "allow"
        elif options.shuffled:
            return "share" if self.votes else "drop"
        raise UsageError(
            f"This loader is one of {ranks.world} ranks, whose step counts may differ. Choose what happens: "
            'uneven="pad" scores every record once, "drop" stops all ranks together, and "allow" lets each end alone.'
        )

    def warn_of_cost(self) -> None:
        world = self.ranks.world
        if world > 1 and self.runs_all_lanes:
            warnings.warn(
                f"Outside a torch.distributed group, uneven={self.uneven!r} has each of the {world} ranks read all "
                'lanes, to find where the epoch ends. steps_per_epoch or uneven="allow" reads only its own.',
                stacklevel=5,
            )
        elif world > self.lane_count:
            warnings.warn(
                f"There are {world} ranks but only {self.lane_count} lanes, so ranks that share a lane each read all "
                "of it. For a new run, pass a larger lanes=.",
                stacklevel=5,
            )

    @property
    def equal_steps(self) -> bool:
        return (
            self.uneven != "allow"
            and not self.options.order.repeat
            and (self.lane_count > 1 or self.layout is not None)
        )

    @cached_property
    def votes(self) -> bool:
        """Whether the ranks can agree on their steps as they go."""
        return has_torch_store(self.ranks)

    @property
    def counted(self) -> bool:
        """Whether each lane's number of steps is known without reading its data for that."""
        options = self.options
        listed = all(source.shards().counts is not None for source in options.data._sources)
        return options.countable and (listed or options.order.partition == "records")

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
                data._counted(index),
                self.options.order,
                derive(key, number),
                [(until, earlier_data(source, files, self._earlier)) for until, files in lists],
            )
            for index, (source, number, lists) in enumerate(zip(data._sources, data._keys, earlier, strict=True))
        ]
