// Runs a program with no shell, showing its progress and output.
import { spawn } from "node:child_process";
import * as vscode from "vscode";

export class Programs implements vscode.Disposable {
  readonly output = vscode.window.createOutputChannel("dap-cuda");
  private readonly closing = new AbortController();

  dispose(): void {
    this.closing.abort();
    this.output.dispose();
  }

  /** Gives the exit status. */
  async run(title: string, command: string, args: string[]): Promise<number | null> {
    this.output.appendLine(`\n> ${[command, ...args].join(" ")}`);
    const options = { title, location: vscode.ProgressLocation.Notification, cancellable: true };
    return vscode.window.withProgress(options, (_, token) => {
      const child = spawn(command, args, {
        // Away from the workspace, whose files would shadow Python's modules.
        cwd: "/",
        stdio: ["ignore", "pipe", "pipe"],
        signal: this.closing.signal,
        killSignal: "SIGINT",
      });
      token.onCancellationRequested(() => child.kill("SIGINT"));
      for (const stream of [child.stdout, child.stderr]) {
        stream.setEncoding("utf8").on("data", (text) => this.output.append(text));
      }
      return new Promise((resolve, reject) => {
        child.on("error", (error) => reject(new Error(`Cannot run ${command}: ${error.message}`)));
        child.on("close", (status) =>
          token.isCancellationRequested ? reject(new vscode.CancellationError()) : resolve(status),
        );
      });
    });
  }

  async mustRun(title: string, command: string, args: string[]): Promise<void> {
    if ((await this.run(title, command, args)) === 0) return;
    this.output.show(true);
    throw new Error(`${title} failed. The dap-cuda output says why.`);
  }
}
