import json
import sys

import pytest

from ascend_sim.cli.main import main
from tests.timing.cases import add_rows, slow_card_us, spread, write_profile

pytest.importorskip("scipy", reason="needs scipy")


@pytest.fixture
def profile(tmp_path):
    gelu = ("Gelu", "64", "FLOAT", "64", "FLOAT", 50)
    return write_profile(tmp_path / "kernel_details.csv", [*add_rows(spread(40)) * 2, gelu])


def calibrate(*words):
    return main(["calibrate", *map(str, words)])


def test_a_calibration_improves_the_replay_of_other_shapes(tmp_path, profile, capsys):
    card = tmp_path / "card.json"
    assert calibrate(profile, "--soc", "A3", "-o", card, "--json") == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["cases"], report["kept_defaults"]) == (41, ["Gelu"])
    assert report["after"]["median"] < 10 and report["before"]["median"] > 60

    other = write_profile(tmp_path / "other.csv", add_rows([5_000_000]))
    assert main(["trace", "replay", str(other), "--soc", "A3", "--calibration", str(card), "--json"]) == 0
    (kernel,) = json.loads(capsys.readouterr().out)["kernels"]
    assert kernel["modelled_us"] == pytest.approx(slow_card_us(5_000_000), rel=0.15)
    assert kernel["trust"] == "fitted"


def test_a_table_gives_what_the_same_profile_gives(tmp_path, profile):
    rows = [
        f"{kernel},{shapes},{dtypes},{out},{out_dtype},{us}"
        for kernel, shapes, dtypes, out, out_dtype, us in add_rows(spread(40))
    ]
    header = "kernel,input_shapes,input_dtypes,output_shapes,output_dtypes,duration_us"
    (tmp_path / "times.csv").write_text("\n".join([header, *rows]))
    for source, target in ((profile, "a.json"), (tmp_path / "times.csv", "b.json")):
        assert calibrate(source, "--soc", "910B3", "-o", tmp_path / target) == 0
    assert (tmp_path / "a.json").read_text() == (tmp_path / "b.json").read_text()


@pytest.mark.parametrize("options", [[], ["--from-scratch"]])
def test_one_measurement_is_enough_to_finish(tmp_path, capsys, options):
    path = write_profile(tmp_path / "one.csv", add_rows([100]))
    assert calibrate(path, "--soc", "A2", "-o", tmp_path / "card.json", *options) == 0
    assert ("Defaults kept" in capsys.readouterr().out) == (not options)


def test_nothing_is_replaced_unasked(tmp_path, profile, capsys):
    card, original = tmp_path / "card.json", profile.read_bytes()
    card.write_text("mine")
    assert calibrate(profile, "--soc", "A2", "-o", card) == 2
    assert "--force" in capsys.readouterr().err and card.read_text() == "mine"
    assert calibrate(profile, "--soc", "A2", "-o", profile, "--force") == 2
    assert profile.read_bytes() == original
    assert calibrate(profile, "--soc", "A2", "-o", card, "--force") == 0
    assert json.loads(card.read_text())["soc"] == "Ascend910B3"


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (add_rows([8]), [], "with --soc"),
        (add_rows([8]), ["--soc", "310B"], "not modelled"),
        ([("Add", "", "", "", "", 2)], ["--soc", "A2"], "record_shapes"),
        ([("Cholesky", "8", "FLOAT", "8", "FLOAT", 2)], ["--soc", "A2"], "nothing to fit"),
    ],
)
def test_bad_input_writes_nothing(tmp_path, capsys, rows, options, message):
    path = write_profile(tmp_path / "kernel_details.csv", rows)
    assert calibrate(path, "-o", tmp_path / "card.json", *options) == 2
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [path]


def test_without_scipy_the_extra_is_named(tmp_path, profile, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.sparse", None)
    assert calibrate(profile, "--soc", "A2", "-o", tmp_path / "card.json") == 2
    assert ".[calibrate]" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [profile]


def test_what_is_left_out_is_said(tmp_path, capsys):
    rows = [*add_rows([8]), ("Cholesky", "8", "FLOAT", "8", "FLOAT", 2), ("MemSet", "", "", "", "", 2)]
    assert (
        calibrate(write_profile(tmp_path / "kernel_details.csv", rows), "--soc", "A2", "-o", tmp_path / "card.json")
        == 0
    )
    warnings = capsys.readouterr().err
    assert "1 kernel without readable shapes" in warnings and "does not cover: Cholesky" in warnings
