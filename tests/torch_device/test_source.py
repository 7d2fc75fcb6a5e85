"""Rules that the source of the PyTorch device keeps."""

import ast
import graphlib

from tests.torch_device.test_device import ROOT, need

PACKAGE = "ascend_sim.frontends.torch"
FOLDER = ROOT.joinpath(*PACKAGE.split("."))


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def imported(node):
    if isinstance(node, ast.ImportFrom):
        return [f"{node.module}.{alias.name}" for alias in node.names]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


def private_names_of_torch(source, members):
    """Reached from `torch`, or a private member of one of its objects. An aten operator's name is no attribute."""
    for node in ast.walk(ast.parse(source)):
        paths = imported(node)
        if isinstance(node, ast.Attribute):
            paths = [ast.unparse(node)]
            if node.attr in members and paths[0].partition(".")[0] not in ("self", "aten"):
                yield paths[0]
        for path in paths:
            if (
                path.startswith("torch.")
                and not path.startswith("torch.ops.")
                and any(map(is_private, path.split(".")))
            ):
                yield path


def test_only_compat_names_what_is_private_to_torch():
    need("torch")
    import torch

    objects = torch.ops.aten.add.Tensor, torch.ones(1), torch.UntypedStorage(), torch.Generator(), torch.nn.Module()
    members = {name for value in objects for name in dir(value) if is_private(name)}
    found = {
        str(path.relative_to(FOLDER) if path.is_relative_to(FOLDER) else path): names
        for path in (ROOT / "ascend_sim").rglob("*.py")
        if "import torch" in (source := path.read_text()) or path.is_relative_to(FOLDER)
        if (names := set(private_names_of_torch(source, members)))
    }
    assert {"torch._C", "op._schema", "torch.utils._pytree"} <= found.pop("compat.py")
    assert found.keys() == {"compat_distributed.py", "compat_tracing.py"}


def test_no_imports_form_a_circle():
    modules = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in FOLDER.rglob("*.py")
    }
    graph = {
        module: {
            name if name in modules else name.rpartition(".")[0]
            for node in ast.walk(ast.parse(path.read_text()))
            for name in imported(node)
        }
        for module, path in modules.items()
    }
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index(f"{PACKAGE}.compat") < order.index(PACKAGE)
