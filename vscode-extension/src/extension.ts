import * as vscode from "vscode";
import { Adapter } from "./adapter";
import { Jobs, type StackRow } from "./jobs";
import {
  debugFile,
  debugTest,
  offerDebugging,
  openCoreDump,
  openJob,
  openSample,
  pickProcess,
} from "./launching";
import { doctor, offerSetup, setup } from "./machine";
import { locateSource, offerToLocate } from "./missing";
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
import { ArrayTabs } from "./views/array";
import { GpuModel, revealGpuView } from "./views/gpu";
import { Keyboard } from "./views/keyboard";
import { LaneModel } from "./views/lanes";
import { placeViews } from "./views/layout";
import { RecordingTab } from "./views/recording";
import { View } from "./views/view";

function command<Given extends unknown[]>(name: string, run: (...given: Given) => unknown) {
  return vscode.commands.registerCommand(`dap-cuda.${name}`, async (...given) => {
    try {
      return await run(...(given as Given));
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
  const jobs = new Jobs();
  const keyboard = new Keyboard();
  const watched = new LaneModel(context.workspaceState);
  const lanes = new View(extensionUri, selection, keyboard, watched);
  const recording = new RecordingTab(extensionUri, selection, keyboard);
  const arrays = new ArrayTabs(extensionUri, selection, keyboard);

  async function watchLanes(target: MenuTarget | string): Promise<void> {
    const expression =
      typeof target === "string" ? target : await chooseExpression(target, "Watch across lanes");
    if (!expression) return;
    await vscode.commands.executeCommand("dap-cuda.lanes.focus");
    await lanes.set({ expressions: [...new Set([...watched.settings.expressions, expression])] });
  }

  async function viewArray(target: MenuTarget): Promise<void> {
    const expression = await chooseExpression(target, "View as array");
    if (expression) arrays.open(expression);
  }

  adapter.addToTerminals();
  context.subscriptions.push(
    programs,
    selection,
    keyboard,
    jobs,
    offerDebugging(adapter),
    offerSetup(),
    offerToLocate(),
    vscode.window.registerWebviewPanelSerializer(ArrayTabs.type, arrays),
    showFocus(selection),
    revealGpuView(selection),
    showValuesInSource(selection),
    placeViews(context.workspaceState, {
      "dap-cuda.gpu": new View(extensionUri, selection, keyboard, new GpuModel()),
      "dap-cuda.lanes": lanes,
    }),
    command("debugFile", debugFile),
    command("debugTest", debugTest),
    command("openCoreDump", openCoreDump),
    command("openJob", openJob),
    command("attachToRank", (id: number, row: StackRow) => jobs.openRank("attach", id, row)),
    command("openRankDump", (id: number, row: StackRow) => jobs.openRank("dump", id, row)),
    command("openSample", () => openSample(extensionUri)),
    command("locateSource", () => locateSource(selection)),
    command("pickProcess", (config?: vscode.DebugConfiguration) => pickProcess(adapter, config)),
    command("doctor", () => doctor(adapter, programs)),
    command("setup", () => setup(adapter, programs)),
    command("changeFocus", () => changeFocus(selection)),
    command("watchLanes", watchLanes),
    command("viewArray", viewArray),
    command("showRecording", () => recording.open()),
    command("showCompiled", () => showCompiled(selection)),
    command("breakInThread", (target: MenuTarget) => breakInThread(selection, target)),
  );
}
