"""What reading images with an option at its default would lose without a word."""

from collections.abc import Iterator

from headrace._images.options import ImageOptions
from headrace._native.images import Colors
from headrace._types import Array


def losses(options: ImageOptions, headers: Array) -> Iterator[str]:
    """Each follows "Feature 'name' holds "."""
    if options.exif is None and (headers["orientation"] != 1).any():
        yield (
            "images whose EXIF orientation says to turn or mirror them, which is ignored. Give hr.Image exif=True to "
            "get them upright, or exif=False to keep them as stored."
        )
    if options.palette is None and options.channels == 1 and (headers["colors"] == Colors.PALETTE).any():
        yield (
            'palette images, which one channel gives as the grey of their colours. Give hr.Image palette="index" to '
            'get the stored numbers, such as the classes of a mask, or palette="color" to keep the grey.'
        )
    # A photograph looks the same in 8 bits, but one channel of 16 is a measurement.
    if options.dtype == "uint8" and ((headers["bits"] == 16) & (headers["colors"] == Colors.GRAY)).any():
        yield '16-bit grey images, of which uint8 keeps the upper 8 bits. Give hr.Image dtype="uint16" or "float32".'
