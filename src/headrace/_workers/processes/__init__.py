"""Worker processes, and how values reach them and come back."""
