"""The expression of `where=`: the columns that it names, what it implies of some of them, and its value for rows.

pyarrow shows an expression's parts only in its pickled form: an Arrow file whose metadata lists them in prefix order.
"""

import hashlib
import operator
import re
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace._errors import UsageError
from headrace._types import Array

_TOKEN = re.compile(r"^(call|end|literal|options|field_ref|nested_field_ref): '(.*)'$", re.MULTILINE)
_JOINS = {"and_kleene": operator.and_, "or_kleene": operator.or_}
_FALSE_FOR_NAN = {"equal", "less", "less_equal", "greater", "greater_equal"}


class Term(NamedTuple):
    """A part of an expression."""

    function: str | None
    tokens: list[tuple[str, str]]
    columns: list[str]  # top-level ones
    arguments: list["Term"]

    @property
    def is_false_for_nan(self) -> bool:
        return self.function in _FALSE_FOR_NAN and not any(each.function for each in self.arguments)


def _parse(token: tuple[str, str], rest: Iterator[tuple[str, str]]) -> Term:
    kind, value = token
    if kind == "nested_field_ref":
        path = [next(rest) for _ in range(int(value))]
        return Term(None, [token, *path], [path[0][1]], [])
    if kind != "call":
        return Term(None, [token], [value] * (kind == "field_ref"), [])
    arguments = []
    while (following := next(rest))[0] != "end":
        arguments.append(_parse(following, rest))
    tokens = [token, *(each for argument in arguments for each in argument.tokens), following]
    return Term(value, tokens, [name for argument in arguments for name in argument.columns], arguments)


class Condition:
    def __init__(self, expression: Any) -> None:
        if not isinstance(expression, pc.Expression):
            raise TypeError(
                f'where must be a pyarrow.compute.Expression, such as pc.field("label") > 0, not {expression!r}. '
                "For a function, use the loader's filter=."
            )
        try:
            self._unpickle, (stored,) = expression.__reduce__()
        except pa.ArrowException as error:
            raise UsageError(f"where={expression} cannot be used ({error}). Refer to columns by name.") from None
        self.expression, self._literals = expression, pa.ipc.open_file(stored).read_all()
        listed = self._literals.schema.to_string(truncate_metadata=False).rpartition("-- schema metadata --")[2]
        tokens = iter(_TOKEN.findall(listed))
        self._root = _parse(next(tokens), tokens)
        self.columns = list(dict.fromkeys(self._root.columns))

    def __reduce__(self) -> tuple[Any, ...]:
        return Condition, (self.expression,)

    @property
    def digest(self) -> str:
        """Its own text would leave out the middle of a long list of values."""
        literals = [(str(column.type), str(column[0])) for column in self._literals.columns]
        return hashlib.blake2b(repr((self._root.tokens, literals)).encode(), digest_size=4).hexdigest()

    def implied(self, usable: Callable[[Term], bool]) -> Any:
        """An expression of `usable` terms alone that is true wherever this one is, or None if none says anything."""

        def of(term: Term) -> Any:
            if term.function not in _JOINS:
                return self._expression_of(term) if usable(term) else None
            known = [each for each in map(of, term.arguments) if each is not None]
            enough = known and (term.function == "and_kleene" or len(known) == len(term.arguments))
            return reduce(_JOINS[term.function], known) if enough else None

        return of(self._root)

    def _expression_of(self, term: Term) -> Any:
        table, sink = self._literals.replace_schema_metadata(pa.KeyValueMetadata(term.tokens)), pa.BufferOutputStream()
        with pa.ipc.new_file(sink, table.schema) as writer:
            writer.write_table(table)
        return self._unpickle(sink.getvalue())

    def holds(self, table: Any, expression: Any = None) -> Array:
        """For each row, whether it is true, or an `expression` that it implies. A null is not true."""
        from pyarrow import acero

        expression = self.expression if expression is None else expression
        steps = [
            acero.Declaration("table_source", acero.TableSourceNodeOptions(table)),
            acero.Declaration("project", acero.ProjectNodeOptions([expression])),
        ]
        try:
            values = acero.Declaration.from_sequence(steps).to_table(use_threads=False).column(0)
            if values.type not in (pa.bool_(), pa.null()):
                raise pa.ArrowTypeError(f"it gives {values.type}, not true or false")
        except pa.ArrowException as error:
            types = ", ".join(f"{field.name!r} is {field.type}" for field in table.schema if field.name in self.columns)
            cause = str(error).partition("\n")[0]
            raise UsageError(f"where={self.expression} cannot be worked out: {cause}. In the data, {types}.") from None
        return np.asarray(values.cast(pa.bool_()).fill_null(False), bool)
