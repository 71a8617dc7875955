"""Turns Arrow record batches into columns, whichever format they came from.

A format wraps each batch in a `Table` (`table.TableMaker`), infers specs from its files' schemas
(`infer.infer_from_schemas`), describes a table with `survey.survey_table`, and decodes with `decoder.TableDecoder`.
The modules import pyarrow, so a format imports them when it meets its first file.
"""
