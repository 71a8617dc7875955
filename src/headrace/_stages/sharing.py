"""`uneven="share"`: when a lane runs dry, all stop at that step, level what they have left, and go on.

The new cursors follow from the old ones alone. So a resumed run shares at the same steps, and in the same way.
"""

import json
from collections.abc import Sequence, Set
from dataclasses import dataclass

from headrace._order.level import level, level_cursors
from headrace._order.plan import Schedule
from headrace._ranks.votes import Agreement
from headrace._state.model import Lanes, LaneState
from headrace._state.resume import cut_unfinished, new_lanes
from headrace._state.v2 import read_lanes, write_lanes

# These are part of the order, like those in `Rules`.
MOST_SHARES, MOST_SHARES_AT_A_STEP = 32, 3
_NOT_WORTH_SHARING = 0.002  # of the data; each round reads a window again, and inflates the open files up to there


@dataclass(frozen=True)
class Sharing:
    schedules: Sequence[Schedule]
    in_use: Sequence[bool]  # for each source; one of weight 0 is not

    def share(self, agreement: Agreement, topic: str, lanes: Lanes, dry: Set[int]) -> Lanes | None:
        """The new states of this rank's lanes. None if too little is left."""
        part = agreement.exchange(topic, json.dumps([write_lanes(lanes), sorted(dry)]), self._deal)
        return None if part is None else read_lanes(json.loads(part))

    def _deal(self, offers: list[str]) -> list[str] | None:
        ranks = [(read_lanes(lanes), dry) for lanes, dry in map(json.loads, offers)]
        lanes = {lane: state for own, _ in ranks for lane, state in own.items()}
        new = self.levelled([lanes[lane] for lane in range(len(lanes))], {lane for _, dry in ranks for lane in dry})
        return None if new is None else [json.dumps(write_lanes({lane: new[lane] for lane in own})) for own, _ in ranks]

    def levelled(self, lanes: list[LaneState], dry: Set[int]) -> list[LaneState] | None:
        by_source, left = [], 0.0
        for index, schedule in enumerate(self.schedules):
            cursors = [lane.cursors[index] for lane in lanes]
            if self.in_use[index] and len(dry) < len(lanes):
                cursors, share = level_cursors(schedule, cursors, dry)
                left = max(left, share)
            by_source.append(cursors)
        owed = [lane.unfinished for lane in lanes]
        spare_batches = any(each.batches[1] - each.batches[0] > 1 for unfinished in owed for each in unfinished)
        if left < _NOT_WORTH_SHARING and not spare_batches:
            return None
        parts = level(owed, dry, lambda each: each.batches[1] - each.batches[0], cut_unfinished)
        return new_lanes(by_source, parts, max(lane.number for lane in lanes), spare_batches)
