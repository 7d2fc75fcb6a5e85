"""Finds the line of the user's program that a call came from."""

import sys
from types import CodeType, FrameType

#: Packages whose frames are never the user's.
_LIBRARIES = frozenset({"ascend_sim", "ascend_ops", "torch", "triton", "contextlib", "typing_extensions"})

#: Cheap to take on every launch; `describe` turns it into text only when something is reported.
CallSite = tuple[CodeType, int] | None

_is_library: dict[str, bool] = {}


def call_site(ours: int = 0) -> CallSite:
    """`ours` is how many callers are known to be the library's. Python builds a frame object only when asked."""
    frame: FrameType | None = sys._getframe(ours or 1)
    while frame is not None:
        code = frame.f_code
        library = _is_library.get(code.co_filename)
        if library is None:
            # `python -m` renames a module to __main__, but its package stays.
            module = frame.f_globals.get("__package__") or frame.f_globals.get("__name__") or ""
            library = _is_library[code.co_filename] = module.partition(".")[0] in _LIBRARIES
        if not library:
            return code, frame.f_lasti
        frame = frame.f_back
    return None


def describe(site: CallSite) -> str:
    if site is None:
        return "outside Python"
    code, instruction = site
    line = next((line for start, end, line in code.co_lines() if start <= instruction < end), None)
    return f"{code.co_filename}:{line or code.co_firstlineno}"
