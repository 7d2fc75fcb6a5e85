import json

import numpy as np
import pytest

from ascend_sim.backends.cann import Card
from ascend_sim.backends.cann.copies import CardCopies
from ascend_sim.cli.main import main
from ascend_sim.core.errors import AclError
from tests.operators.record import SHIPPED


@pytest.fixture
def run(stand_in, capsys, tmp_path, monkeypatch):
    def run(*words):
        status = main(["verify", "--json", *words])
        printed = capsys.readouterr()
        assert printed.out, printed.err
        return status, json.loads(printed.out)

    monkeypatch.chdir(tmp_path)
    return run


@pytest.mark.parametrize(("dispatch", "dtypes"), [("kernels", "float16,int32"), ("operator", "float32,float16,uint8")])
def test_every_entry_point_gives_the_simulators_bits(run, tmp_path, dispatch, dtypes):
    status, report = run("--dispatch", dispatch, "--dtype", dtypes, *SHIPPED)
    assert (status, report["stand_in"]) == (0, True)
    # A few entry points pass phase 1 on a SoC that lacks their kernel, or with tiles that we cannot fill.
    # A few are modelled only for another SoC, or not for int4 in tiles, or give float4.
    gaps = "is not known to have", "float32 tiles that are 8 wide", "modelled only for", "an int4 weight", "as uint8"
    compared = [row for row in report["comparisons"] if not any(gap in row["detail"] for gap in gaps)]
    # The public call for this one's kernel multiplies in another order.
    compared = [row for row in compared if (row["operator"], dispatch) != ("aclnnBatchNormElemtBackward", "kernels")]
    assert {
        row["operator"]: row["detail"] for row in compared if row["outcome"] not in ("same bits", "both refuse")
    } == {}
    assert len({row["operator"] for row in report["comparisons"] if row["outcome"] == "same bits"}) >= 0.9 * len(
        SHIPPED
    )
    assert "says nothing about any NPU" in (tmp_path / "ascend-sim-verify.md").read_text()


@pytest.mark.parametrize(
    ("operator", "steps", "outcome"),
    [
        ("neg", 1, "values differ"),
        ("exp", 1, "within tolerance"),
        ("exp", 1 << 20, "values differ"),
        ("inplace_normal", 1 << 20, "not comparable"),
    ],
)
def test_differences_are_judged_by_the_stated_fidelity(run, monkeypatch, operator, steps, outcome):
    read = CardCopies.read
    monkeypatch.setattr(CardCopies, "read", lambda *given: (read(*given).view(np.int32) + steps).view(np.float32))
    status, report = run(operator, "--dtype", "float32")
    row = report["comparisons"][0]
    assert row["outcome"] == outcome
    assert status == (outcome == "values differ")
    assert "simulator" in row["detail"]


@pytest.mark.parametrize(
    ("dtype", "error", "outcome"),
    [
        ("float32", 2**-17, "within tolerance"),  # 64 ulp of 1, but 2 of the magnitudes, whose sums are near 40
        ("float32", 2**-13, "values differ"),
        ("float16", 2**-5, "values differ"),  # 1 ulp of 40 in float16, but the cube sums in float32
    ],
)
def test_a_sum_is_judged_by_the_magnitudes_of_its_terms(run, monkeypatch, dtype, error, outcome):
    read = CardCopies.read
    monkeypatch.setattr(CardCopies, "read", lambda *given: read(*given) + np.array(error, dtype))
    assert run("mm", "--dtype", dtype)[1]["comparisons"][0]["outcome"] == outcome


def test_a_card_that_answers_otherwise(run, monkeypatch, tmp_path):
    def refuse(*_):
        raise AclError(561003, "no kernel | <b>here</b>\n\x1b[31m")

    monkeypatch.setattr(Card, "check_call", refuse)
    status, report = run("abs", "--dtype", "float32")
    (row,) = report["comparisons"]
    assert (status, row["outcome"], row["simulator_status"], row["card_status"]) == (1, "status differs", 0, 561003)
    assert r"no kernel \| \<b\>here\</b\> [31m" in (tmp_path / "ascend-sim-verify.md").read_text()


def test_a_report_is_not_replaced_unasked(stand_in, tmp_path, capsys):
    path = tmp_path / "report.md"
    path.write_text("mine")
    assert main(["verify", "abs", "-o", str(path)]) == 2
    assert path.read_text() == "mine"
    assert main(["verify", "abs", "-o", str(path), "--force"]) == 0
    assert "stand-in" in capsys.readouterr().out
