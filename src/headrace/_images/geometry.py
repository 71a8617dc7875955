"""Where the points of a stored image end up."""

import numpy as np

from headrace._types import Array, Ints

# For each EXIF orientation from 1, the matrix that takes the directions (x, y) of the stored image to upright ones.
_TURNS = np.array(
    [
        [[1, 0], [0, 1]],
        [[-1, 0], [0, 1]],
        [[-1, 0], [0, -1]],
        [[1, 0], [0, -1]],
        [[0, 1], [1, 0]],
        [[0, -1], [1, 0]],
        [[0, -1], [-1, 0]],
        [[0, 1], [-1, 0]],
    ]
)


def upright_sizes(sizes: Ints, orientations: Ints) -> Ints:
    return np.where(orientations[:, None] >= 5, sizes[:, ::-1], sizes)


def matrices(plans: Array, sizes: Ints, orientations: Ints, *, align_corners: bool) -> Array:
    """For each image, the matrix that takes (x, y, 1) through its turn and its plan. `sizes` are the upright ones."""
    axes, turns = plans["axes"][:, ::-1], _TURNS[orientations - 1]
    # Aligned corners match the centres of the outer pixels, and not their edges.
    inset = 0.5 * (align_corners & (axes["size"] > 1) & (axes["resized"] > 1))
    scale = (axes["resized"] - 2 * inset) / (axes["size"] - 2 * inset)
    origin = sizes[:, ::-1] * (turns.sum(axis=2) < 0)  # where the stored top left corner lies after the turn
    shift = (origin - axes["start"] - inset) * scale + inset - axes["offset"]
    flipped = plans["flip"] != 0
    scale[flipped, 0] *= -1
    shift[flipped, 0] = axes["kept"][flipped, 0] - shift[flipped, 0]
    result = np.zeros((len(plans), 3, 3), np.float32)
    result[:, :2, :2], result[:, :2, 2], result[:, 2, 2] = scale[..., None] * turns, shift, 1
    return result
