import pandas as pd
import pytest

from ascend_sim.core.dtypes import BF16, F32, I64
from ascend_sim.core.errors import NotModelledError
from ascend_sim.core.soc import SOCS, Engine
from ascend_sim.trace.work import distinct_kernels, read_measurement_table
from tests.timing.cases import row, tensor

ROW = {"type": "Mul", "input_shapes": "8", "input_dtypes": "FLOAT", "output_shapes": "8", "output_dtypes": "FLOAT"}


def parsed(**changes):
    return distinct_kernels(pd.DataFrame([ROW | changes]))[0][0]


def test_scalars_stay_and_omitted_inputs_go():
    found = parsed(
        engine="AI_CPU",
        input_shapes='"2, 3;;;"',
        input_dtypes="DT_BF16;INT64;DT_UNDEFINED;FLOAT",
        input_formats="FORMAT_NCHW;ND;ND;NULL",
    )
    inputs = [tensor(2, 3, dtype=BF16, format="NCHW"), tensor(dtype=I64)]
    assert found == row("Mul", inputs, [tensor(8, dtype=F32, format="")], engine=Engine.AI_CPU)


def test_outputs_without_dtypes_take_the_first_input_s():
    assert [x.dtype for x in parsed(input_dtypes="BF16", output_shapes="4;4", output_dtypes="").outputs] == [BF16, BF16]


@pytest.mark.parametrize(
    "changes",
    [
        *({"input_shapes": shape} for shape in ("-1,8", "8.5", "x", "9" * 30, "4294967296,4294967296")),
        {"input_dtypes": "DT_QINT32"},
        {"input_dtypes": ""},
        {"input_shapes": "", "input_dtypes": "FLOAT;FLOAT"},
        {"input_shapes": "", "output_shapes": ""},
    ],
)
def test_unknown_shapes_or_dtypes_give_no_work(changes):
    assert parsed(**changes) is None


def test_equal_rows_share_a_case():
    works, cases = distinct_kernels(
        pd.DataFrame([ROW | {"type": name} for name in ("Neg", "Abs", "Neg", "Exp", "Abs")])
    )
    assert [works[case].type for case in cases] == ["Neg", "Abs", "Neg", "Exp", "Abs"]
    assert len(works) == 3


def table(tmp_path, *socs):
    rows = "".join(f"{soc},Neg,{at + 1},FLOAT,1.5\n" for at, soc in enumerate(socs))
    (tmp_path / "times.csv").write_text(f"soc,kernel,input_shapes,input_dtypes,duration_us\n{rows}")
    return tmp_path / "times.csv"


@pytest.mark.filterwarnings("error")
def test_a_table_names_its_socs(tmp_path):
    found = read_measurement_table(table(tmp_path, "Ascend910B", "910b4"), None)
    assert [(soc.name, duration) for soc, _, duration in found] == [("Ascend910B", 1500), ("Ascend910B4", 1500)]


def test_a_chosen_soc_takes_its_own_rows_and_the_unnamed_ones(tmp_path):
    found = read_measurement_table(table(tmp_path, "910B4", "910A", "", "Ascend310B1"), SOCS["Ascend910A"])
    assert [each.inputs[0].shape for _, each, _ in found] == [(2,), (3,)]


@pytest.mark.parametrize(
    ("named", "chosen", "error", "message"),
    [
        ("Ascend310B1", None, NotModelledError, "row 3: Ascend310B1 is not modelled"),
        ("H100", None, ValueError, "row 3: unknown SoC"),
        ("", None, ValueError, "row 3: no SoC is named"),
        (
            "Ascend910B2",
            SOCS["Ascend910B3"],
            ValueError,
            "no usable rows for Ascend910B3, but has rows for Ascend910A, ",
        ),
    ],
)
def test_a_table_s_soc_is_checked(tmp_path, named, chosen, error, message):
    with pytest.raises(error, match=message):
        read_measurement_table(table(tmp_path, "Ascend910A", named), chosen)


def test_a_table_s_unreadable_row_is_named(tmp_path):
    path = table(tmp_path, "Ascend910A", "Ascend910A")
    path.write_text(path.read_text().replace("2,FLOAT", "2,FLAOT"))
    with pytest.raises(ValueError, match="row 3: the shapes or dtypes"):
        read_measurement_table(path, None)


def with_attributes(tmp_path, attributes, kernel="QuantBatchMatmulV3", shapes="4,64;32,64", source=""):
    row = {"kernel": kernel, "input_shapes": shapes, "input_dtypes": ";".join(["INT8"] * len(shapes.split(";")))}
    row |= {"output_shapes": "4,32", "output_dtypes": "BF16", "duration_us": 9, "attributes": attributes}
    pd.DataFrame([row | {"source": source}]).to_csv(tmp_path / "times.csv", index=False)
    return read_measurement_table(tmp_path / "times.csv", SOCS["Ascend910B2"])[0][1]


def test_a_time_can_include_other_kernels(tmp_path):
    (other,) = with_attributes(tmp_path, '{"with": "DynamicQuant"}').timed_with
    assert (other.type, other.inputs[0].shape, other.inputs[0].dtype) == ("DynamicQuant", (4, 64), BF16)


def test_only_the_source_that_timed_eager_calls_has_a_host_s_floor(tmp_path):
    attention = '{"batch": 4, "kv_length": 7}', "FusedInferAttentionScore", "4,2,16;28,2,16;28,2,16"
    eager, other = (with_attributes(tmp_path, *attention, name) for name in ("hudingyi688/aiconfigurator-npu@1", "own"))
    assert (eager.floor_ns, other.floor_ns, other.attributes.keys) == (80_000, 0, 7)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ("[1]", "a JSON object"),
        ('{"batch": -1}', "whole number"),
        ('{"is_causal": "yes"}', "must be a bool"),
        ('{"with": "Cast*999999999"}', "must be like"),
        ('{"with": "Cholesky"}', "cannot work out"),
    ],
)
def test_bad_attributes_are_named_with_their_row(tmp_path, attributes, message):
    with pytest.raises(ValueError, match=f"row 2: .*{message}"):
        with_attributes(tmp_path, attributes)
