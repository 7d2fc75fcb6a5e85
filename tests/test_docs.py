"""Runs the examples of the README and the manual, as a reader would."""

import importlib.util
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:<!-- (file|needs): (\S+) -->\n)?```(\w+)\n(.*?)```", re.DOTALL)
RUNNABLE = [page for page in PAGES if re.search(r"```(python|console)", page.read_text(encoding="utf-8"))]


def run(command, folder, expected=0):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    result = subprocess.run(
        command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True, timeout=600
    )
    assert result.returncode == expected, f"{command}\n{result.stdout}\n{result.stderr}"


def examples(page, with_torch):
    """A page needs torch as a whole, or for the block under the mark."""
    text = page.read_text(encoding="utf-8")
    whole_page = re.search(r"<!-- needs: torch -->\n(?!```)", text) is not None
    return [block for block in BLOCK.findall(text) if (whole_page or block[0] == "needs") == with_torch]


CASES = [(page, with_torch) for page in RUNNABLE for with_torch in (False, True) if examples(page, with_torch)]


@pytest.mark.parametrize(("page", "with_torch"), CASES, ids=[page.name + "-torch" * torch for page, torch in CASES])
def test_examples_run(page, with_torch, tmp_path):
    if with_torch and not importlib.util.find_spec("torch"):
        pytest.skip("needs torch")
    if page.stem == "triton" and not importlib.util.find_spec("triton"):
        pytest.skip("needs triton")
    for folder in ("examples", "traces"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    program, commands = [], []
    for mark, name, language, body in examples(page, with_torch):
        if mark == "file":
            (tmp_path / name).write_text(body, encoding="utf-8")
        elif language == "python":
            commands += [] if program else ["python page.py"]  # one program, run where its first block stands
            program.append(body)
        elif language == "console":
            commands += re.findall(r"^\$ ((?:ascend-sim|pytest|python) .*)", body, re.MULTILINE)
    (tmp_path / "page.py").write_text("\n".join(program), encoding="utf-8")
    for command in commands:
        run(shlex.split(command, comments=True), tmp_path, int(command.endswith("# exits 1")))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_generated_pages_are_current():
    for path, generate in runpy.run_path(str(ROOT / "docs" / "generate.py"))["FILES"].items():
        current = path.read_text(encoding="utf-8") == generate()
        assert current, f"{path.name} is stale; run `python docs/generate.py`"


def test_each_compared_kernel_is_one_of_ours():
    compared = tomllib.loads((ROOT / "ops/ascend_ops/compared_kernels.toml").read_text(encoding="utf-8"))["kernels"]
    page = (ROOT / "docs/operators.md").read_text(encoding="utf-8")
    planned = {name for names in re.findall(r"^Kernels: ([^.]*)\.", page, re.MULTILINE) for name in names.split(", ")}
    assert set(compared) - planned == set()
