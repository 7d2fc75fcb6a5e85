import json
import re

import pytest

from ascend_sim.cli.main import main
from tests.paths import ROOT
from tests.timing.cases import write_profile

ROWS = [
    ("Add", "8;8", "FLOAT;FLOAT", "8", "FLOAT", 2),
    ("Conv2D", "8,8;8,8", "FLOAT;FLOAT", "8,8", "FLOAT", 600),
    ("Cast", "8", "DT_BF16", "8", "FLOAT", 300),
    ("Add", "8;8", "FLOAT;FLOAT", "8", "FLOAT", 98),
    ("hcom_allReduce_", "", "", "", "", 5000),
]


def replayed(capsys, path, *options):
    assert main(["trace", "replay", str(path), "--json", *options]) == 0
    return json.loads(capsys.readouterr().out)


def test_kernels_are_ranked_and_the_rest_is_accounted_for(tmp_path, capsys):
    result = replayed(capsys, write_profile(tmp_path / "kernel_details.csv", ROWS), "--soc", "910B3")
    rows = [(each["name"], each["type"], each["measured_us"]) for each in result["kernels"]]
    assert rows == [
        ("k2", "Cast", 300),
        ("k3", "Add", 98),
        ("k0", "Add", 2),
        ("k4", ROWS[4][0], 5000),
        ("k1", "Conv2D", 600),
    ]
    modelled = [each["modelled_us"] for each in result["kernels"]]
    assert modelled == [pytest.approx(1.5, abs=0.4)] * 3 + [None, None]
    assert (result["measured_us"], result["collective_us"], result["modelled_share"]) == (1000, 5000, 0.4)
    assert result["estimated_us"] == pytest.approx(600 + sum(modelled[:3]))
    assert result["trust"] == {"fitted": 0, "sibling": 1, "assumed": 0}
    assert [(case["type"], case["count"], case["measured_us"]) for case in result["cases"]] == [
        ("Cast", 1, 300),
        ("Add", 2, 100),
    ]
    assert [each["reason"] for each in result["outside"]] == ["collective", "unknown type"]


def test_the_report_states_its_coverage_and_keeps_text_as_text(tmp_path, capsys):
    path = write_profile(tmp_path / "kernel_details.csv", [*ROWS, ("[red]\x1b[2J", "8", "FLOAT", "8", "FLOAT", 1000)])
    assert main(["trace", "replay", str(path), "--soc", "910A"]) == 0
    text = capsys.readouterr().out
    assert "covers 20.0%" in text and "Ascend910A has no bfloat16" in text
    assert "[red]\\x1b[2J" in text and "\x1b" not in text


def test_a_real_profile_needs_a_soc_and_a_simulated_one_does_not(tmp_path, capsys):
    assert main(["trace", "replay", str(write_profile(tmp_path / "kernel_details.csv", ROWS))]) == 2
    assert "--soc" in capsys.readouterr().err
    assert replayed(capsys, ROOT / "traces/slow_step_ascend_pt")["soc"].startswith("Ascend")


def test_a_table_with_no_rows(tmp_path, capsys):
    result = replayed(capsys, write_profile(tmp_path / "kernel_details.csv", []), "--soc", "A2")
    assert (result["kernels"], result["modelled_share"]) == ([], 0)


@pytest.mark.parametrize(
    ("profile", "soc", "count"),
    [("mlp-910b3-cann91", "910B3", 35), ("llm-train-cann83", "910B4", 2463), ("alexnet-910", "910A", 349)],
)
def test_real_profiles(shared, capsys, profile, soc, count):
    result = replayed(capsys, shared / "data/profiles" / profile, "--soc", soc)
    assert len(result["kernels"]) == count and result["modelled_share"] > 0.6
    assert result["modelled_us"] == pytest.approx(result["modelled_share"] * result["measured_us"], rel=0.25)


def test_a_profile_without_shapes_says_how_to_record_them(shared, capsys):
    result = replayed(capsys, shared / "data/profiles/alexnet-910b-level0", "--soc", "910B2")
    assert {each["modelled_us"] for each in result["kernels"]} == {None}
    assert "record_shapes" in result["warnings"][0]


@pytest.mark.parametrize(
    ("soc", "lacks", "trust"),
    [
        ("310P", ["bfloat16", "float32", "DSA"], "assumed"),
        ("Ascend310P1", ["bfloat16", "float32", "DSA"], "assumed"),
        ("950", ["DSA"], "assumed"),
        ("910B2C", [], "sibling"),
    ],
)
def test_another_chip_says_what_it_lacks(tmp_path, capsys, soc, lacks, trust):
    rows = [ROWS[2], ("MatMulV2", "64,32;32,8", "FLOAT;FLOAT", "64,8", "FLOAT", 9)]
    rows.append(("DSARandomUniform", "1", "INT64", "4096", "FLOAT", 9))
    result = replayed(capsys, write_profile(tmp_path / "kernel_details.csv", rows), "--soc", soc)
    assert [re.search(r"has no (\w+)", warning)[1] for warning in result["warnings"]] == lacks
    assert (result["modelled_share"], result["kernels"][0]["trust"]) == (1, trust)
