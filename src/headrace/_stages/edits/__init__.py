"""`.map`, `.pack` and `.holdout`: what they do to a window of records."""
