"""TFX's `schema.pbtxt` as specs."""

from collections.abc import Iterator
from typing import Any

from headrace._errors import SchemaError, UsageError
from headrace._features.base import Spec
from headrace._features.specs import Fixed, Steps, VarLen
from headrace._features.survey import key_name
from headrace._storage.listing import list_files
from headrace.recipes._text_proto import Message, TextError, parse

_DTYPES = {"BYTES": "bytes", "1": "bytes", "INT": "int64", "2": "int64", "FLOAT": "float32", "3": "float32"}
_SEQUENCE = "##SEQUENCE##"  # the struct that holds a SequenceExample's feature lists
_RETIRED = ("PLANNED", "ALPHA", "DEPRECATED", "DEBUG_ONLY", "DISABLED", "VALIDATION_DERIVED")
_LARGEST = 256 << 20


def read_schema(path: Any, *, filesystem: Any = None) -> dict[str, Spec]:
    """Returns the specs that a TFX `schema.pbtxt` describes, to pass as `features`.

    A feature with a `shape` is an `hr.Fixed`, and any other an `hr.VarLen`. The fields of a struct get dotted names,
    and those of `##SEQUENCE##` become `hr.Steps`. Features that are deprecated, disabled or not yet in use are left
    out. Domains, sparse features and tensor representations are ignored. It needs neither TensorFlow nor protobuf.
    """
    file, *others = list_files(path, filesystem=filesystem)
    if others or file.size > _LARGEST:
        raise UsageError(f"{path} is not a schema. Give the path of the schema.pbtxt itself.")
    specs: dict[str, Spec] = {}
    try:
        for feature, name, spec in _specs(parse(file.read(0, file.size)), steps=False):
            if specs.setdefault(name, spec) != spec:
                raise TextError(feature.line, f"feature {name!r} is described twice, in different ways")
    except TextError as error:
        message = f"{file.path}, {error}. It must be a TFX schema in protobuf's text format."
        raise SchemaError(message, path=file.path) from None
    if not specs:
        raise SchemaError(f"{file.path} describes no features. Is it a TFX schema.pbtxt?", path=file.path)
    return specs


def _specs(parent: Message, *, steps: bool) -> Iterator[tuple[Message, str, Spec]]:
    for feature in parent.all("feature", Message):
        if (stored := feature.one("name", bytes)) is None:
            raise TextError(feature.line, "a feature has no name")
        name, kind = key_name(stored), feature.one("type", str)
        if feature.one("lifecycle_stage", str) in _RETIRED or feature.one("deprecated", str) in (
            "true",
            "True",
            "t",
            "1",
        ):
            continue
        if kind in ("STRUCT", "4"):
            fields = feature.one("struct_domain", Message) or Message(feature.line, {})
            for inner, field, spec in _specs(fields, steps=steps or name == _SEQUENCE):
                yield inner, field if name == _SEQUENCE else f"{name}.{field}", spec
        elif kind in _DTYPES:
            spec = _spec(feature, name, _DTYPES[kind])
            yield feature, name, Steps(spec) if steps else spec
        else:
            raise TextError(feature.line, f"feature {name!r} has the type {kind}, not INT, FLOAT, BYTES or STRUCT")


def _spec(feature: Message, name: str, dtype: str) -> Spec:
    if (shape := feature.one("shape", Message)) is None:
        return VarLen(dtype)
    sizes = [dim.one("size", str) or "0" for dim in shape.all("dim", Message)]
    try:
        numbers = [int(size, 8 if size.startswith("0") and size.isdecimal() else 0) for size in sizes]
    except ValueError:
        raise TextError(feature.line, f"feature {name!r} has the sizes {sizes}, which are not whole numbers") from None
    return Fixed(dtype, numbers) if all(size > 0 for size in numbers) else VarLen(dtype)
