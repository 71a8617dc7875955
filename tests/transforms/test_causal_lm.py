import numpy as np
import pytest
import torch
import transformers

import headrace as hr
from headrace.transforms import causal_lm

LENGTH = 12
ROWS = [[[5, 6, 7], [8], [9], [10, 11, 12, 13]], [list(range(20, 32))], [[40, 41, 42, 43, 44], [45, 46]]]
SIZES = {"vocab_size": 64, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
SIZES |= {"intermediate_size": 32, "num_key_value_heads": 2, "bos_token_id": 1, "eos_token_id": 2}


def packed(documents):
    def padded(pieces):
        values = [value for piece in pieces for value in piece]
        return np.array(values + [0] * (LENGTH - len(values)), np.int32)

    return {
        "tokens": padded(documents),
        "segment_ids": padded([number] * len(each) for number, each in enumerate(documents, 1)),
        "positions": padded(range(len(each)) for each in documents),
    }


@pytest.mark.parametrize(
    ("kind", "options"), [("llama", {}), ("gpt2", {}), ("llama", {"attn_implementation": "eager"})]
)
def test_packed_documents_get_the_logits_and_the_loss_that_they_get_alone(kind, options):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES, initializer_range=0.5)
    model = transformers.AutoModelForCausalLM.from_config(config, **options).eval().requires_grad_(False)
    (batch,) = hr.Loader(list(map(packed, ROWS)), 3, transform=causal_lm("tokens"), to="torch")
    together, losses = model(**batch), []
    for logits, documents in zip(together.logits, ROWS, strict=True):
        ids = [torch.tensor(each) for each in documents]
        alone = [model(each[None]).logits[0] for each in ids]
        torch.testing.assert_close(logits[: sum(map(len, ids))], torch.cat(alone), atol=1e-4, rtol=1e-4)
        for each, scores in zip(ids, alone, strict=True):
            losses.append(torch.nn.functional.cross_entropy(scores[:-1], each[1:], reduction="none"))
    torch.testing.assert_close(together.loss, torch.cat(losses).mean())


def test_packed_labels_are_kept_and_an_attention_mask_is_not():
    rows = {name: values[None] for name, values in packed([[5, 6, 7], [8, 9]]).items()}
    answers, weights = np.where(rows["tokens"] == 6, -100, rows["tokens"]), np.ones((1, LENGTH))
    batch = causal_lm("tokens")(rows | {"labels": answers, "attention_mask": weights, "weights": weights})
    assert list(batch) == ["input_ids", "position_ids", "labels", "weights", "use_cache"]
    assert batch["labels"].tolist() == [[-100, -100, 7, -100, 9, *[-100] * 7]]
    assert batch["position_ids"].tolist() == [[0, 1, 2, 0, 1, *range(7)]]


def test_rows_that_are_not_packed_are_refused():
    with pytest.raises(hr.SchemaError, match=r"Call \.pack\('tokens', length\)"):
        causal_lm("tokens")({"tokens": np.zeros((2, 4), int)})
