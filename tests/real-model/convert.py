"""Downloads a SmolLM2 checkpoint and writes it as an 8-bit GGUF file, without PyTorch.

usage: convert.py OWNER/NAME OUTPUT
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 (importing it teaches NumPy the checkpoint's bfloat16)
import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from safetensors import safe_open

FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
QUANTIZATION = gguf.GGMLQuantizationType.Q8_0


def write_architecture(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    for add, key in [
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
    ]:
        add(config[key])


def write_tokenizer(writer: gguf.GGUFWriter, checkpoint: Path) -> None:
    tokenizer = json.loads((checkpoint / "tokenizer.json").read_bytes())
    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    controls = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    ids = range(len(by_id))
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id[number] for number in ids])
    writer.add_token_types([gguf.TokenType.CONTROL if number in controls else gguf.TokenType.NORMAL for number in ids])
    gguf.SpecialVocab(checkpoint, load_merges=True).add_to_gguf(writer)


def interleave_halves(weights: NDArray[np.float32], head_size: int) -> NDArray[np.float32]:
    """The checkpoint rotates row i of a head with row i + head_size / 2. llama.cpp rotates neighbours."""
    within_head = np.arange(head_size).reshape(2, -1).T.ravel()
    return weights[np.concatenate([start + within_head for start in range(0, len(weights), head_size)])]


def write_weights(writer: gguf.GGUFWriter, checkpoint: Path, config: dict[str, Any]) -> None:
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    with safe_open(checkpoint / "model.safetensors", framework="numpy") as tensors:
        for source in tensors.keys():  # noqa: SIM118 (not a dict)
            name = names[source.removesuffix(".weight")] + ".weight"
            weights = tensors.get_tensor(source).astype(np.float32)
            if name.endswith(("attn_q.weight", "attn_k.weight")):
                weights = interleave_halves(weights, config["hidden_size"] // config["num_attention_heads"])
            if name.endswith("norm.weight"):
                writer.add_tensor(name, weights)
            else:
                writer.add_tensor(name, gguf.quantize(weights, QUANTIZATION), raw_dtype=QUANTIZATION)


def convert(repository: str, output: Path) -> None:
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        checkpoint = Path(snapshot_download(repository, allow_patterns=FILES, local_dir=scratch))
        config = json.loads((checkpoint / "config.json").read_bytes())
        draft = checkpoint / output.name
        writer = gguf.GGUFWriter(draft, "llama")
        write_architecture(writer, config)
        write_tokenizer(writer, checkpoint)
        write_weights(writer, checkpoint, config)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        draft.rename(output)


if __name__ == "__main__":
    convert(sys.argv[1], Path(sys.argv[2]))
