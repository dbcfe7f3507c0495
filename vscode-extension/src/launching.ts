// Starting debug sessions: F5 with or without a launch.json, core dumps, and the process picker.
import * as path from "node:path";
import * as vscode from "vscode";
import { type Adapter, execute } from "./adapter";
import { testAt } from "./pytest";
import { selectedPython } from "./python";
import { messageOf, TYPE } from "./requests";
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

/** The active text editor can be Output, and a view's tab can be the active one. */
export function fileInFront(): vscode.TextEditor | undefined {
  const editors = [vscode.window.activeTextEditor, ...vscode.window.visibleTextEditors];
  return editors.find((each) => each?.document.uri.scheme === "file");
}

function configurations(adapter: Adapter): vscode.DebugConfigurationProvider {
  return {
    resolveDebugConfiguration(folder, config) {
      if (config.type && config.request) return config;
      // With null, VS Code opens a launch.json, in which to name the program of a .cu file.
      const document = fileInFront()?.document;
      if (document?.languageId !== "python") return null;
      return { ...config, ...forFile(document.uri.fsPath, folder) };
    },

    async resolveDebugConfigurationWithSubstitutedVariables(folder, config) {
      try {
        const namesDebugger = config.debuggerPath || config.miDebuggerPath;
        await (namesDebugger ? adapter.command(folder) : adapter.prepare(folder));
      } catch (error) {
        // If this threw, VS Code would write a launch.json.
        if (!(error instanceof vscode.CancellationError)) {
          void vscode.window.showErrorMessage(messageOf(error), { modal: true });
        }
        return undefined;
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
    showNewSessions(),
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

export async function debugFile(file = fileInFront()?.document.uri): Promise<void> {
  if (!file) throw new Error("Open a Python file first.");
  await vscode.debug.startDebugging(folderOf(file), forFile(file.fsPath, folderOf(file)));
}

export async function debugTest(): Promise<void> {
  const editor = fileInFront();
  const names = editor && testAt(editor.document.getText(), editor.selection.active.line);
  if (!editor || !names?.length) throw new Error("Put the cursor in a pytest test or class first.");
  const file = editor.document.uri;
  const folder = folderOf(file);
  await vscode.debug.startDebugging(folder, {
    type: TYPE,
    request: "launch",
    name: names.join("::"),
    module: "pytest",
    args: [[file.fsPath, ...names].join("::"), "--capture=no"],
    cwd: folder?.uri.fsPath ?? path.dirname(file.fsPath),
    // With `-n auto` among the project's options, the test would run in a worker.
    env: { PYTEST_XDIST_AUTO_NUM_WORKERS: "0" },
  });
}

export async function openCoreDump(given?: vscode.Uri): Promise<void> {
  const defaultUri = vscode.workspace.workspaceFolders?.[0]?.uri;
  const file =
    given ?? (await vscode.window.showOpenDialog({ title: "Open GPU core dump", defaultUri }))?.[0];
  if (!file) return;
  await startDump(file, folderOf(file)?.uri);
}

/** A command of its own, as on Linux a dialog chooses either a file or a folder. */
export async function openJob(): Promise<void> {
  const defaultUri = vscode.workspace.workspaceFolders?.[0]?.uri;
  const kind = { canSelectFiles: false, canSelectFolders: true };
  const title = "Open the folder of a watched job or a dump";
  const [folder] = (await vscode.window.showOpenDialog({ title, defaultUri, ...kind })) ?? [];
  // With no `cwd`, the sources are the copies in it.
  if (folder) await startDump(folder);
}

export async function openSample(extension: vscode.Uri): Promise<void> {
  // The walkthrough is a preview, whose place the source would take.
  await vscode.commands.executeCommand("workbench.action.keepEditor");
  const folder = vscode.Uri.joinPath(extension, "sample");
  await startDump(vscode.Uri.joinPath(folder, "gather.nvcudmp.xz"), folder);
}

async function startDump(file: vscode.Uri, sources?: vscode.Uri): Promise<void> {
  const name = path.basename(file.fsPath);
  const config = {
    type: TYPE,
    request: "attach",
    name,
    coreFile: file.fsPath,
    cwd: sources?.fsPath,
  };
  await vscode.debug.startDebugging(folderOf(file), config);
}

/** VS Code stays with a debug session that is stopped, and a dump's always is. */
async function bringToFront(session: vscode.DebugSession): Promise<void> {
  const seen = new Set<string | undefined>([session.id, undefined]);
  while (!seen.has(vscode.debug.activeDebugSession?.id)) {
    seen.add(vscode.debug.activeDebugSession?.id);
    // There is no API for it. This command goes to the next debug session.
    await vscode.commands.executeCommand("workbench.action.debug.nextConsole");
  }
}

/** Between two live runs, VS Code's own rule holds. This comes early, so that a stop selects. */
function showNewSessions(): vscode.Disposable {
  return vscode.debug.registerDebugAdapterTrackerFactory(TYPE, {
    createDebugAdapterTracker: (session) => ({
      onDidSendMessage({ event }) {
        const isWorker = session.parentSession && !session.parentSession.configuration.coreFile;
        if (event !== "initialized" || isWorker) return;
        const both = [session, vscode.debug.activeDebugSession];
        if (both.some((each) => each?.configuration.coreFile)) void bringToFront(session);
      },
    }),
  });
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
