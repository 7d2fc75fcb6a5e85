"""vLLM, unpatched, in the environment that docs/serving.md installs. ASCEND_SIM_TEST_VLLM names its folder."""

import ast
import json
import os
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest

from tests.paths import ROOT

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL_BATCHES = "--max-num-batched-tokens", "64", "--max-num-seqs", "2"
#: Logits near 20 have steps of 0.125 in bfloat16.
NEAR_TIE = 0.3


@pytest.fixture
def run(tmp_path):
    if not (folder := os.environ.get("ASCEND_SIM_TEST_VLLM")):
        pytest.skip("needs the environment of docs/serving.md, in ASCEND_SIM_TEST_VLLM")
    programs = Path(folder) / "bin"
    settings = {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1", "VLLM_CACHE_ROOT": str(tmp_path)}
    environment = os.environ | settings | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}

    def start(*arguments, **options):
        return subprocess.Popen([programs / "ascend-sim", "run", *arguments], cwd=ROOT, env=environment, **options)

    return start


def assert_greedy(prompt, text):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    start, tokens = len(tokenizer(prompt).input_ids), tokenizer(text, return_tensors="pt").input_ids
    with torch.no_grad():
        logits = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)(tokens).logits[0, start - 1 : -1]
    chosen = logits.gather(1, tokens[0, start:, None]).flatten()
    assert len(chosen) == 8
    assert (logits.amax(1) - chosen).max() < NEAR_TIE, text


def test_the_example_gives_the_greedy_text_of_transformers(run):
    with run("examples/vllm_generate.py", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        output = process.communicate(timeout=900)[0]
    assert process.returncode == 0, output[-8000:]
    assert "Replaying aclgraph" in output
    assert output.splitlines()[-1].split()[:2] == ["Ascend910B3", "passed"]
    for prompt in "The capital of France is", "Water boils at":
        (line,) = (line for line in output.splitlines() if line[1:].startswith(prompt))
        assert_greedy(prompt, ast.literal_eval(line))


def answers(opener, url):
    try:
        return opener.open(url, timeout=5).status == 200
    except OSError:
        return False


def test_the_server_answers_in_eager_mode(run, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = "vllm", "serve", MODEL, "--host", "127.0.0.1", "--port", str(port), "--enforce-eager", *SMALL_BATCHES
    opener, log = urllib.request.build_opener(urllib.request.ProxyHandler({})), tmp_path / "log"
    prompt, deadline = "The largest planet is", time.monotonic() + 900
    body = json.dumps({"model": MODEL, "prompt": prompt, "temperature": 0, "max_tokens": 8}).encode()
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/v1/completions", body, {"Content-Type": "application/json"}
    )
    with log.open("w") as file, run("--json", "--", *command, stdout=subprocess.PIPE, stderr=file) as server:
        try:
            while not answers(opener, f"http://127.0.0.1:{port}/health"):
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()[-8000:]
                time.sleep(1)
            text = json.load(opener.open(request, timeout=300))["choices"][0]["text"]
        finally:
            server.terminate()
        (verdict,) = json.load(server.stdout)["runs"]
    assert (verdict["verdict"], verdict["refusals"], verdict["not_checked"]) == ("interrupted", [], [])
    assert_greedy(prompt, prompt + text)
