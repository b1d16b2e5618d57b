"""Real sentence embeddings: WordNet's glosses through the all-MiniLM-L6-v2 model."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

WORDNET = Path("/usr/share/wordnet")
MODEL = "Xenova/all-MiniLM-L6-v2"  # the ONNX export, which needs no torch
BATCH = 32


def glosses() -> list[str]:
    """Every distinct gloss, in sorted order."""
    texts = set()
    for part in ("noun", "verb", "adj", "adv"):
        for line in (WORDNET / f"data.{part}").read_text().splitlines():
            texts.add(line.partition(" | ")[2].strip())
    return sorted(texts - {""})  # the lines of the licence have no gloss


def encoder() -> Callable[[list[str]], np.ndarray]:
    """A function from texts to unit vectors: the normalized mean of their tokens' vectors."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.padding = None
    model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))

    def pooled(ids: np.ndarray) -> np.ndarray:
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        return model.run(None, inputs)[0].mean(axis=1)

    def encode(texts: list[str]) -> np.ndarray:
        tokens = [encoding.ids for encoding in tokenizer.compile().encode_batch(texts)]
        lengths = np.array([len(ids) for ids in tokens])
        vectors = np.empty((len(texts), 384), np.float32)
        for length in np.unique(lengths):  # a batch of one length needs no padding
            same = np.flatnonzero(lengths == length)
            for batch in np.split(same, range(BATCH, len(same), BATCH)):
                vectors[batch] = pooled(np.array([tokens[row] for row in batch], np.int64))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    return encode
