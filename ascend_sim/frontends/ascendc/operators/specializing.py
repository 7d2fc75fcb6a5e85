"""What the vendor's build does to a kernel's preprocessed text for one tiling key.

The macros for tiling structures and template keys are left undefined, so they are still in that text.
"""

import ast
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ascend_sim.frontends.ascendc.toolchain import HOST_INCLUDE

TEMPLATE_ARGUMENTS, TILING_TYPE, TILING_CLASSES = "ASCEND_SIM_ARGUMENTS", "ASCEND_SIM_TILING", "ASCEND_SIM_CLASSES"
_MACROS = "ASCENDC_TPL_ARGS_DECL|ASCENDC_TPL_SEL|REGISTER_TILING_DEFAULT|REGISTER_TILING_FOR_TILINGKEY|ASCEND_SIM_CORES"
_MARKER = re.compile(r'^(# \d+ ")(.*)(".*)$', re.MULTILINE)
_RANGES, _LIST = 0, 1
#: By the numbers of ASCENDC_TPL_AIV_ONLY and the others.
_CORES = {0: "0, 1", 1: "1, 0", 4: "0, 1", 5: "1, 0", 6: "1, 1", 7: "1, 2"}


class NoKernelForKey(LookupError):
    pass


def specialized(text: str, key: int, operator: str, described: Mapping[str, Any], types: Mapping[int, str]) -> str:
    """`described` has the host's tiling classes, and `types` the C++ type of each dtype."""
    calls: dict[str, list[str]] = {}
    text = "".join(_without_macros(_MARKER.sub(_with_real_path, text), calls))
    arguments, selection = _template_arguments(calls, key, types)
    if not arguments:
        _require_tested(text, key)
    registered = described["classes_by_operator"]
    by_host = registered.get(f"{operator}_{key}") or registered.get(operator)
    tiling_type = next(iter(calls.get("REGISTER_TILING_DEFAULT", [])), by_host or "ascend_sim_no_tiling_is_registered")
    for call in calls.get("REGISTER_TILING_FOR_TILINGKEY", []):
        condition, chosen = call.rsplit('"', 1)
        condition = condition.replace('"', "").replace("TILING_KEY_VAR", f"{key}UL")
        tiling_type = f"std::conditional_t<({condition}), {chosen.lstrip(' ,')}, {tiling_type}>"
    for name, values in selection:
        tiling_type = values[0] if name == "TILING_STRUCT" else tiling_type
    cores = [_CORES[values[-1]] for name, values in selection if name.endswith("KERNEL_TYPE") and values[-1] in _CORES]
    cores += _declared_cores(calls.get("ASCEND_SIM_CORES", []), key)

    own = [name for owner, name in registered.items() if re.fullmatch(rf"{operator}(_\d+)?", owner)]
    text = text.replace(TILING_CLASSES, " ".join(dict.fromkeys(_structures(own, described["classes"], text))))
    text = text.replace("ASCEND_SIM_DECLARE_CORES", f"::ascend_sim::declare_cores({cores[0]})" if cores else "")
    return text.replace(TEMPLATE_ARGUMENTS, arguments).replace(TILING_TYPE, tiling_type)


def _require_tested(text: str, key: int) -> None:
    """The vendor builds a kernel for each number in a TILING_KEY_IS, and for no other."""
    tested = [each.strip() for each in re.findall(r"\(([^()]*)\)\s*\+ 0 \* 0UL\)", _MARKER.sub("", text))]
    numbers = [re.fullmatch(r"(0|[1-9]\d*)[uUlL]*", each) for each in tested]
    if tested and all(numbers) and key not in (int(each[1]) for each in numbers if each):
        raise NoKernelForKey(f"TILING_KEY_IS has only {', '.join(dict.fromkeys(tested))}")


def _with_real_path(marker: re.Match[str]) -> str:
    return marker[1] + os.path.realpath(marker[2]) + marker[3] if "/.own/" in marker[2] else marker[0]


def _without_macros(text: str, calls: dict[str, list[str]]) -> Iterator[str]:
    """Notes each call's arguments. Every line keeps its number."""
    done = 0
    for found in re.finditer(rf"\b({_MACROS})\s*\(", text):
        depth, end = 1, found.end()
        while depth and end < len(text):
            depth, end = depth + (text[end] == "(") - (text[end] == ")"), end + 1
        inside = text[found.end() : end - 1]
        calls.setdefault(found[1], []).append(" ".join(_MARKER.sub("", inside).split()))
        yield text[done : found.start()] + "".join(re.findall(r"^#.*$|\n", text[found.start() : end], re.MULTILINE))
        done = end
    yield text[done:]


def _declared_cores(calls: Sequence[str], key: int) -> list[str]:
    """Those for this key come before the default."""
    pairs = [call.split(",", 1) for call in calls]
    return [cores for wanted in (key, "default") for name, cores in pairs if _parsed(name) == [wanted]]


def _parsed(arguments: str) -> list[Any]:
    """A call becomes a pair of its name and arguments. What is not a number stays text."""

    def value(node: ast.expr) -> Any:
        if isinstance(node, ast.Call):
            return re.sub(r"ASCENDC_TPL_|_DECL|_SEL", "", ast.unparse(node.func)), [value(each) for each in node.args]
        return node.value if isinstance(node, ast.Constant) else ast.unparse(node).replace(".", "::")

    text = re.sub(r"\b(\d\w*?)[uUlL]+\b", r"\1", arguments).replace("::", ".")
    text = re.sub(r"\b(true|false)\b", lambda found: str(int(found[0] == "true")), text)
    try:
        listed: Any = ast.parse(f"[{text}]", mode="eval").body
    except SyntaxError:
        raise ValueError(f"these arguments of a macro are not numbers and names: {arguments[:200]}") from None
    return [value(each) for each in listed.elts]


def _listed(words: Sequence[Any]) -> list[Any]:
    """The values of a list, of ranges, or of ranges and then a list."""
    if words[0] == _LIST:
        return list(words[1:])
    end = 2 + 2 * words[1]
    ranged = [value for low, high in zip(words[2:end:2], words[3:end:2], strict=True) for value in range(low, high + 1)]
    return ranged if words[0] == _RANGES else [*ranged, *words[end:]]


def _template_arguments(
    calls: Mapping[str, Sequence[str]], key: int, types: Mapping[int, str]
) -> tuple[str, list[tuple[str, list[Any]]]]:
    """As C++, with the ASCENDC_TPL_ARGS_SEL that has them."""
    if "ASCENDC_TPL_ARGS_DECL" not in calls:
        return "", []
    values, spelled, rest = {}, [], key
    for kind, (name, *words) in _parsed(calls["ASCENDC_TPL_ARGS_DECL"][0])[1:]:
        rest, bits = divmod(rest, 1 << (words[0] if kind == "UINT" else 1 if kind == "BOOL" else 8))
        value = next(iter(_listed(words[1:])[bits:]), -1) if kind == "UINT" else bits
        values[name] = value
        spelled.append(types.get(value, "void") if kind == "DATATYPE" else str(value))

    def allows(kind: str, words: list[Any]) -> bool:
        if words[0] not in values:
            return True
        allowed = _listed(words[1:]) if kind == "UINT" else words[1:]
        return values[words[0]] in allowed or any(isinstance(each, tuple) for each in allowed)  # an input's dtype

    for call in calls.get("ASCENDC_TPL_SEL", []) if not rest else []:
        for _, selection in _parsed(call):
            if all(allows(*each) for each in selection):
                chosen = [(kind, [values.get(words[0], words[-1])]) for kind, words in selection]
                return f"<{', '.join(spelled)}>", chosen
    raise NoKernelForKey(
        f"no ASCENDC_TPL_ARGS_SEL has {', '.join(f'{name}={value}' for name, value in values.items())}"
    )


def _structures(names: Sequence[str], classes: Mapping[str, Any], text: str) -> Iterator[str]:
    """Each after those that it holds. One that the kernel or our headers define is left out."""
    for name in names:
        if name not in classes or classes[name]["file"].startswith(str(HOST_INCLUDE)):
            continue
        if re.search(rf"\b(struct|class)\s+(alignas\(\w+\)\s*)?{name}\s*[{{:]", text):
            continue
        fields = classes[name]["fields"]
        yield from _structures([field["type"] for field in fields], classes, text)
        members = (
            f"{'alignas(8) ' * (each['type'] in classes)}{each['type']} {each['name']}"
            + (f"[{each['count']}];" if each["count"] else ";")
            for each in fields
        )
        yield f"struct alignas(8) {name} {{ {' '.join(members)} }};"
