import * as vscode from "vscode";
import { BLOCKS_A_PAGE, type GpuData, type GpuSettings } from "../../shared/messages";
import { ask } from "../requests";
import type { Selection, Stop } from "../selection";
import type { Model } from "./view";

export class GpuModel implements Model<GpuSettings, GpuData> {
  readonly page = "gpu";
  settings = { start: 0 };

  async load({ session, threadId, gpu }: Stop): Promise<GpuData | string> {
    const { map } = await ask(session, "cuda/blockMap", { threadId });
    if (!map) return "No kernel is on the GPU at this stop.";
    const { kernels } = await ask(session, "cuda/kernels", {});
    const page = (start: number) =>
      ask(session, "cuda/blocks", { kernel: map.kernel.kernel, start, count: BLOCKS_A_PAGE });
    let { start } = this.settings;
    let found = await page(start);
    if (start && !found.blocks.length) {
      start = 0;
      found = await page(start);
    }
    const blocks = found.blocks.map((each) => each.block);
    return { kernels, blocks, start, total: found.total, map, focus: gpu?.focus ?? null };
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
