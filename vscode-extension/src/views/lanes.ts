import type * as vscode from "vscode";
import type { LaneData, LaneSettings } from "../../shared/messages";
import { ask, messageOf } from "../requests";
import type { Stop } from "../selection";
import type { Model } from "./view";

const KEY = "laneWatch.v1";

export class LaneModel implements Model<LaneSettings, LaneData> {
  readonly page = "lanes";
  settings: LaneSettings;

  constructor(private readonly saved: vscode.Memento) {
    this.settings = saved.get(KEY, { expressions: [], scope: "warp" });
  }

  onSet(): void {
    void this.saved.update(KEY, this.settings);
  }

  async load({ session, frameId, gpu }: Stop): Promise<LaneData | string> {
    if (!gpu) return "Select a GPU thread to see values across its lanes.";
    const { expressions, scope } = this.settings;
    const rows = expressions.map(async (expression) => {
      const body = await ask(session, "cuda/evaluateAcross", { expression, scope, frameId }).catch(
        (error) => ({ summary: messageOf(error), values: [] }),
      );
      return { expression, ...body };
    });
    return { focus: gpu.focus, blockDim: gpu.kernel.blockDim, rows: await Promise.all(rows) };
  }
}
