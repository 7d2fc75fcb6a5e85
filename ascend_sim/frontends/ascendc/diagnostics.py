"""Adds to the compiler's errors which names ascend-sim may lack."""

import re

_Q = r"'(?P<name>[^']+)'"
_OURS = r"'(?:const |class |struct |enum class )*(?P<owner>(?:AscendC|platform_ascendc)[\w:]*)"
_CERTAIN = [
    re.compile(pattern)
    for pattern in (
        rf"error: {_Q} is not a member of {_OURS}",
        rf"error: {_Q} in namespace {_OURS}",
        rf"error: {_OURS}.* has no member named {_Q}",
        r"error: '(?P<owner>AscendC[\w:]*)::(?P<name>\w+)' has not been declared",
    )
]
_POSSIBLE = [
    re.compile(pattern)
    for pattern in (
        rf"error: {_Q} (?:was not declared|has not been declared|does not name a type)",
        rf"error: there are no arguments to {_Q}",
        r"error: no matching function for call to '(?P<name>[\w:]+)",
        r"fatal error: (?P<name>\S+): No such file",
    )
]
_MOST_NAMES = 10


def explained(errors: str) -> str:
    plain = re.sub("[\u2018\u2019]", "'", re.sub(r"\x1b\[[\d;]*[mK]", "", errors))
    certain = {f"{found['owner']}::{found['name']}": None for each in _CERTAIN for found in each.finditer(plain)}
    possible = {found["name"]: None for each in _POSSIBLE for found in each.finditer(plain)}
    notes = [f"error: {name} is not modelled by ascend-sim\n" for name in certain]
    notes += [
        f"note: if {name} is part of Ascend C in this form, it is not modelled by ascend-sim\n" for name in possible
    ]
    return errors + "".join(f"bisheng: {note}" for note in notes[:_MOST_NAMES])
