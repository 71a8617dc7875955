"""Small transforms for `hr.Loader(transform=[...])` and `.map`. Each call returns a function of one batch."""

from headrace._transforms.color import brightness, contrast
from headrace._transforms.decoding import decode_image
from headrace._transforms.hashing import hash_ids
from headrace._transforms.language import causal_lm
from headrace._transforms.lookup import lookup
from headrace._transforms.sequences import bytes_to_ints, pad_tokens, split_records
from headrace._transforms.windows import windows

__all__ = [
    "brightness",
    "bytes_to_ints",
    "causal_lm",
    "contrast",
    "decode_image",
    "hash_ids",
    "lookup",
    "pad_tokens",
    "split_records",
    "windows",
]
