"""Reading without a loader: one pass in file order, or all of it into memory."""
