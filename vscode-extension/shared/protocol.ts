// The parts of the adapter's cuda/* requests that the extension uses. See docs/protocol.md.

export type Dim3 = [number, number, number];

export interface Focus {
  kernel: number;
  block: Dim3;
  thread: Dim3;
  device: number;
  sm: number;
  warp: number;
  lane: number;
}

export interface Kernel {
  kernel: number;
  name: string;
  gridDim: Dim3;
  blockDim: Dim3;
}

export interface Source {
  name?: string;
  path?: string;
  sourceReference?: number;
}

export interface GpuThread {
  focus: Focus;
  kernel: Kernel;
  label: string;
  condition: string;
}

export type LaneState = "active" | "diverged" | "breakpoint" | "faulted" | "warpFaulted" | "exited";

export interface BlockMap {
  kernel: Kernel;
  block: Dim3;
  label: string;
  warps: { thread: Dim3; label: string; state: LaneState; place?: number }[][];
  places: {
    function: string;
    count: number;
    threads: string;
    first: Dim3;
    source?: Source;
    line?: number;
  }[];
}

export type Scope = "warp" | "block";

export interface LaneValue {
  thread: Dim3;
  lane: number;
  state: "active" | "diverged" | "exited";
  value?: string;
  error?: string;
  mark?: "nan" | "inf" | "outlier";
}

export interface ArrayWindow {
  dtype: string;
  shape: number[];
  start: number[];
  window: number[];
  slice: string;
  texts: string[];
  numbers: (number | null)[];
  summary: string;
  isLengthGuessed?: boolean;
}

export interface Coordinates {
  kernel?: number;
  block?: Dim3;
  thread?: Dim3;
}

type Pair<Arguments, Body> = { arguments: Arguments; body: Body };
type Page = { start?: number; count?: number };

export interface Requests {
  "cuda/locate": Pair<{ threadId: number }, GpuThread | { focus: null }>;
  "cuda/focus": Pair<Coordinates, { threadId: number }>;
  "cuda/kernels": Pair<Page, { kernels: Kernel[] }>;
  "cuda/blocks": Pair<Coordinates & Page, { blocks: { block: Dim3 }[]; total: number }>;
  "cuda/threads": Pair<Coordinates & Page, { threads: { thread: Dim3 }[] }>;
  "cuda/blockMap": Pair<{ threadId: number }, { map: BlockMap | null }>;
  "cuda/evaluateAcross": Pair<
    { expression: string; scope: Scope; frameId?: number },
    { values: LaneValue[]; summary: string }
  >;
  "cuda/arrayView": Pair<
    { expression: string; frameId?: number; shape?: number[]; slice: string },
    ArrayWindow
  >;
  "cuda/inlineValues": Pair<
    { frameId: number },
    { source?: Source; values: { line: number; name: string; value: string }[] }
  >;
  "cuda/compiledLines": Pair<
    { path: string; line: number; frameId?: number },
    { lines: { source: Source; line: number; label: string }[] }
  >;
  stackTrace: Pair<
    { threadId: number; levels: number },
    { stackFrames: { id: number; name: string }[] }
  >;
  evaluate: Pair<{ expression: string; context: "repl"; frameId?: number }, unknown>;
}
