// What the extension and its webviews tell each other.
import type {
  ArrayViewBody,
  BlockMap,
  Coordinates,
  Dim3,
  Focus,
  Kernel,
  LaneValue,
  Scope,
} from "./protocol";

export const KEPT_VERSION = 1;

/** What VS Code keeps of a page while it is hidden, and across a reload of the window. */
export interface Kept<Settings> {
  version: typeof KEPT_VERSION;
  settings?: Settings;
  choice?: string;
}

/** `settings` are the user's, and outlast a stop. There is either `data`, or a `notice` of why not. */
export interface State<Settings, Data> {
  settings: Settings;
  data?: Data;
  notice?: string;
}

/** The page is to take the keyboard, and to act on a key that was pressed in the editor. */
export interface KeyboardReturn {
  keyboard: { key?: string };
}

export type Action<Settings> =
  | { kind: "ready" }
  | { kind: "keyboard"; isHere: boolean }
  | { kind: "set"; settings: Partial<Settings> }
  | { kind: "choose"; position: number }
  | { kind: "focus"; where: Coordinates; keepsFrame: boolean };

export type GpuSettings = Record<string, never>;

export interface GpuData {
  kernels: Kernel[];
  /** The resident ones. */
  blocks: Dim3[];
  total: number;
  map: BlockMap;
  focus: Focus | null;
}

export interface LaneSettings {
  expressions: string[];
  scope: Scope;
}

export interface LaneData {
  focus: Focus;
  blockDim: Dim3;
  rows: { expression: string; summary: string; values: LaneValue[] }[];
}

export interface ArraySettings {
  expression: string;
  shape: string;
  slice: string;
  reference: string;
}

export interface ArrayData extends ArrayViewBody {
  /** The thread whose view of memory this is. */
  thread?: string;
}

/** The array's own index of one of a window's values. */
export function indexAt({ start, window }: ArrayViewBody, position: number): number[] {
  let rest = position;
  const index = [...start];
  for (let axis = index.length - 1; axis >= 0; axis--) {
    const extent = window[axis] ?? 1;
    index[axis] = (index[axis] ?? 0) + (rest % extent);
    rest = Math.floor(rest / extent);
  }
  return index;
}
