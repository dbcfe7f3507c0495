// The folder that `dap-cuda watch` leaves, in which each group of ranks is a thread.
import * as vscode from "vscode";
import { ask, TYPE } from "./requests";

/** What a command is given by Call Stack's menu, after the thread's number. */
export interface StackRow {
  sessionId: string;
}

export class Jobs implements vscode.Disposable {
  private readonly sessions = new Map<string, vscode.DebugSession>();
  private readonly subscriptions = vscode.Disposable.from(
    vscode.debug.onDidReceiveDebugSessionCustomEvent(({ session, event }) => {
      if (session.type !== TYPE || event !== "cuda/job") return;
      this.sessions.set(session.id, session);
      this.offerMenu();
    }),
    vscode.debug.onDidTerminateDebugSession(({ id }) => {
      if (this.sessions.delete(id)) this.offerMenu();
    }),
  );

  dispose(): void {
    this.subscriptions.dispose();
  }

  async openRank(what: "attach" | "dump", threadId: number, row: StackRow): Promise<void> {
    const session = this.sessions.get(row.sessionId);
    if (!session) throw new Error("This thread is not a group of ranks. Choose one of the job's.");
    await ask(session, "cuda/openRank", { threadId, what });
  }

  private offerMenu(): void {
    void vscode.commands.executeCommand("setContext", "dap-cuda.hasJob", this.sessions.size > 0);
  }
}
