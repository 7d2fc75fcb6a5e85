import re
from pathlib import Path

import pytest


def bugs_in(file):
    """From comments such as `// 3 race: words`: the bug's number, its kind, words of its message, and its line."""
    return [
        pytest.param(int(found[1]), found[2], found[3], number, id=f"{found[1]}-{found[2]}")
        for number, line in enumerate(Path(__file__).with_name(file).read_text().splitlines(), 1)
        if (found := re.search(r"// (\d+) ([\w-]+): (.*)", line))
    ]
