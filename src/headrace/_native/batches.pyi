# Generated from native/python by `make stubs`. Do not edit.
"""A column that is left to NumPy is None in the result."""



def concat(parts: list) -> dict: ...

def take(columns: object, rows: object) -> dict:
    """`rows` is a contiguous array of int64."""
