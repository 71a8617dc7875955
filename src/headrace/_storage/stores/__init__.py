"""Each kind of remote store, by its client."""
