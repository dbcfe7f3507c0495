// Keeps a caller's frame selected across a focus move, after which VS Code selects the top one.
import * as vscode from "vscode";
import { ask } from "./requests";
import type { Stop } from "./selection";

const DEEPEST = 20;

async function framesOf({ session, threadId }: Stop) {
  return (await ask(session, "stackTrace", { threadId, levels: DEEPEST })).stackFrames;
}

/** The selected frame's function, unless that frame is the top one. */
export async function selectedCaller(stop: Stop): Promise<string | undefined> {
  return (await framesOf(stop)).slice(1).find((each) => each.id === stop.frameId)?.name;
}

/** An extension cannot select a frame, but can move the selection. */
export async function selectCaller(stop: Stop, name: string): Promise<void> {
  const frames = await framesOf(stop);
  const wanted = frames.findIndex((each) => each.name === name);
  const selected = frames.findIndex((each) => each.id === stop.frameId);
  for (let level = selected; 0 <= level && level < wanted; level++) {
    await vscode.commands.executeCommand("workbench.action.debug.callStackDown");
  }
}
