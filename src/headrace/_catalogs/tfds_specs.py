"""From TFDS's `features.json` to specs. Every record is a flat Example, whose nested names are joined by slashes."""

import warnings
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

import numpy as np

from headrace._catalogs.tfds_tensor import TfdsTensor
from headrace._errors import SchemaError
from headrace._features.base import Spec
from headrace._features.dtypes import is_float, numpy_dtype
from headrace._features.infer import Wanted
from headrace._features.specs import Buffer, Fixed, VarLen
from headrace._images.spec import Image
from headrace._types import Json

Sizes = tuple[int | None, ...]

# The oldest files name only a class, and custom ones that extend these keep their keys.
_KINDS = {"FeaturesDict": "featuresDict", "Tensor": "tensor", "Scalar": "tensor", "ClassLabel": "classLabel"}
_KINDS |= {"Text": "text", "Image": "image", "Video": "video", "Audio": "audio", "BBoxFeature": "boundingBox"}
_KINDS |= {"Sequence": "sequence", "Dataset": "sequence", "Translation": "translation"}


def choose_specs(tree: Json, names: list[str] | None, folder: str) -> Wanted:
    """A name also stands for all features below it. Without a tree, they are left to be inferred."""
    if tree is None:
        return names
    known = dict(sorted(_specs(tree, "", (), lazy=False), key=lambda each: each[0]))
    chosen: dict[str, Spec | None] = known if names is None else {}
    for name in names or ():
        if not (below := {key: spec for key, spec in known.items() if f"{key}/".startswith(f"{name}/")}):
            close = "".join(f" Did you mean {each!r}?" for each in get_close_matches(name, known, 1))
            raise SchemaError(f"{folder}: its features.json has no {name!r}.{close}", feature=name)
        chosen |= below
    if custom := [name for name, spec in chosen.items() if spec is None]:
        problem = f"{folder}: feature {custom[0]!r} has a class of its own, so it must be given a spec"
        if names is not None or len(custom) == len(chosen):
            raise SchemaError(f"{problem}.", feature=custom[0])
        warnings.warn(f"{problem}, and is left out.", stacklevel=5)
    return {name: spec for name, spec in chosen.items() if spec is not None}


def _specs(node: Json, name: str, lengths: Sizes, *, lazy: bool) -> Iterator[tuple[str, Spec | None]]:
    """`lengths` are those of the sequences around the node. Images are `lazy` in an RLDS episode, and stay encoded."""
    class_name = (node.get("pythonClassName") or node.get("type", "")).rpartition(".")[2]
    kind = next(
        (each for each in _KINDS.values() if each in node), _KINDS.get(class_name) if "content" in node else None
    )
    found = node.get(kind, node.get("content"))
    if kind == "featuresDict":
        for child, inner in found.get("features", found).items():
            yield from _specs(inner, f"{name}/{child}" if name else child, lengths, lazy=lazy)
    elif kind == "sequence":
        inside = (*lengths, _size(found.get("length")))
        yield from _specs(found["feature"], name, inside, lazy=lazy or class_name == "Dataset")
    elif kind == "translation":
        varies = found.get("variableLanguagesPerExample")
        for child in ("language", "translation") if varies else found.get("languages", ()):
            yield f"{name}/{child}".lstrip("/"), _tensor("bytes", (), (*lengths, None) if varies else lengths)
    else:
        yield name, None if kind is None else _leaf(kind, found, lengths, lazy=lazy)


def _leaf(kind: str, found: Json, lengths: Sizes, *, lazy: bool) -> Spec:
    shape = found.get("shape") or ()
    shape = tuple(map(_size, shape.get("dimensions", ()) if isinstance(shape, dict) else shape))
    dtype = {"string": "bytes", "str": "bytes", "object": "bytes"}.get(stated := found.get("dtype", "int64"), stated)
    if kind == "video":
        return _image("uint8" if "dtype" not in found else dtype, shape[1:], (*lengths, shape[0]), lazy=lazy)
    if kind == "image":
        return _image("uint8" if "dtype" not in found else dtype, shape or (None, None, 3), lengths, lazy=lazy)
    if kind == "text" or found.get("lazyDecode"):
        return _tensor("bytes", (), lengths)
    if kind == "boundingBox":
        return _tensor("float32", (4,), lengths)
    if kind == "classLabel":
        return _tensor("int64", (), lengths)
    return _tensor(dtype, shape, lengths, (found.get("encoding") or "none").lower(), bool(found.get("optional")))


def _size(stated: Any) -> int | None:
    return None if stated is None or int(stated) < 0 else int(stated)


def _image(dtype: str, shape: Sizes, lengths: Sizes, *, lazy: bool) -> Spec:
    """It decodes as TensorFlow does. An image that `hr.Image` cannot give stays encoded."""
    height, width, channels = shape
    if lazy or len(lengths) > 1 or channels not in (1, 3) or dtype not in ("uint8", "uint16"):
        return _tensor("bytes", (), lengths)
    size, count = (height, width) if height and width else None, lengths[0] or "any" if lengths else None
    return Image(size, channels=channels, dtype=dtype, count=count, fast_dct=True, exif=False)


def _tensor(dtype: str, shape: Sizes, lengths: Sizes, encoding: str = "none", optional: bool = False) -> Spec:
    whole = (*lengths, *shape)
    if encoding == "none" and dtype != "uint64" and None not in whole:
        return Fixed(dtype, whole, _lowest(dtype) if optional else None)
    if encoding == "none" and dtype != "uint64" and whole == (None,):
        return VarLen(dtype)
    if encoding == "bytes" and not lengths and None not in shape[1:]:
        return Buffer(dtype, shape)
    return TfdsTensor(dtype, shape, lengths, encoding)


def _lowest(dtype: str) -> Any:
    """What TFDS gives for an absent value."""
    if dtype in ("bytes", "bool"):
        return b"" if dtype == "bytes" else False
    if is_float(dtype):
        return float(np.finfo(np.float16 if dtype == "float16" else np.float32).min) if dtype != "bfloat16" else -np.inf
    return int(np.iinfo(numpy_dtype(dtype)).min)
