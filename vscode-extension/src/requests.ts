import type * as vscode from "vscode";
import type { Requests } from "../shared/protocol";

export const TYPE = "dap-cuda";

export async function ask<Name extends keyof Requests>(
  session: vscode.DebugSession,
  name: Name,
  args: Requests[Name]["arguments"],
): Promise<Requests[Name]["body"]> {
  return session.customRequest(name, args);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
