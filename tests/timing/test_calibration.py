import csv
import json
from pathlib import Path

import pytest

from ascend_sim.cli.main import main
from ascend_sim.core.soc import SOCS
from ascend_sim.timing import CostModel
from ascend_sim.timing.calibration import MAX_FILE_BYTES, load_calibration
from tests.timing.cases import tensor, work, write_profile

SAMPLE = Path(__file__).with_name("calibration_v1.json")
B3 = SOCS["Ascend910B3"]


def test_version_1_opens_and_its_factors_multiply():
    model = CostModel(B3, SAMPLE)
    add, mul, cast = (model.estimate(work(name, [tensor(0)], [tensor(0)])) for name in ("Add", "Mul", "Cast"))
    assert [add.duration_ns, mul.duration_ns, cast.duration_ns] == pytest.approx([5400, 3600, 1800], abs=1)
    assert (add.trust, cast.trust) == ("fitted", "assumed")


def test_saving_round_trips_and_overwrites_only_when_asked(tmp_path):
    path, calibration = tmp_path / "card.json", load_calibration(SAMPLE)
    path.write_text("mine")
    with pytest.raises(FileExistsError):
        calibration.save(path)
    assert path.read_text() == "mine"
    calibration.save(path, overwrite=True)
    assert path.read_text() == SAMPLE.read_text()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_by_a_windows_editor_opens(tmp_path, encoding):
    (tmp_path / "card.json").write_text(SAMPLE.read_text(), encoding, newline="\r\n")
    assert load_calibration(tmp_path / "card.json") == load_calibration(SAMPLE)


@pytest.mark.parametrize("soc", ["Ascend910B4", "Ascend950PR_9599"])
def test_another_soc_is_refused(soc):
    with pytest.raises(ValueError, match=f"fitted to Ascend910B3, not {soc}"):
        CostModel(SOCS[soc], SAMPLE)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "version 3 is newer"),
        ({"version": "1"}, "positive integer"),
        ({"format": "other"}, "not a calibration"),
        ({"soc": "Ascend999"}, "unknown SoC"),
        ({"soc": []}, "unknown SoC"),
        ({"factors": None}, "object of objects"),
        ({"factors": {"all": 1}}, "object of objects"),
        ({"factors": {"all/softmx": {}}}, "unknown scope"),
        ({"factors": {"all": {"speed": 1}}}, "unknown coefficient"),
        ({"measured": {"Ascend910B3": {"cast": -1}}}, "a count"),
        *(
            ({"factors": {"all": {"scale": bad}}}, "must be a number")
            for bad in (float("nan"), 1e999, 0, -1, "2", True)
        ),
    ],
)
def test_a_bad_entry_is_named(tmp_path, change, message):
    path = tmp_path / "card.json"
    path.write_text(json.dumps(json.loads(SAMPLE.read_text()) | change))
    with pytest.raises(ValueError, match=f"card.json: .*{message}"):
        CostModel(B3, path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not valid JSON"),
        (SAMPLE.read_bytes()[:100], "not valid JSON"),
        (b"\x89PNG\xff", "not valid JSON"),
        (b"[" * 1_000_000, "not valid JSON"),
        (b"[]", "not a calibration"),
        (b" " * (MAX_FILE_BYTES + 1), "larger than 4 MiB"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_named(tmp_path, content, message):
    (tmp_path / "card.json").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        CostModel(B3, tmp_path / "card.json")


@pytest.mark.parametrize("sample", ["calibration_v1.json", "calibration_v1_whole.json"])
def test_version_1_gives_the_durations_that_it_gave_in_the_release(tmp_path, capsys, sample):
    """The table holds what `trace replay` printed at 817162d. The whole sample is that release's own coefficients."""
    with SAMPLE.with_name("durations_817162d.csv").open() as file:
        rows = list(csv.DictReader(file))
    profile = write_profile(tmp_path / "kernel_details.csv", [(*list(row.values())[:5], 1) for row in rows])
    options = ["--soc", "910B3", "--json", "--calibration", str(SAMPLE.with_name(sample))]
    assert main(["trace", "replay", str(profile), *options]) == 0
    found = {kernel["name"]: kernel["modelled_us"] for kernel in json.loads(capsys.readouterr().out)["kernels"]}
    assert found == {f"k{at}": float(row[sample]) for at, row in enumerate(rows)}


def test_a_kind_that_came_after_a_file_s_version_takes_the_shipped_factors():
    x = tensor(2, 8, 512, 128)
    attention = work("FlashAttentionScore", [x, x, x], [x])
    assert CostModel(B3, SAMPLE).estimate(attention) == CostModel(B3).estimate(attention)


def test_version_2_opens_with_its_own_kinds_and_the_host_s_speed():
    path, x = SAMPLE.with_name("calibration_v2.json"), tensor(1, 1, 1, 16)
    decoding = CostModel(B3, path).estimate(work("IncreFlashAttention", [x, x, x], [x]))
    assert (decoding.duration_ns, decoding.trust) == (pytest.approx(3 * 10_000 + 3000 / 1.8, rel=0.01), "fitted")
    assert load_calibration(path).host_speed == 1.5
