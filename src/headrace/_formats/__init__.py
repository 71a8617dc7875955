"""File formats: how the records of a file are found, read and checked."""
