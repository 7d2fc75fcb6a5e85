"""Lists where the vendor's C declarations differ from our rules for header names and for `const`.

python tools/vendor_prototypes.py REPOSITORY_FOLDER... > ascend_sim/frontends/capi/irregular.toml

Any other difference from an operator's signature is a fault of ours, and goes to standard error. Our release of
ops-transformer is older than op-plugin's, so entry points that it lacks, or has in an earlier form, are only listed.
"""

import re
import sys
from pathlib import Path

from ascend_sim.frontends.capi.abi import is_const_by_rule, regular_header
from ascend_sim.planning.registry import all_operators

_PHASE_ONE = re.compile(r"aclnnStatus\s+(aclnn\w+)GetWorkspaceSize\s*\(([^)]*)\)")
_SAME_TYPES = {"int": "int32_t", "size_t": "uint64_t"}
_OLDER_REPOSITORY, _CHANGED_SINCE = "ops-transformer/", {"aclnnMlaPrologV3WeightNz"}


def declarations(folders: list[Path]) -> dict[str, tuple[str, list[str]]]:
    """Each entry point's header and parameters. A header wins over a manual page, whose example names the header."""
    found = {}
    for pattern in "aclnn*.md", "aclnn_*.h":
        paths = (path for folder in folders for path in folder.rglob(pattern) if "experimental" not in path.parts)
        for path in sorted(paths):
            text = re.sub(r"(?s)/\*.*?\*/|//[^\n]*", "", path.read_text(encoding="utf-8", errors="replace"))
            included = re.findall(r'#include "aclnnop/(?:level2/)?aclnn_(\w+)\.h"', text)
            header = path.stem.removeprefix("aclnn_") if path.suffix == ".h" else "".join(included[:1])
            for name, listed in _PHASE_ONE.findall(text):
                if listed.count(",") > 1 and (
                    path.suffix == ".h" or name.removeprefix("aclnn").removeprefix("Inplace") in path.stem
                ):
                    found[name] = header, [re.sub(r"\w+\s*(=.*)?$", "", x.strip()) for x in listed.split(",")[:-2]]
    return found


def plain(c_type: str) -> str:
    bare = re.sub(r"\bconst\b|\s", "", c_type)
    return _SAME_TYPES.get(bare, bare)


def main() -> None:
    theirs, headers, constness = declarations([Path(folder) for folder in sys.argv[1:]]), [], []
    not_compared = []
    for name, operator in sorted(all_operators().items()):
        if not operator.in_c:
            continue
        if name in _CHANGED_SINCE or (name not in theirs and operator.source.startswith(_OLDER_REPOSITORY)):
            not_compared.append(name)
            continue
        if name not in theirs:
            print(f"{name}: no declaration found", file=sys.stderr)
            continue
        header, types = theirs[name]
        if header and header != regular_header(name):
            headers.append(f'{name} = "{header}"')
        if (ours := [parameter.c_type for parameter in operator.parameters]) != list(map(plain, types)):
            print(f"{name}: ours {ours}, theirs {list(map(plain, types))}", file=sys.stderr)
            continue
        pairs = enumerate(zip(operator.parameters, types, strict=True))
        flipped = [at for at, (p, t) in pairs if "*" in t and ("const" in t.partition("*")[0]) != is_const_by_rule(p)]
        if flipped:
            constness.append(f"{name} = {flipped}")
    print("# Written by tools/vendor_prototypes.py.\n\n# Headers that are not named after their entry point.")
    print("[headers]", *headers, sep="\n")
    print("\n# The positions of outputs and strings that are const, and of other inputs that are not.")
    print("[constness]", *constness, sep="\n")
    print("\n# Not compared: these follow op-plugin's calls or later docs.")
    print(*(f"#   {name}" for name in not_compared), sep="\n")


if __name__ == "__main__":
    main()
