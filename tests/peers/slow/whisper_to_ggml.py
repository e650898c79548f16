"""Rewrites a Whisper checkpoint from Hugging Face's layout into whisper.cpp's, with the standard library alone.

Usage: whisper_to_ggml.py FOLDER OUTPUT
"""

import json
import math
import struct
import sys
from pathlib import Path

MAGIC = 0x67676D6C
SAMPLE_RATE = 16000
FFT_BINS = 201
HYPERPARAMETERS = [
    "vocab_size",
    "max_source_positions",
    "d_model",
    "encoder_attention_heads",
    "encoder_layers",
    "max_target_positions",
    "d_model",
    "decoder_attention_heads",
    "decoder_layers",
    "num_mel_bins",
]
# Applied in order.
RENAMES = {
    "model.": "",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
    "layers": "blocks",
    "final_layer_norm": "mlp_ln",
    "_layer_norm": "_ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
}


def integers(*values):
    return struct.pack(f"<{len(values)}i", *values)


def mel_filters(count):
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz and logarithmic above."""
    step, top = math.log(6.4) / 27, SAMPLE_RATE / 2
    highest = 15 + math.log(top / 1000) / step
    mels = (highest * at / (count + 1) for at in range(count + 2))
    edges = [mel * 200 / 3 if mel < 15 else 1000 * math.exp((mel - 15) * step) for mel in mels]
    for low, middle, high in zip(edges, edges[1:], edges[2:]):
        for hertz in (top * at / (FFT_BINS - 1) for at in range(FFT_BINS)):
            yield max(0, min((hertz - low) / (middle - low), (high - hertz) / (high - middle))) * 2 / (high - low)


def tokens(vocabulary):
    """The vocabulary spells each byte as a printable character."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    byte_of = {chr(byte): byte for byte in printable} | {chr(256 + at): byte for at, byte in enumerate(others)}
    return [bytes(byte_of[letter] for letter in token) for token in sorted(vocabulary, key=vocabulary.get)]


def tensors(checkpoint):
    (length,) = struct.unpack_from("<Q", checkpoint)
    data = memoryview(checkpoint)[8 + length :]
    for name, tensor in json.loads(checkpoint[8 : 8 + length]).items():
        if not name.startswith("model."):
            continue
        assert tensor["dtype"] == "F32", name
        for old, new in RENAMES.items():
            name = name.replace(old, new)
        shape, body = tensor["shape"], data[slice(*tensor["data_offsets"])]
        is_convolution = ".conv" in name
        if is_convolution and name.endswith("bias"):
            shape = [*shape, 1]
        # whisper.cpp computes its convolutions in half precision, and so wants every matrix that way.
        is_half = len(shape) > 1 and name.endswith("weight")
        if is_half:
            body = struct.pack(f"<{len(body) // 4}e", *body.cast("f"))
        yield integers(len(shape), len(name), is_half, *reversed(shape)) + name.encode() + body


def main(folder, output):
    config = json.loads((folder / "config.json").read_text())
    vocabulary = tokens(json.loads((folder / "vocab.json").read_text(encoding="utf-8")))
    filters = list(mel_filters(config["num_mel_bins"]))
    with output.open("wb") as file:
        file.write(integers(MAGIC, *(config[key] for key in HYPERPARAMETERS), 1))
        file.write(integers(config["num_mel_bins"], FFT_BINS) + struct.pack(f"<{len(filters)}f", *filters))
        file.write(integers(len(vocabulary)))
        file.writelines(integers(len(token)) + token for token in vocabulary)
        file.writelines(tensors((folder / "model.safetensors").read_bytes()))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
