"""What `headrace.huggingface` is made of."""
