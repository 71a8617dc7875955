"""The threads and processes that do a loader's work."""
