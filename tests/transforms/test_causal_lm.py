import numpy as np
import pytest
import torch
import transformers

import headrace as hr
from headrace.transforms import causal_lm

LENGTH = 12
DOCUMENTS = [[5, 6, 7], [8], [9], [10, 11, 12, 13], list(range(20, 32)), [40, 41, 42, 43, 44], [45, 46]]
SIZES = {"vocab_size": 64, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
SIZES |= {"intermediate_size": 32, "num_key_value_heads": 2, "bos_token_id": 1, "eos_token_id": 2}


@pytest.mark.parametrize(
    ("kind", "options"), [("llama", {}), ("gpt2", {}), ("llama", {"attn_implementation": "eager"})]
)
def test_packed_documents_get_the_logits_and_the_loss_that_they_get_alone(tmp_path, kind, options):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES, initializer_range=0.5)
    model = transformers.AutoModelForCausalLM.from_config(config, **options).eval().requires_grad_(False)
    path = hr.write(tmp_path / "a.parquet", {"tokens": DOCUMENTS})
    (batch,) = hr.Loader(hr.dataset(path).pack("tokens", LENGTH), 8, transform=causal_lm("tokens"), to="torch")
    together, losses = model(**batch), []
    assert len(together.logits) == 3
    for ids in map(torch.tensor, DOCUMENTS):
        alone = model(ids[None]).logits[0]
        torch.testing.assert_close(together.logits[torch.isin(batch["input_ids"], ids)], alone, atol=1e-4, rtol=1e-4)
        losses.append(torch.nn.functional.cross_entropy(alone[:-1], ids[1:], reduction="none"))
    torch.testing.assert_close(together.loss, torch.cat(losses).mean())


def test_packed_labels_are_kept_and_an_attention_mask_is_not():
    rows = {"tokens": np.array([[5, 6, 7, 8, 9, *[0] * 7]]), "segment_ids": np.array([[1, 1, 1, 2, 2, *[0] * 7]])}
    answers, weights = np.where(rows["tokens"] == 6, -100, rows["tokens"]), np.ones((1, LENGTH))
    batch = causal_lm("tokens")(rows | {"labels": answers, "attention_mask": weights, "weights": weights})
    assert list(batch) == ["input_ids", "position_ids", "labels", "weights", "use_cache"]
    assert batch["labels"].tolist() == [[-100, -100, 7, -100, 9, *[-100] * 7]]
    assert batch["position_ids"].tolist() == [[0, 1, 2, 0, 1, *range(7)]]


def test_rows_that_are_not_packed_are_refused():
    with pytest.raises(hr.SchemaError, match=r"Call \.pack\('tokens', length\)"):
        causal_lm("tokens")({"tokens": np.zeros((2, 4), int)})
