// Checks this machine, and installs cuda-gdb on it.
import type { DebugProtocol } from "@vscode/debugprotocol";
import * as vscode from "vscode";
import { type Adapter, inVenv } from "./adapter";
import type { Programs } from "./programs";
import { selectedPython } from "./python";
import { TYPE } from "./requests";

const INSTALL = "Install cuda-gdb";

export async function doctor(adapter: Adapter, programs: Programs): Promise<void> {
  const command = await adapter.command();
  programs.output.show(true);
  const folder = vscode.workspace.workspaceFolders?.[0];
  // It runs away from the folder, so it would not find that environment as F5 does.
  const python = (await selectedPython(folder)) ?? inVenv("python", folder)[0];
  const options = python ? ["--python", python] : [];
  await programs.run("Checking this machine", command, ["doctor", ...options]);
}

export async function setup(adapter: Adapter, programs: Programs): Promise<void> {
  const command = await adapter.command();
  programs.output.show(true);
  await programs.mustRun("Installing cuda-gdb", command, ["setup"]);
  void vscode.window.showInformationMessage("cuda-gdb is installed. Start debugging again.");
}

/** For a cuda-gdb that fails only once it is used. An error stays until it is answered. */
export function offerSetup(): vscode.Disposable {
  async function onDidSendMessage({ success, message }: Partial<DebugProtocol.Response>) {
    if (success !== false || !message?.includes("`dap-cuda setup`")) return;
    const text = "dap-cuda can install NVIDIA's cuda-gdb from conda-forge.";
    if (await vscode.window.showErrorMessage(text, INSTALL)) {
      await vscode.commands.executeCommand("dap-cuda.setup");
    }
  }
  return vscode.debug.registerDebugAdapterTrackerFactory(TYPE, {
    createDebugAdapterTracker: () => ({ onDidSendMessage }),
  });
}
