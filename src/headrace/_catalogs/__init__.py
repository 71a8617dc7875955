"""Folders that describe their own shards: those of TFDS, and of Hugging Face's `save_to_disk`."""
