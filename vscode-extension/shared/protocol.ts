// The requests that the extension makes. scripts/types.mjs writes the types of the cuda/* ones.
import type { DebugProtocol as Dap } from "@vscode/debugprotocol";
import type * as Cuda from "./schemas";

export type * from "./schemas";
export type Dim3 = Cuda.Focus["block"];
export type LaneState = Cuda.MapLane["state"];
export type Scope = NonNullable<Cuda.AcrossArguments["scope"]>;
/** What `cuda/locate` says of a thread that is not the host's. */
export type LocatedThread = Required<Cuda.LocateBody> & { focus: Cuda.Focus };

type Pair<Arguments, Body> = { arguments: Arguments; body: Body };

export interface Requests {
  "cuda/locate": Pair<Cuda.ThreadChoice, LocatedThread | { focus: null }>;
  "cuda/focus": Pair<Cuda.Coordinates, Cuda.FocusBody>;
  "cuda/kernels": Pair<Cuda.ListArguments, Cuda.KernelsBody>;
  "cuda/blocks": Pair<Cuda.ListArguments, Cuda.BlocksBody>;
  "cuda/threads": Pair<Cuda.ListArguments, Cuda.ThreadsBody>;
  "cuda/blockMap": Pair<Cuda.ThreadChoice, Cuda.BlockMapBody>;
  "cuda/evaluateAcross": Pair<Cuda.AcrossArguments, Cuda.AcrossBody>;
  "cuda/arrayView": Pair<Cuda.ArrayViewArguments, Cuda.ArrayViewBody>;
  "cuda/recording": Pair<Cuda.RecordingArguments, Cuda.RecordingBody>;
  "cuda/inlineValues": Pair<Cuda.FrameChoice, Cuda.InlineValuesBody>;
  "cuda/compiledLines": Pair<Cuda.CompiledLinesArguments, Cuda.CompiledLinesBody>;
  "cuda/openRank": Pair<Cuda.OpenRankArguments, Cuda.RankBody>;
  stackTrace: Pair<Dap.StackTraceArguments, Dap.StackTraceResponse["body"]>;
  evaluate: Pair<Dap.EvaluateArguments, Dap.EvaluateResponse["body"]>;
}
