"""`hr.decode`."""

from collections.abc import Iterable
from functools import cache, partial
from typing import Any

import numpy as np

from headrace import _native
from headrace._columns import Bytes
from headrace._decoders.datarecord import DataRecordDecoder
from headrace._decoders.example import ExampleDecoder
from headrace._decoders.serialized import decoder_for
from headrace._errors import CorruptDataError, SchemaError
from headrace._features.base import BadRows
from headrace._features.datarecord_infer import looks_like_datarecords, resolve_datarecord_features, survey_datarecords
from headrace._features.finish import finisher_for
from headrace._features.infer import check_features, resolve_features
from headrace._features.specs import Raw
from headrace._features.survey import Survey, survey_examples
from headrace._records.refs import record_keys
from headrace._types import Columns

_SAMPLE = 256


def decode(records: Bytes | Iterable[bytes], features: Any = None) -> Columns:
    """Returns the columns of serialized Examples, SequenceExamples or DataRecords, such as those of `hr.Raw()`.

    `features` is as for `hr.dataset`. Inferred specs come from these records alone, so declare them if every call
    must give the same layout.
    """
    if isinstance(records, bytes | bytearray | str | dict):
        raise TypeError('records must be a list of records or an hr.Bytes, such as [record] or batch["record"].')
    wanted = check_features(features)
    strings = records if isinstance(records, Bytes) else Bytes.from_list(records)
    held = _hold(strings)
    thrift = looks_like_datarecords(held)
    survey_records = survey_datarecords if thrift else survey_examples

    @cache
    def survey() -> Survey:
        if isinstance(wanted, dict):
            # A sample settles what declared specs leave open, and the decoder then judges each record.
            return survey_records(_hold(strings[:_SAMPLE]))
        found = survey_records(held)
        if found.first_foreign is not None:
            expected = "a DataRecord" if thrift else "an Example or a SequenceExample"
            raise SchemaError(f"Record {found.first_foreign[1]} is not {expected}.")
        return found

    specs = (resolve_datarecord_features if thrift else resolve_features)(wanted, survey)
    if isinstance(specs, Raw):
        return {"record": strings}
    refs = np.arange(len(held))
    decoder = decoder_for(specs, DataRecordDecoder if thrift else ExampleDecoder)
    try:
        columns, _ = decoder.decode([held], refs, partial(record_keys, [held], refs, 0))
    except BadRows as bad:
        subject = "" if bad.feature is None else f": feature {bad.feature!r}"
        error = CorruptDataError if bad.corrupt else SchemaError
        raise error(f"Record {bad.rows[0]}{subject} {bad.problem}", feature=bad.feature) from None
    finish = finisher_for(specs)
    return columns if finish is None else finish(columns)


def _hold(strings: Bytes) -> _native.Records:
    return _native.copy_records(np.ascontiguousarray(strings.values), np.ascontiguousarray(strings.offsets, np.int64))
