"""Hugging Face's Trainer, for loaders."""

from headrace._extras import require

require("transformers", extra="huggingface", purpose="headrace.huggingface")

from headrace._huggingface.trainer import Trainer  # noqa: E402

__all__ = ["Trainer"]
