"""Finds an operator folder's sources, and the headers of the repository around it."""

import functools
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ascend_sim.frontends.ascendc.toolchain import cached, digest
from ascend_sim.planning.own_operators import INCLUDE_VARIABLE

#: Words that mark a file or a folder as being for one architecture.
_ARCH_WORDS = {2201: "arch22|arch32", 3510: "arch35|regbase|simt", 2002: "arch20", 5102: "arch38"}
_NOT_HOST_CODE = {"op_api", "config", "tests", "test", "build"}
_COMMON_FOLDERS = ("common/inc", "common/include", "common/inc/op_host", "common/include/op_host", "common", ".")
_OPBASE_FOLDERS = ("include", "include/op_common", "include/op_common/op_host", "pkg_inc", "pkg_inc/op_common")
_DEEPEST_OPERATOR = 4


def plain_name(name: str) -> str:
    """Equal for AvgPool3D and avg_pool3_d."""
    return name.replace("_", "").lower()


def is_for_another_arch(path: Path, arch: int) -> bool:
    others = "|".join(words for number, words in _ARCH_WORDS.items() if number != arch)
    return bool(re.search(others, f"{path.parent.name}/{path.name}"))


def host_sources_in(folder: Path) -> list[Path]:
    found = (path for path in folder.rglob("*") if path.suffix in (".cpp", ".cc"))
    return sorted(path for path in found if _NOT_HOST_CODE.isdisjoint(path.relative_to(folder).parts))


class OperatorFolder:
    def __init__(self, path: str | os.PathLike[str], include: Iterable[str | os.PathLike[str]] = ()) -> None:
        self.path = Path(path).resolve()
        self.host, self.kernel = self.path / "op_host", self.path / "op_kernel"
        if missing := [f"{part.name}/" for part in (self.host, self.kernel) if not part.is_dir()]:
            raise ValueError(f"{self.path} is not an operator folder: it has no {' and no '.join(missing)}")
        listed = filter(None, os.environ.get(INCLUDE_VARIABLE, "").split(os.pathsep))
        self.include = [Path(each).resolve() for each in (*include, *listed)]
        if absent := [each for each in self.include if not each.is_dir()]:
            raise FileNotFoundError(f"the include folder {absent[0]} does not exist")
        self.repository = next(filter(_is_repository, self.path.parents), None)

    @functools.cached_property
    def opbase(self) -> Path | None:
        """A checkout of it, for the headers that ascend-sim has no text of its own for."""
        near = [self.repository.parent / "opbase", self.repository / "third_party/opbase"] if self.repository else []
        return next((each for each in (*self.include, *near) if (each / "include/op_common").is_dir()), None)

    @functools.cached_property
    def neighbours(self) -> dict[str, Path]:
        """The repository's operator folders by name. Of two with one name, the nearer counts."""
        root, depths = (self.repository, _DEEPEST_OPERATOR) if self.repository else (self.path.parent, 1)
        found: set[Path] = set()
        level = [root]
        for _ in range(depths):
            level = [child for folder in level for child in _folders_in(folder)]
            found |= {each for each in level if os.path.isdir(each / "op_kernel") or os.path.isdir(each / "op_host")}
            level = [each for each in level if each not in found]
        by_nearness = sorted(
            found, key=lambda each: (len(os.path.commonpath([each, self.path])), -len(each.parts), each)
        )
        return {each.name: each for each in by_nearness}

    def include_flags(self, *own: Path, ours: Path) -> list[str]:
        common = [self.repository / each for each in _COMMON_FOLDERS] if self.repository else []
        late = [ours, *(self.opbase / each for each in _OPBASE_FOLDERS if self.opbase)]
        flags = [f"-I{each}" for each in (*own, *self.include, *common) if each.is_dir()]
        return flags + [f"-idirafter{each}" for each in late]

    def installed_places(self) -> list[Path]:
        """The vendor's build copies every op_kernel/ into one folder, so kernels include "../other_operator/x.h".

        From these two folders, such a path leads to the right file.
        """
        links = {name: path / "op_kernel" for name, path in self.neighbours.items()}
        if self.repository:
            links["inc"] = self.repository / "common/inc/op_kernel"

        def build(folder: Path) -> None:
            (folder / ".own/deeper").mkdir(parents=True)
            for name, target in links.items():
                (folder / name).symlink_to(target)

        folder = cached(f"links-{digest(*map(str, links.values()))}", build)
        return [folder / ".own", folder / ".own/deeper"]

    def dependencies(self) -> list[Path]:
        """The op_host/ of each operator that its CMakeLists.txt says it needs."""
        names = [
            name for call in self._cmake_calls(r"add_\w*modules_sources") for name in _values(call, "DEPENDENCIES")
        ]
        return [self.neighbours[name] / "op_host" for name in names if name in self.neighbours]

    def helper_sources(self) -> list[Path]:
        """Host code elsewhere that the operator's own may call."""
        folders = self.dependencies()
        folders += [self.repository / "common/src"] if self.repository else []
        folders += [self.opbase / "src/op_common"] if self.opbase else []
        return [source for folder in folders for source in host_sources_in(folder)]

    def kernel_setting(self, soc_name: str, keyword: str) -> str | None:
        """From the folder's add_kernel_sources for that SoC, such as KERNEL_SRC or AUTO_SYNC."""
        for call in self._cmake_calls("add_kernel_sources"):
            if soc_name in (_values(call, "COMPUTE_UNITS") or [soc_name]) and (values := _values(call, keyword)):
                return values[0]
        return None

    def _cmake_calls(self, function: str) -> list[list[str]]:
        files = (folder / "CMakeLists.txt" for folder in (self.path, self.host, self.kernel))
        text = re.sub(r"#.*", "", "\n".join(file.read_text(errors="replace") for file in files if file.is_file()))
        return [call.replace('"', " ").split() for call in re.findall(rf"\b{function}\s*\(([^)]*)\)", text)]


def _is_repository(folder: Path) -> bool:
    return any((folder / each).is_dir() for each in _COMMON_FOLDERS[:2])


def _folders_in(folder: Path) -> list[Path]:
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return []
    return [Path(each) for each in entries if each.is_dir() and each.name[0] != "." and each.name not in _NOT_HOST_CODE]


def _values(call: Sequence[str], keyword: str) -> list[str]:
    """Those that follow a keyword, up to the next one."""
    rest = call[call.index(keyword) + 1 :] if keyword in call else []
    end = next((at for at, word in enumerate(rest) if re.fullmatch(r"(?!FALSE|TRUE)[A-Z_]{4,}", word)), len(rest))
    return list(rest[:end])
