import json
from pathlib import Path

import pytest

from ascend_sim.core.soc import SOCS
from ascend_sim.timing import CostModel
from ascend_sim.timing.calibration import MAX_FILE_BYTES, load_calibration
from tests.timing.cases import tensor, work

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
