import * as vscode from "vscode";
import type { GpuData, GpuSettings } from "../../shared/messages";
import { ask } from "../requests";
import type { Selection, Stop } from "../selection";
import type { Model } from "./view";

// The largest page of a list, and more than a GPU holds at once.
const MOST_BLOCKS = 10_000;

export class GpuModel implements Model<GpuSettings, GpuData> {
  readonly page = "gpu";
  settings = {};

  async load({ session, threadId, gpu }: Stop): Promise<GpuData | string> {
    const { map } = await ask(session, "cuda/blockMap", { threadId });
    if (!map) return "No kernel is on the GPU at this stop.";
    const { kernels } = await ask(session, "cuda/kernels", {});
    const wanted = { kernel: map.kernel.kernel, count: MOST_BLOCKS };
    const { blocks, total } = await ask(session, "cuda/blocks", wanted);
    const focus = gpu?.focus ?? null;
    return { kernels, blocks: blocks.map((each) => each.block), total, map, focus };
  }
}

/** Once, at the first stop on the GPU, so that it stays closed for whoever closes it. */
export function revealGpuView(selection: Selection): vscode.Disposable {
  const listener = selection.onDidChange(() => {
    if (!selection.stop?.gpu) return;
    listener.dispose();
    void vscode.commands.executeCommand("dap-cuda.gpu.focus", { preserveFocus: true });
  });
  return listener;
}
