// The offer to locate a source, in the text that the adapter puts in its place.
import * as vscode from "vscode";
import { ask, TYPE } from "./requests";
import type { Selection } from "./selection";

const STAND_IN = /^(\n*)\/\/ This is line \d+ of (.+), which was not found\./;
/** Longer than VS Code waits before it asks for lenses, as each reminder starts that wait anew. */
const REMINDER_MILLISECONDS = 1000;

export function offerToLocate(): vscode.Disposable {
  // VS Code does not ask at all if the editor loses the keyboard during that wait, as it does at a
  // click in the GPU view. Nothing tells whether a lens is shown.
  const reminder = new vscode.EventEmitter<void>();
  let timer: NodeJS.Timeout | undefined;
  return vscode.Disposable.from(
    reminder,
    { dispose: () => clearInterval(timer) },
    vscode.window.onDidChangeVisibleTextEditors((editors) => {
      clearInterval(timer);
      if (editors.some(({ document }) => offersIn(document).length)) {
        timer = setInterval(() => reminder.fire(), REMINDER_MILLISECONDS);
      }
    }),
    vscode.languages.registerCodeLensProvider(
      { scheme: "debug" },
      { onDidChangeCodeLenses: reminder.event, provideCodeLenses: offersIn },
    ),
  );
}

function offersIn(document: vscode.TextDocument): vscode.CodeLens[] {
  if (document.uri.scheme !== "debug") return [];
  const [, above, name] = STAND_IN.exec(document.getText()) ?? [];
  if (above === undefined) return [];
  const command = { title: `Locate ${name}…`, command: `${TYPE}.locateSource` };
  return [new vscode.CodeLens(document.lineAt(above.length).range, command)];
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
