// VS Code gives the editor the keyboard whenever it selects a frame, and an extension cannot stop
// it. So while a view moves the focus, key bindings (package.json) take the keys of a walk away
// from the editor, where Enter would change the source, and they go to the view.
import * as vscode from "vscode";

const IS_LENT = "dap-cuda.keyboardIsLent";
// VS Code can take the keyboard a second time, to show an exception.
const SETTLING_MILLISECONDS = 2000;

export interface Walker {
  /** Brings the keyboard back to the view, which acts on the key. */
  takeKeyboard(key: string): void;
}

export class Keyboard implements vscode.Disposable {
  private walker?: Walker;
  private settling?: NodeJS.Timeout;
  private readonly subscriptions = vscode.Disposable.from(
    vscode.commands.registerCommand("dap-cuda.pressInView", (key) =>
      this.walker?.takeKeyboard(key),
    ),
    vscode.window.onDidChangeTextEditorSelection(({ kind }) => {
      if (kind === vscode.TextEditorSelectionChangeKind.Mouse) this.release();
    }),
  );

  dispose(): void {
    this.release();
    this.subscriptions.dispose();
  }

  /** Await it before a move, so that no key can come between. */
  async hold(walker: Walker): Promise<void> {
    clearTimeout(this.settling);
    this.walker = walker;
    await vscode.commands.executeCommand("setContext", IS_LENT, true);
  }

  isHeldBy(walker: Walker): boolean {
    return this.walker === walker;
  }

  /** A view is at rest when it has the keyboard, and no move is under way. */
  note(walker: Walker, isAtRest: boolean): void {
    if (!this.isHeldBy(walker)) return;
    clearTimeout(this.settling);
    if (isAtRest) this.settling = setTimeout(() => this.release(), SETTLING_MILLISECONDS);
  }

  release(walker = this.walker): void {
    if (!walker || !this.isHeldBy(walker)) return;
    clearTimeout(this.settling);
    this.walker = undefined;
    void vscode.commands.executeCommand("setContext", IS_LENT, false);
  }
}
