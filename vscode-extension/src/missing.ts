// The offer to locate a source, in the text that the adapter puts in its place.
import * as vscode from "vscode";
import { ask, TYPE } from "./requests";
import type { Selection } from "./selection";

const STAND_IN = /^(\n*)\/\/ This is line \d+ of (.+), which was not found\./;

export function offerToLocate(): vscode.Disposable {
  return vscode.languages.registerCodeLensProvider(
    { scheme: "debug" },
    {
      provideCodeLenses(document) {
        const [, above, name] = STAND_IN.exec(document.getText()) ?? [];
        if (above === undefined) return [];
        const command = { title: `Locate ${name}…`, command: `${TYPE}.locateSource` };
        return [new vscode.CodeLens(document.lineAt(above.length).range, command)];
      },
    },
  );
}

export async function locateSource(selection: Selection): Promise<void> {
  selection.require();
  const defaultUri = vscode.workspace.workspaceFolders?.[0]?.uri;
  const [file] = (await vscode.window.showOpenDialog({ title: "Locate source", defaultUri })) ?? [];
  if (!file) return;
  const { session, frameId } = selection.require();
  await ask(session, "evaluate", {
    expression: `-source ${file.fsPath}`,
    context: "repl",
    frameId,
  });
}
