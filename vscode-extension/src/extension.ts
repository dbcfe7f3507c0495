import * as vscode from "vscode";
import { Adapter } from "./adapter";
import { debugFile, offerDebugging, openCoreDump, pickProcess } from "./launching";
import { doctor, offerSetup, setup } from "./machine";
import { Programs } from "./programs";
import { messageOf } from "./requests";
import { Selection } from "./selection";
import {
  breakInThread,
  chooseExpression,
  type MenuTarget,
  showCompiled,
  showValuesInSource,
} from "./source";
import { changeFocus, showFocus } from "./status";
import { openArray } from "./views/array";
import { GpuModel, revealGpuView } from "./views/gpu";
import { Keyboard } from "./views/keyboard";
import { LaneModel } from "./views/lanes";
import { View } from "./views/view";

function command<Target>(name: string, run: (target: Target) => unknown): vscode.Disposable {
  return vscode.commands.registerCommand(`dap-cuda.${name}`, async (target) => {
    try {
      return await run(target);
    } catch (error) {
      if (error instanceof vscode.CancellationError) return;
      void vscode.window.showErrorMessage(messageOf(error));
    }
  });
}

export function activate(context: vscode.ExtensionContext): void {
  const { extensionUri } = context;
  const programs = new Programs();
  const adapter = new Adapter(context, programs);
  const selection = new Selection();
  const keyboard = new Keyboard();
  const watched = new LaneModel(context.workspaceState);
  const lanes = new View(extensionUri, selection, keyboard, watched);

  async function watchLanes(target: MenuTarget): Promise<void> {
    const expression = await chooseExpression(target, "Watch across lanes");
    if (!expression) return;
    await vscode.commands.executeCommand("dap-cuda.lanes.focus");
    await lanes.set({ expressions: [...new Set([...watched.settings.expressions, expression])] });
  }

  async function viewArray(target: MenuTarget): Promise<void> {
    const expression = await chooseExpression(target, "View as array");
    if (expression) openArray(extensionUri, selection, keyboard, expression);
  }

  // The views stay between debug sessions, so that the layout does not jump with each F5.
  void vscode.commands.executeCommand("setContext", "dap-cuda.isUsed", true);
  context.subscriptions.push(
    programs,
    selection,
    keyboard,
    offerDebugging(adapter),
    offerSetup(),
    showFocus(selection),
    revealGpuView(selection),
    showValuesInSource(selection),
    vscode.window.registerWebviewViewProvider(
      "dap-cuda.gpu",
      new View(extensionUri, selection, keyboard, new GpuModel()),
    ),
    vscode.window.registerWebviewViewProvider("dap-cuda.lanes", lanes),
    command("debugFile", debugFile),
    command("openCoreDump", openCoreDump),
    command("pickProcess", (config?: vscode.DebugConfiguration) => pickProcess(adapter, config)),
    command("doctor", () => doctor(adapter, programs)),
    command("setup", () => setup(adapter, programs)),
    command("changeFocus", () => changeFocus(selection)),
    command("watchLanes", watchLanes),
    command("viewArray", viewArray),
    command("showCompiled", () => showCompiled(selection)),
    command("breakInThread", (target: MenuTarget) => breakInThread(selection, target)),
  );
}
