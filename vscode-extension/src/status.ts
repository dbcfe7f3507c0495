// The status bar's item, which shows the focus and changes it.
import * as vscode from "vscode";
import { ask } from "./requests";
import type { Selection } from "./selection";

/** `$(name)` would be drawn as an icon. */
export function withoutIcons(text: string): string {
  return text.replaceAll("$(", "\\$(");
}

export function showFocus(selection: Selection): vscode.Disposable {
  const item = vscode.window.createStatusBarItem("focus", vscode.StatusBarAlignment.Left);
  item.name = "GPU Focus";
  item.command = "dap-cuda.changeFocus";
  const listener = selection.onDidChange(() => {
    if (!selection.stop) return item.hide();
    const { gpu } = selection.stop;
    const text = gpu ? `${gpu.kernel.name}: ${gpu.label}` : "Host thread";
    const at = gpu?.focus;
    const physical = at
      ? `Device ${at.device}, SM ${at.sm}, warp ${at.warp}, lane ${at.lane}. `
      : "";
    item.text = `$(circuit-board) ${withoutIcons(text)}`;
    item.tooltip = `${physical}Click to change the GPU focus.`;
    item.accessibilityInformation = { label: `GPU focus: ${text}` };
    item.show();
  });
  return vscode.Disposable.from(item, listener);
}

export async function changeFocus(selection: Selection): Promise<void> {
  const coordinates = await vscode.window.showInputBox({
    title: "GPU focus",
    value: selection.require().gpu?.label ?? "block 0 thread 0",
    prompt: "Such as block 3 thread 7, block 1,2 thread 5,3 or sm 1 warp 2 lane 3.",
  });
  if (!coordinates?.trim()) return;
  const { session, frameId } = selection.require();
  await ask(session, "evaluate", { expression: `cuda ${coordinates}`, context: "repl", frameId });
}
