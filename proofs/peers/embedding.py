"""The local embedder beside ONNX Runtime, on one model and the same texts and cores: embedding.py CAIRN SOURCE_TREE

It needs numpy, onnxruntime, huggingface_hub and tokenizers below 1.0.

cairn's time is that of a whole `cairn analyze`, with loading the model and indexing keywords. ONNX Runtime's is that of
tokenizing and running alone, at the best of several batch sizes, with the texts sorted by length.
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy
import onnxruntime
from huggingface_hub import hf_hub_download, snapshot_download
from tokenizers import Tokenizer

CAIRN = str(Path(sys.argv[1]).resolve())
TEXTS, ROUNDS, BATCH_SIZES = 256, 3, (1, 8, 32)
FOLDER = snapshot_download("sentence-transformers/all-MiniLM-L6-v2", allow_patterns=["*.json", "model.safetensors"])
SESSION = onnxruntime.InferenceSession(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
TOKENIZER = Tokenizer.from_file(f"{FOLDER}/tokenizer.json")
TOKENIZER.no_truncation()
TOKENIZER.enable_padding()


def sample(tree: Path, most_tokens: int) -> list[str]:
    """Distinct stretches of source code, each short enough that cairn does not cut it."""
    files, texts, chance = sorted(tree.rglob("*.c")), set[str](), random.Random(1)
    while len(texts) < TEXTS:
        text = chance.choice(files).read_text(errors="replace")[1000:4000]
        offsets = TOKENIZER.encode(text, add_special_tokens=False).offsets
        if len(offsets) > most_tokens:
            texts.add(text[: offsets[chance.randrange(most_tokens // 2, most_tokens)][0]])
    return sorted(texts, key=lambda text: (len(TOKENIZER.encode(text)), text))


def onnx_seconds(texts: list[str], batch_size: int) -> float:
    began = time.perf_counter()
    for first in range(0, len(texts), batch_size):
        batch = TOKENIZER.encode_batch(texts[first : first + batch_size])
        ids, mask = numpy.array([text.ids for text in batch]), numpy.array([text.attention_mask for text in batch])
        SESSION.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": numpy.zeros_like(ids)})
    return time.perf_counter() - began


def cairn_seconds(texts: list[str]) -> float:
    with tempfile.TemporaryDirectory() as home:
        tree = Path(home, "tree")
        tree.mkdir()
        for number, text in enumerate(texts):
            (tree / str(number)).write_text(text)
        variables = {"CAIRN_STORE": f"{home}/store", "CAIRN_EMBEDDER": "local", "CAIRN_EMBED_MODEL": FOLDER}
        subprocess.run([CAIRN, "save", tree], env=os.environ | variables, check=True, capture_output=True)
        began = time.perf_counter()
        subprocess.run([CAIRN, "analyze", "latest"], env=os.environ | variables, check=True, capture_output=True)
        return time.perf_counter() - began


for most_tokens in (250, 60):
    texts = sample(Path(sys.argv[2]), most_tokens)
    rounds = [[cairn_seconds(texts), *(onnx_seconds(texts, size) for size in BATCH_SIZES)] for _ in range(ROUNDS)]
    ours, *theirs = (TEXTS / statistics.median(seconds) for seconds in zip(*rounds))
    print(
        f"texts of {most_tokens // 2} to {most_tokens} tokens, each second: "
        f"cairn {ours:.1f}, ONNX Runtime {max(theirs):.1f}, ratio {ours / max(theirs):.2f}"
    )
