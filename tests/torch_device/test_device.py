"""PyTorch cannot unregister a device, so each group of checks in inside/ runs in a process of its own."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]


def need(*packages):
    for package in packages:
        if importlib.util.find_spec(package) is None:
            pytest.skip(f"needs {package}")


def python(*arguments):
    done = subprocess.run([sys.executable, *map(str, arguments)], cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-4000:]
    return done.stdout


def check(*names):
    files = (HERE / "inside" / f"{name}.py" for name in names)
    printed = python("-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *files)
    if skipped := [line for line in printed.splitlines() if line.startswith("SKIPPED")]:
        pytest.skip(f"passed, but for {'; '.join(skipped)}")


def test_tensors_operators_and_torch_npu():
    need("torch")
    check("tensors", "operators", "elementwise", "products", "training", "npu_module")


def test_the_rules_of_torch_npu():
    need("torch")
    check("fallback", "rules")


def test_routes_by_subject():
    need("torch")
    check(*sorted(path.stem for path in (HERE / "inside").glob("routes_*.py")))


def test_the_small_floats_of_the_950():
    need("torch")
    check("micro_scaling")


def test_operators_of_your_own():
    need("torch")
    check("own_operators")


def test_memory_and_streams():
    need("torch")
    check("memory", "streams")


def test_triton_kernels():
    need("torch", "triton")
    check("triton_language", "triton_streams", "triton_findings", "triton_lockstep")


def test_interrupts():
    need("torch")
    check("interrupts")


def test_the_surface_of_torch_npu():
    need("torch")
    check("surface", "additions", "graphs", "profiling", "optimizers")


def test_a_chip_that_saturates():
    need("torch")
    check("saturation")


def test_transfer_to_npu():
    need("torch")
    check("transfer")


def test_the_trainer_saves_and_resumes():
    need("torch", "transformers", "peft", "accelerate")
    check("trainer")


def test_tiny_transformers():
    need("torch", "transformers")
    check("tiny_models")


def test_common_architectures_are_wholly_checked():
    need("torch", "transformers", "diffusers")
    check("architectures")


def test_timing_only():
    need("torch", "transformers")
    check("timing_only", "assumptions", "host_time")


def test_pretrained_models():
    need("torch", "transformers")
    if os.environ.get("ASCEND_SIM_TEST_MODELS") != "1":
        pytest.skip("needs ASCEND_SIM_TEST_MODELS=1, which downloads four models")
    check("pretrained_models")


def test_a_share_of_opinfo():
    need("torch", "expecttest")
    report = json.loads(python(ROOT / "benchmarks" / "torch_opinfo.py", "--share", 0.05, "--json"))
    assert report["totals"]["agrees"] > 300
    assert report["agreement"] >= 0.98, report["misses"]


def test_operators_load_when_they_are_first_called():
    need("torch")
    names = set(json.loads((ROOT / "ops/ascend_ops/index.json").read_text())["families"])
    families = f"print(sorted(name for name in {names} if 'ascend_ops.' + name in sys.modules))"
    start = "import sys, torch, ascend_sim.torch; ascend_sim.torch.enable()"
    before, after = python("-c", f"{start}; {families}; torch.ones(2).npu().frac(); {families}").splitlines()
    assert (before, after) == ("[]", "['arithmetic', 'comparison', 'unary']")  # it uses kernels of the other two


def test_a_device_that_replaces_an_unused_one_brings_its_own_mode():
    need("torch")
    code = """if True:
        import ascend_sim.torch
        from ascend_sim.frontends.torch.session import session
        before = session.timing_only
        ascend_sim.torch.enable(values=False)
        print(before, session.timing_only)"""
    assert python("-c", code) == "False True\n"


def test_several_devices_in_one_process():
    need("torch")
    check("cards")


def test_a_process_that_sees_none_of_its_cards_still_has_the_cpu(monkeypatch):
    need("torch")
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "1,0")
    code = """if True:
        import torch
        torch.manual_seed(0)
        x = torch.ones(1, requires_grad=True)
        x.backward(), torch.optim.SGD([x], 1).step()
        try:
            x.to("npu")
        except Exception as error:
            print(torch.npu.is_available(), x.item(), error.status)"""
    assert python("-m", "ascend_sim", "run", "--cards", "2", "--", sys.executable, "-c", code) == "False 0.0 107001\n"
