"""Records in expected/ what `transformers` computes for small seeded models of each family that is imported.

Needs PyTorch and transformers 5.27: python tests/models/reference/record.py [NAME]....
No weight is stored. Both sides make each tensor from its name, shape, centre and spread.
"""

import json
import sys
import tempfile
import zlib
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

from configs import CONFIGS, VOCABULARY

SEQUENCES = [[(seed * (at + 3) ** 2 + at) % 300 + 10 for at in range(20)] for seed in (7, 31)]
# The logits that are kept. Any error in a layer reaches all of them.
COLUMNS = list(range(5, VOCABULARY, 80))


def seeded(name, shape, centre, spread):
    state, values = zlib.crc32(name.encode()), []
    for _ in range(torch.Size(shape).numel()):
        state = (state * 1664525 + 1013904223) % 2**32
        values.append(centre + spread * (state / 2**32 - (state >= 2**31)))
    tensor = torch.tensor(values, dtype=torch.float64).reshape(shape)
    return tensor.floor().to(torch.uint8) if name.endswith(("_blocks", "_scales")) else tensor.float()


def centre_and_spread(name, initial):
    """Keeps activations near one, and leaves no weight at a value that would hide its misuse."""
    if name.endswith("dt_bias"):
        return -1, 2
    if name.endswith(("A_log", "balancing_biases")):
        return (-1, 2) if name.endswith("A_log") else (0, 0.3)
    if name.endswith("qk_norm.temp"):
        return 1.5, 1
    if initial.dim() == 1 or name.endswith("_bias"):
        return round(initial.mean().item()), 0.5
    inputs = initial.shape[1:].numel() if "conv" in name else initial.shape[-1]
    gain = 3 if "router_mlp" in name else 1
    return 0, round(3.5 * gain / inputs**0.5, 3)


def add_mtp_head(tensors, width):
    """`transformers` ignores the head, so this only shows that a model is imported with one."""
    for name, recipe in list(tensors.items()):
        if ".layers.1." in name:
            tensors["mtp.layers.0." + name.split(".layers.1.")[1]] = recipe
    tensors["mtp.fc.weight"] = [[width, 2 * width], 0, 0.3]
    for norm in ("norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden"):
        tensors[f"mtp.{norm}.weight"] = [[width], 0, 0.5]


def pack_experts(tensors, weights):
    """Puts MXFP4 experts in `tensors`, and what `transformers` unpacks from them in `weights`."""
    for name in [name for name in tensors if name.endswith(("experts.gate_up_proj", "experts.down_proj"))]:
        experts, inputs, rows = tensors.pop(name)[0]
        packed = {
            f"{name}_blocks": [[experts, rows, inputs // 32, 16], 128, 255],
            f"{name}_scales": [[experts, rows, inputs // 32], 123, 2],
        }
        tensors.update(packed)
        weights[name] = convert_moe_packed_tensors(*(seeded(key, *packed[key]) for key in packed)).float().contiguous()


def record(name, folder):
    architecture, settings = CONFIGS[name]
    model_class = getattr(transformers, architecture)
    torch.manual_seed(0)
    model_class(model_class.config_class(**settings)).save_pretrained(folder)
    config = json.loads((folder / "config.json").read_text())

    initial = load_file(folder / "model.safetensors")
    tensors = {key: [list(value.shape), *centre_and_spread(key, value)] for key, value in initial.items()}
    weights = {key: seeded(key, *recipe) for key, recipe in tensors.items()}
    if name.endswith("mxfp4"):
        pack_experts(tensors, weights)
        config["quantization_config"] = {"quant_method": "mxfp4"}
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
    if name.startswith("qwen35"):
        add_mtp_head(tensors, config.get("text_config", config)["hidden_size"])

    model = model_class.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager").eval()
    # Loading resets the bias of ZAYA's choice to skip its experts, after which no token would take it.
    model.load_state_dict({key: value for key, value in weights.items() if "balancing_biases" in key}, strict=False)
    with torch.no_grad():
        logits = [model(input_ids=torch.tensor([tokens])).logits[0][:, COLUMNS] for tokens in SEQUENCES]
    runs = [
        {"tokens": tokens, "logits": [round(value, 4) for value in rows.flatten().tolist()]}
        for tokens, rows in zip(SEQUENCES, logits)
    ]
    # A line for each part keeps these generated files short.
    parts = {"config": config, "tensors": tensors, "columns": COLUMNS, "runs": runs}
    lines = ",\n".join(f'"{key}":{json.dumps(value, separators=(",", ":"))}' for key, value in parts.items())
    (Path(__file__).parent / "expected" / f"{name}.json").write_text("{\n" + lines + "\n}\n")


for name in sys.argv[1:] or CONFIGS:
    with tempfile.TemporaryDirectory() as scratch:
        record(name, Path(scratch))
