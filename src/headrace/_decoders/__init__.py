"""Decoders: what turns records that a format has read into columns."""
