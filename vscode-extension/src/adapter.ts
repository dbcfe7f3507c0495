// Finds the `dap-cuda` command, or installs the copy that comes with the extension.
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

export class Adapter {
  private installing?: Promise<string>;

  constructor(
    private readonly context: vscode.ExtensionContext,
    private readonly programs: Programs,
  ) {}

  /** Throws a cancellation if there is none, and the user wants none installed. */
  async command(folder = vscode.workspace.workspaceFolders?.[0]): Promise<string> {
    if (process.platform !== "linux") {
      throw new Error("dap-cuda needs Linux. Open the folder with Remote-SSH or WSL.");
    }
    const given = configured(folder);
    if (given) return given;
    const python = await selectedPython(folder);
    const candidates = [
      ...(python ? [path.join(path.dirname(python), COMMAND)] : []),
      ...(folder ? [path.join(folder.uri.fsPath, ".venv/bin", COMMAND)] : []),
      ...onPath(COMMAND),
      path.join(os.homedir(), ".local/bin", COMMAND),
    ];
    const found = candidates.find(canRun);
    if (found) return found;
    this.installing ??= this.ownCopy(python).finally(() => {
      this.installing = undefined;
    });
    return this.installing;
  }

  private async ownCopy(python?: string): Promise<string> {
    const wheels = this.context.asAbsolutePath("adapter");
    const wheel = path.join(wheels, fs.readdirSync(wheels)[0] ?? "");
    const digest = createHash("sha256").update(fs.readFileSync(wheel)).digest("hex");
    const home = path.join(this.context.globalStorageUri.fsPath, "adapter");
    const [command, stamp] = [path.join(home, "bin", COMMAND), path.join(home, INSTALLED)];
    const installed = fs.existsSync(stamp) && fs.readFileSync(stamp, "utf8");
    // The interpreter that it was made from may have been removed since.
    if (installed === digest && canRun(path.join(home, "bin/python"))) return command;
    const question = installed
      ? "The extension's copy of the dap-cuda debug adapter is out of date. Install it again?"
      : "The dap-cuda debug adapter was not found. Install it?";
    const detail =
      "It gets a Python environment of its own. Its dependencies are downloaded with pip.";
    if (
      !(await vscode.window.showInformationMessage(question, { modal: true, detail }, "Install"))
    ) {
      throw new vscode.CancellationError();
    }
    const title = "Installing dap-cuda";
    await this.programs.mustRun(title, await recentPython(python), ["-m", "venv", "--clear", home]);
    await this.programs.mustRun(title, path.join(home, "bin/python"), [
      "-m",
      "pip",
      "install",
      wheel,
    ]);
    fs.writeFileSync(stamp, digest);
    return command;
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
