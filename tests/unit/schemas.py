"""JSON Schemas of the configurations and custom messages, by file name."""

from typing import Any

import msgspec

from dap_cuda.protocol import cuda, ranks, views
from dap_cuda.protocol.config import AttachConfig, LaunchConfig
from dap_cuda.protocol.report import Report


def schemas() -> dict[str, dict[str, Any]]:
    kinds: dict[str, type] = {
        "launch": LaunchConfig,
        "attach": AttachConfig,
        "cuda-focus.arguments": cuda.Coordinates,
        "cuda-focus.body": cuda.FocusBody,
        "cuda-focusChanged.body": cuda.FocusBody,
        "cuda-lists.arguments": cuda.ListArguments,
        "cuda-evaluateAcross.arguments": cuda.AcrossArguments,
        "cuda-evaluateAcross.body": cuda.AcrossBody,
        "cuda-readArray.arguments": cuda.ReadArrayArguments,
        "cuda-readArray.body": cuda.ArrayBody,
        "cuda-dump.arguments": cuda.DumpArguments,
        "cuda-dump.body": cuda.DumpBody,
        "cuda-locate.arguments": views.ThreadChoice,
        "cuda-locate.body": views.LocateBody,
        "cuda-blockMap.arguments": views.ThreadChoice,
        "cuda-blockMap.body": views.BlockMapBody,
        "cuda-arrayView.arguments": views.ArrayViewArguments,
        "cuda-arrayView.body": views.ArrayViewBody,
        "cuda-recording.arguments": views.RecordingArguments,
        "cuda-recording.body": views.RecordingBody,
        "cuda-inlineValues.arguments": views.FrameChoice,
        "cuda-inlineValues.body": views.InlineValuesBody,
        "cuda-compiledLines.arguments": views.CompiledLinesArguments,
        "cuda-compiledLines.body": views.CompiledLinesBody,
        "cuda-job.body": ranks.JobBody,
        "cuda-openRank.arguments": ranks.OpenRankArguments,
        "cuda-openRank.body": ranks.RankBody,
        "report": Report,
        "rank": ranks.Record,
        "changeCudaFocus.arguments": cuda.ChangeCudaFocusArguments,
    }
    for word, row in cuda.LIST_ROWS.items():
        fields = [(word, list[row]), ("total", int)]  # type: ignore[valid-type]
        kinds[f"cuda-{word}.body"] = msgspec.defstruct(f"{word[0].upper()}{word[1:]}Body", fields)
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {f"{name}.json": dialect | msgspec.json.schema(kind) for name, kind in kinds.items()}
