// The side bar's and the panel's views appear with a workspace's first debug session. They then
// stay, also across a reload, so that the layout does not jump with each F5.
import * as vscode from "vscode";
import { TYPE } from "../requests";

const IS_USED = "dap-cuda.isUsed";

const isOpenKey = (id: string) => `${id}.isOpen`;

export function placeViews(
  saved: vscode.Memento,
  views: Record<string, vscode.WebviewViewProvider>,
): vscode.Disposable {
  const offer = () => vscode.commands.executeCommand("setContext", IS_USED, true);

  // VS Code restores the window before these views exist, and leaves their place blank.
  async function restore(): Promise<void> {
    const wereOpen = Object.keys(views).filter((id) => saved.get(isOpenKey(id)));
    await offer();
    for (const id of wereOpen) {
      await vscode.commands.executeCommand(`${id}.focus`, { preserveFocus: true });
    }
  }

  function register([id, provider]: [string, vscode.WebviewViewProvider]): vscode.Disposable {
    return vscode.window.registerWebviewViewProvider(id, {
      resolveWebviewView(view, ...more) {
        const note = () => saved.update(isOpenKey(id), view.visible);
        void note();
        view.onDidChangeVisibility(note);
        return provider.resolveWebviewView(view, ...more);
      },
    });
  }

  if (saved.get(IS_USED)) void restore();
  return vscode.Disposable.from(
    ...Object.entries(views).map(register),
    vscode.debug.onDidStartDebugSession(({ type }) => {
      if (type !== TYPE) return;
      void offer();
      void saved.update(IS_USED, true);
    }),
  );
}
