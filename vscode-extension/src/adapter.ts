// Finds the `dap-cuda` command and cuda-gdb, or installs them.
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import * as os from "node:os";
import * as path from "node:path";
import { promisify } from "node:util";
import * as vscode from "vscode";
import type { Programs } from "./programs";
import { selectedPython } from "./python";

const COMMAND = "dap-cuda";
const IS_RECENT = "import sys; sys.exit(sys.version_info < (3, 10))";
// Written last, so that an install that was cut short is not taken for one that works.
const INSTALLED = "installed";
const OWN_COPY =
  "It gets a Python environment of its own. Its dependencies are downloaded with pip.";
const DEBUGGER =
  "NVIDIA's cuda-gdb is downloaded from conda-forge with its tools, into your home folder. They " +
  "come under NVIDIA's terms: GPL-3.0 and the CUDA Toolkit licence.";

export const execute = promisify(execFile);

function canRun(file: string): boolean {
  try {
    fs.accessSync(file, fs.constants.X_OK);
    return fs.statSync(file).isFile();
  } catch {
    return false;
  }
}

function onPath(name: string): string[] {
  const folders = (process.env.PATH ?? "").split(path.delimiter).filter(path.isAbsolute);
  return folders.map((each) => path.join(each, name));
}

export function inVenv(name: string, folder?: vscode.WorkspaceFolder): string[] {
  return folder ? [path.join(folder.uri.fsPath, ".venv/bin", name)].filter(canRun) : [];
}

function configured(folder?: vscode.WorkspaceFolder): string | undefined {
  const setting = vscode.workspace.getConfiguration(COMMAND, folder).get("adapterPath", "").trim();
  if (!setting) return undefined;
  const root = folder?.uri.fsPath ?? os.homedir();
  const name = setting
    .replace(/^~(?=\/)/, os.homedir)
    .replace(/^\$\{workspaceFolder\}/, () => root);
  const found = (name.includes("/") ? [path.resolve(root, name)] : onPath(name)).find(canRun);
  if (found) return found;
  throw new Error(`${name} cannot be run. Correct or clear the setting dap-cuda.adapterPath.`);
}

async function ask(question: string, detail: string): Promise<void> {
  if (!(await vscode.window.showInformationMessage(question, { modal: true, detail }, "Install"))) {
    throw new vscode.CancellationError();
  }
}

/** Why cuda-gdb must be installed, or "". An older adapter refuses the option, with status 2. */
async function whyNoDebugger(command: string): Promise<string> {
  const ran = execute(command, ["setup", "--check"], { cwd: "/", timeout: 60_000 });
  return ran.then(
    () => "",
    ({ code, stdout }) => (code === 1 ? stdout.trim() : ""),
  );
}

/** Its methods throw a cancellation if something is missing, and the user wants none installed. */
export class Adapter {
  private readonly home: string;
  private readonly checked = new Set<string>();
  private queue: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly context: vscode.ExtensionContext,
    private readonly programs: Programs,
  ) {
    this.home = path.join(context.globalStorageUri.fsPath, "adapter");
  }

  command(folder = vscode.workspace.workspaceFolders?.[0]): Promise<string> {
    return this.inTurn(async () => (await this.find(folder)) ?? this.install(folder, OWN_COPY));
  }

  /** Makes sure of cuda-gdb too, with one question for both. */
  prepare(folder = vscode.workspace.workspaceFolders?.[0]): Promise<void> {
    return this.inTurn(async () => {
      const found = await this.find(folder);
      const both = `${OWN_COPY}\n\nUnless it is here already, ${DEBUGGER}`;
      const command = found ?? (await this.install(folder, both));
      const problem = this.checked.has(command) ? "" : await whyNoDebugger(command);
      if (problem && found) await ask(`${problem} Install cuda-gdb?`, DEBUGGER);
      if (problem) await this.programs.mustRun("Installing cuda-gdb", command, ["setup"]);
      this.checked.add(command);
    });
  }

  /** Debug sessions that start together must not ask or install twice. */
  private inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = this.queue.then(work);
    this.queue = result.catch(() => undefined);
    return result;
  }

  private async find(folder?: vscode.WorkspaceFolder): Promise<string | undefined> {
    if (process.platform !== "linux") {
      throw new Error("dap-cuda needs Linux. Open the folder with Remote-SSH or WSL.");
    }
    const given = configured(folder);
    if (given) return given;
    const python = await selectedPython(folder);
    const candidates = [
      ...(python ? [path.join(path.dirname(python), COMMAND)] : []),
      ...inVenv(COMMAND, folder),
      // A window that was started from a terminal of ours has the own copy, current or not.
      ...onPath(COMMAND).filter((each) => path.dirname(each) !== this.own("on-path")),
      path.join(os.homedir(), ".local/bin", COMMAND),
    ];
    return candidates.find(canRun) ?? (this.isCurrent ? this.own("bin", COMMAND) : undefined);
  }

  private own(...parts: string[]): string {
    return path.join(this.home, ...parts);
  }

  private get wheel(): string {
    const wheels = this.context.asAbsolutePath("adapter");
    return path.join(wheels, fs.readdirSync(wheels)[0] ?? "");
  }

  private get digest(): string {
    return createHash("sha256").update(fs.readFileSync(this.wheel)).digest("hex");
  }

  private get isCurrent(): boolean {
    const stamp = this.own(INSTALLED);
    // The interpreter that it was made from may have been removed since.
    if (!(fs.existsSync(stamp) && canRun(this.own("bin/python")))) return false;
    return fs.readFileSync(stamp, "utf8") === this.digest;
  }

  private async install(folder: vscode.WorkspaceFolder | undefined, detail: string) {
    const question = fs.existsSync(this.own(INSTALLED))
      ? "The extension's copy of the dap-cuda debug adapter is out of date. Install it again?"
      : "The dap-cuda debug adapter was not found. Install it?";
    await ask(question, detail);
    const [title, python] = ["Installing dap-cuda", await selectedPython(folder)];
    const create = ["-m", "venv", "--clear", this.home];
    await this.programs.mustRun(title, await recentPython(python), create);
    await this.programs.mustRun(title, this.own("bin/python"), [
      "-m",
      "pip",
      "install",
      this.wheel,
    ]);
    fs.mkdirSync(this.own("on-path"));
    fs.symlinkSync(this.own("bin", COMMAND), this.own("on-path", COMMAND));
    fs.writeFileSync(this.own(INSTALLED), this.digest);
    this.addToTerminals();
    return this.own("bin", COMMAND);
  }

  /** The adapter's advice names its command. The environment's `python` stays off PATH. */
  addToTerminals(): void {
    if (!fs.existsSync(this.own("on-path"))) return;
    this.context.environmentVariableCollection.append("PATH", `:${this.own("on-path")}`, {
      applyAtProcessCreation: true,
      applyAtShellIntegration: true,
    });
  }
}

async function recentPython(selected?: string): Promise<string> {
  for (const python of [selected ?? "", ...onPath("python3")].filter(canRun)) {
    const ran = await execute(python, ["-I", "-c", IS_RECENT], { timeout: 20_000 }).catch(
      () => null,
    );
    if (ran) return python;
  }
  throw new Error(
    "dap-cuda needs Python 3.10 or later. Install one, or select it as the interpreter.",
  );
}
