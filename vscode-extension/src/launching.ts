// Starting debug sessions: F5 with or without a launch.json, core dumps, and the process picker.
import * as path from "node:path";
import * as vscode from "vscode";
import { type Adapter, execute } from "./adapter";
import { selectedPython } from "./python";
import { TYPE } from "./requests";
import { withoutIcons } from "./status";

type Folder = vscode.WorkspaceFolder | undefined;

const variable = (name: string) => `\${${name}}`;

function forFile(program: string, folder: Folder): vscode.DebugConfiguration {
  const cwd = folder ? { cwd: variable("workspaceFolder") } : {};
  return { type: TYPE, request: "launch", name: "CUDA: this file", program, ...cwd };
}

function folderOf(file: vscode.Uri): Folder {
  return vscode.workspace.getWorkspaceFolder(file) ?? vscode.workspace.workspaceFolders?.[0];
}

function configurations(adapter: Adapter): vscode.DebugConfigurationProvider {
  return {
    resolveDebugConfiguration(folder, config) {
      if (config.type && config.request) return config;
      // With null, VS Code opens a launch.json, in which to name the program of a .cu file.
      if (vscode.window.activeTextEditor?.document.languageId !== "python") return null;
      return { ...config, ...forFile(variable("file"), folder) };
    },

    async resolveDebugConfigurationWithSubstitutedVariables(folder, config) {
      try {
        await adapter.command(folder);
      } catch (error) {
        if (error instanceof vscode.CancellationError) return undefined;
        throw error;
      }
      const isPython = config.module || config.code || String(config.program).endsWith(".py");
      const isLocalLaunch = config.request === "launch" && !config.ssh && !config.target;
      if (isPython && isLocalLaunch) config.python ||= await selectedPython(folder);
      return config;
    },
  };
}

export function offerDebugging(adapter: Adapter): vscode.Disposable {
  const attach = {
    type: TYPE,
    request: "attach",
    name: "CUDA: attach",
    processId: variable("command:pickProcess"),
  };
  return vscode.Disposable.from(
    vscode.debug.registerDebugConfigurationProvider(TYPE, configurations(adapter)),
    vscode.debug.registerDebugConfigurationProvider(
      TYPE,
      { provideDebugConfigurations: (folder) => [forFile(variable("file"), folder), attach] },
      vscode.DebugConfigurationProviderTriggerKind.Dynamic,
    ),
    vscode.debug.registerDebugAdapterDescriptorFactory(TYPE, {
      async createDebugAdapterDescriptor({ workspaceFolder }) {
        const command = await adapter.command(workspaceFolder);
        return new vscode.DebugAdapterExecutable(command, [], { cwd: workspaceFolder?.uri.fsPath });
      },
    }),
  );
}

export async function debugFile(
  file = vscode.window.activeTextEditor?.document.uri,
): Promise<void> {
  if (!file) throw new Error("Open a Python file first.");
  await vscode.debug.startDebugging(folderOf(file), forFile(file.fsPath, folderOf(file)));
}

export async function openCoreDump(given?: vscode.Uri): Promise<void> {
  const defaultUri = vscode.workspace.workspaceFolders?.[0]?.uri;
  const file =
    given ?? (await vscode.window.showOpenDialog({ title: "Open GPU core dump", defaultUri }))?.[0];
  if (!file) return;
  const folder = folderOf(file);
  const name = path.basename(file.fsPath);
  const config = {
    type: TYPE,
    request: "attach",
    name,
    coreFile: file.fsPath,
    cwd: folder?.uri.fsPath,
  };
  await vscode.debug.startDebugging(folder, config);
}

interface Process {
  pid: number;
  name: string;
  command: string;
  usesCuda: boolean;
}

export async function pickProcess(adapter: Adapter, config?: vscode.DebugConfiguration) {
  if (config?.ssh || config?.target) {
    throw new Error('The picker lists processes of this machine. Give "processId" as a number.');
  }
  const limits = { timeout: 60_000, maxBuffer: 1 << 28 };
  const { stdout } = await execute(await adapter.command(), ["processes", "--json"], limits);
  const items = (JSON.parse(stdout).processes as Process[]).map((each) => ({
    label: withoutIcons(each.name),
    description: `${each.pid}${each.usesCuda ? ", uses CUDA" : ""}`,
    detail: withoutIcons(each.command),
    pid: each.pid,
  }));
  const options = { title: "Attach to a process", matchOnDescription: true, matchOnDetail: true };
  return (await vscode.window.showQuickPick(items, options))?.pid.toString();
}
