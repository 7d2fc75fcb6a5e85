"""Launches of a graph that can be replaced after its capture."""

from ascend_sim.frontends.torch.error_codes import require_type
from ascend_sim.frontends.torch.kernels import device_call
from ascend_sim.frontends.torch.npu import streams
from ascend_sim.frontends.torch.stream_pool import stream_behind
from ascend_sim.runtime.graphs import TaskGroup, begin_update, captured_by, end_update


@device_call
def graph_task_group_begin(stream: streams.Stream) -> None:
    behind = stream_behind(stream)
    captured_by(behind, "aclmdlRICaptureTaskGrpBegin").begin_group(behind)


@device_call
def graph_task_group_end(stream: streams.Stream) -> TaskGroup:
    behind = stream_behind(stream)
    return captured_by(behind, "aclmdlRICaptureTaskGrpEnd").end_group(behind)


@device_call
def graph_task_update_begin(stream: streams.Stream, handle: TaskGroup) -> None:
    require_type("handle", handle, TaskGroup)
    begin_update(stream_behind(stream), handle)


@device_call
def graph_task_update_end(stream: streams.Stream) -> None:
    end_update(stream_behind(stream))
