"""How a program in this folder tells step_accuracy.py what it found: one line of JSON for each figure."""

import json

MARK = "figure: "


def tell(workload, metric, value, **more):
    """`workload` and `metric` are spelt as in the table of measurements."""
    print(MARK + json.dumps({"workload": workload, "metric": metric, "value": value, **more}), flush=True)


def tell_time(workload, metric, totals):
    tell(workload, metric, totals.time_ns / 1e6, range=[end / 1e6 for end in totals.range], limit=totals.limit)
