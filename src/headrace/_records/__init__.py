"""Records that are read but not decoded, and the interface of the sources that give them."""
