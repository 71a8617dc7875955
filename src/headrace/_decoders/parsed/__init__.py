"""Decoders for records that are parsed into Arrow tables: JSON lines, CSV rows and tar samples. They import pyarrow."""
