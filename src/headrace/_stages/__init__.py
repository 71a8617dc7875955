"""The stages that turn windows into batches. Each pulls from the one before, and owns a part of the state."""
