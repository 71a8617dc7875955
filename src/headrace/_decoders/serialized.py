"""Chooses the decoder for records that are byte strings."""

from headrace._decoders.hashed import HashedDecoder
from headrace._decoders.kernel import KernelDecoder
from headrace._decoders.raw import RawDecoder
from headrace._features.hashed import Hashed
from headrace._features.infer import Features


def decoder_for(
    features: Features, of_specs: type[KernelDecoder], *, watch: bool = False
) -> KernelDecoder | HashedDecoder | RawDecoder:
    if isinstance(features, dict):
        return of_specs(features, watch=watch)
    return HashedDecoder(features) if isinstance(features, Hashed) else RawDecoder()
