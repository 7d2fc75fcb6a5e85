import json
import re

from tests.paths import ROOT
from tests.torch_device.test_device import need, python


def size(folder, config, *options):
    need("torch", "transformers")
    (folder / "config.json").write_text(json.dumps({"model_type": "llama", "num_hidden_layers": 1} | config))
    return python(ROOT / "examples" / "size_a_model.py", folder / "config.json", "--soc", "910B4", *options)


def test_a_decode_step_reads_one_cards_share_of_the_weights(tmp_path):
    report = size(tmp_path, {"intermediate_size": 1 << 20}, "--task", "serve", "--cards", 4, "--tokens", 16)
    share_gb = 3 * 4096 * (1 << 20) * 2 / 4 / 1e9
    step_ms = float(re.search(r"decode: \d+ tokens/s; a step takes ([\d.]+) ms .* limited by device", report)[1])
    assert report.startswith("Ascend910B4: fits")
    assert 1 < step_ms / (1000 * share_gb / 800) < 2  # at 800 GB/s


def test_the_same_model_is_too_large_to_train(tmp_path):
    report = size(tmp_path, {"intermediate_size": 1 << 20}, "--cards", 4)
    assert report == "Ascend910B4: does not fit in 32 GiB on each card\n"
