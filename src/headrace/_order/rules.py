"""The constants that an order rests on, and with it every stored state."""


class Rules:
    """A state names places in an order, so no value here may change. New values need a new version beside this one.

    Orders also rest on `keys.Use`, on the random streams of native/core/shuffle.cpp, and on what each format reports
    in its extents and its profile.
    """

    VERSION = 1

    # A window is drawn from at least PLACES places. More mix sorted data better, but each is a request to a store, so
    # only a window of fewer than LONG_WINDOW records gets more, to make up for its length.
    PLACES, MOST_PLACES, LONG_WINDOW = 64, 192, 65_536
    RECORDS_PER_EXTRA_PLACE = 40  # a request to a store also fetches about 20 records past its span
    SMALLEST_SPAN, ORDERED_SPAN, LARGEST_READ = 16 << 10, 4 << 20, 8 << 20
    RECORDS_PER_SPAN = 8  # each span also reads about one record that is not its own
    OPEN_SPANS_BYTES = 128 << 20
    WHOLE_SHARDS_OPEN = 16
    ORDERED_WINDOW_BYTES, ORDERED_WINDOW_CAP = 8 << 20, 64 << 20
    # Shards are opened, and their spans permuted, in groups. A few hundred random ones mix as well as all of them.
    SCATTERED_GROUP, ORDERED_GROUP = 256, 16

    # A unit is decoded and filtered at a time. It is large enough that the Python around it costs little. It is no
    # larger, since batches are views of it, and one that is kept pins it.
    UNIT_BYTES, UNIT_BATCHES = 5 << 20, 1024

    # A window that is rewritten is held whole, decoded and again as rows, so it gets this part of a shuffle's bytes.
    REWRITTEN_PART, REWRITTEN_ORDERED_BYTES = 8, 16 << 20
    MAP_UNIT_BYTES, MAP_UNIT_ROWS = 1 << 20, 1024  # that one call of a map is given
    # A budget's pool grows by steps until it has so many rows and batches, or if large rows fill it, a few batches.
    POOL_STEP, POOL_ROWS, POOL_BATCHES = 256, 8192, 64
    POOL_FILLED = ((64 << 20, 4), (256 << 20, 2))  # bytes, and batches
    MOST_BUDGET_ROWS = 1 << 20

    # Each lane has a cost, so small data gets fewer by default.
    FEWEST_LANES, MOST_LANES, BYTES_PER_LANE, RECORDS_PER_LANE = 8, 64, 32 << 20, 8
    MOST_DIVIDED = 16  # what is sized in bytes is divided among at most so many lanes, or it would get too small
    WHOLE_SHARDS_EXCESS = 1.1  # lanes keep to whole compressed files if the largest share is within this of the mean

    # A profile samples the first bytes of a few files. It has a shuffle read several that cannot be cut at once.
    PROFILE_FILES, PROFILE_BYTES = 8, 64 << 10
    UNCUT_OPEN, UNCUT_OPEN_BYTES = 16, 2 << 30

    # Python datasets have no bytes to weigh, so these stand in.
    LONGEST_INDEX_SHARD = 1 << 20
    INDEX_SHARDS = 256  # where an option deals in files
    INDEX_WEIGHT = 64  # gives windows of 65,536
    STREAM_WEIGHT, EXAMPLE_WEIGHT = 1 << 20, 128 << 10
    # Unshuffled, a stream's window is short, since it may be slow. Small batches share one, which spreads its cost.
    STREAM_WINDOW_BATCHES, SHORTEST_STREAM_WINDOW, LONGEST_STREAM_WINDOW = 8, 64, 512
    STREAMS_OPEN = 32
    SHUFFLED_EXAMPLES, MOST_EXAMPLES = 256, 1024  # that are taken from a stream at a time, unless they are large
    FILTERED_EXAMPLES = 64
