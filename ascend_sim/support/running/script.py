"""The process of `ascend-sim run script.py`. It differs from `python` in that paths stay as the user wrote them."""

import runpy
import sys
import traceback
from pathlib import Path
from typing import Any

from ascend_sim.watching.process import Process, load_operators_of_run, this_process

#: As under `python`, the script's globals outlive its last line, so the raw memory that they hold is a leak.
_script_globals: dict[str, Any] = {}


def _execute(script: str, process: Process) -> None:
    process.journal.set(is_script=True)
    process.follow_to_the_end()
    sys.path.insert(0, str(Path(script).resolve().parent))
    try:
        _script_globals.update(runpy.run_path(script, run_name="__main__"))
    except (Exception, KeyboardInterrupt) as error:
        process.fail(error)
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != script:
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        sys.exit(130 if isinstance(error, KeyboardInterrupt) else 1)


if __name__ == "__main__" and (_process := this_process()):
    del sys.argv[0]
    load_operators_of_run()
    _execute(sys.argv[0], _process)
