// What all views share: a locked-down page, and data that is loaded only while it is on screen.
import { setTimeout } from "node:timers/promises";
import * as vscode from "vscode";
import type { Action, KeyboardReturn, State } from "../../shared/messages";
import type { Coordinates } from "../../shared/protocol";
import { selectCaller, selectedCaller } from "../frames";
import { messageOf } from "../requests";
import type { Selection, Stop } from "../selection";
import type { Keyboard } from "./keyboard";

const STEP_MILLISECONDS = 1000;

export interface Model<Settings, Data> {
  /** Names the page in webview/main.tsx. */
  page: "gpu" | "lanes" | "array" | "recording";
  /** At a stop of debugpy's too. */
  worksInPython?: boolean;
  settings: Settings;
  /** A string says why there is nothing to show. */
  load(stop: Stop): Promise<Data | string>;
  onSet?(): void;
  /** For a click on one of the things that `load` gave. */
  onChoose?(position: number): Promise<void>;
}

function html(webview: vscode.Webview, folder: vscode.Uri, page: string): string {
  const file = (name: string) => webview.asWebviewUri(vscode.Uri.joinPath(folder, name));
  const own = webview.cspSource;
  const policy = `default-src 'none'; script-src ${own}; style-src ${own}; base-uri 'none'; form-action 'none'`;
  return `<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<link rel="stylesheet" href="${file("views.css")}">
</head>
<body><main data-page="${page}"></main><script src="${file("main.js")}"></script></body>
</html>`;
}

export class View<Settings, Data> {
  private host?: vscode.WebviewView | vscode.WebviewPanel;
  private turn = 0;
  /** The latest choice. One move is made at a time, as VS Code mixes up stops that overlap. */
  private chosen?: { where: Coordinates; keepsFrame: boolean };
  private isMoving = false;
  private hasKeyboard = false;

  constructor(
    private readonly extension: vscode.Uri,
    private readonly selection: Selection,
    private readonly keyboard: Keyboard,
    private readonly model: Model<Settings, Data>,
  ) {}

  resolveWebviewView(host: vscode.WebviewView | vscode.WebviewPanel): void {
    const folder = vscode.Uri.joinPath(this.extension, "webview");
    this.host = host;
    host.webview.options = { enableScripts: true, localResourceRoots: [folder] };
    host.webview.html = html(host.webview, folder, this.model.page);
    // A hidden page is thrown away, and says that it is ready when it is shown again.
    const listeners = vscode.Disposable.from(
      host.webview.onDidReceiveMessage((action) => this.onAction(action)),
      this.selection.onDidChange(() => this.onSelection()),
    );
    host.onDidDispose(() => {
      listeners.dispose();
      this.keyboard.release(this);
      if (this.host === host) this.host = undefined;
    });
  }

  async set(settings: Partial<Settings>): Promise<void> {
    this.model.settings = { ...this.model.settings, ...settings };
    this.model.onSet?.();
    await this.refresh();
  }

  /** Not with `show()`, which at times leaves the keyboard in VS Code's frame around the page. */
  takeKeyboard(key?: string): void {
    const message: KeyboardReturn = { keyboard: { key } };
    if (this.host?.visible) void this.host.webview.postMessage(message);
    else this.keyboard.release(this);
  }

  private noteRest(): void {
    this.keyboard.note(this, this.hasKeyboard && !this.isMoving);
  }

  private async onSelection(): Promise<void> {
    if (!this.selection.stop) this.keyboard.release(this);
    await this.refresh();
  }

  private async refresh(): Promise<void> {
    const turn = ++this.turn;
    if (!this.host?.visible) return;
    const { notice, inPython } = this.selection;
    const stop = this.selection.stop ?? (this.model.worksInPython ? inPython : undefined);
    void this.host.webview.postMessage("loading");
    // Or the view would be emptied and filled again at each step.
    if (this.selection.isRunning) await setTimeout(STEP_MILLISECONDS);
    const found = stop ? await this.model.load(stop).catch(messageOf) : notice;
    if (turn !== this.turn) return;
    const shown = typeof found === "string" ? { notice: found } : { data: found };
    const state: State<Settings, Data> = { settings: this.model.settings, ...shown };
    await this.host?.webview.postMessage(state);
  }

  private async choose(where: Coordinates, keepsFrame: boolean): Promise<void> {
    this.chosen = { where, keepsFrame };
    if (this.isMoving) return;
    this.isMoving = true;
    try {
      for (let next = this.takeChoice(); next; next = this.takeChoice()) {
        await this.move(next.where, next.keepsFrame);
      }
    } finally {
      this.isMoving = false;
      this.noteRest();
    }
  }

  private takeChoice() {
    const { chosen } = this;
    this.chosen = undefined;
    return chosen;
  }

  private async move(where: Coordinates, keepsFrame: boolean): Promise<void> {
    await this.keyboard.hold(this);
    const caller = keepsFrame ? await selectedCaller(this.selection.require()) : undefined;
    const stop = await this.selection.whenSelected(await this.selection.moveTo(where));
    // The program may have been resumed meanwhile.
    if (stop && caller) await selectCaller(stop, caller).catch(() => undefined);
    if (this.keyboard.isHeldBy(this)) this.takeKeyboard();
  }

  private onKeyboard(isHere: boolean): void {
    this.hasKeyboard = isHere;
    this.noteRest();
  }

  private async onAction(action: Action<Settings>): Promise<void> {
    try {
      if (action.kind === "ready") await this.refresh();
      else if (action.kind === "set") await this.set(action.settings);
      else if (action.kind === "keyboard") this.onKeyboard(action.isHere);
      else if (action.kind === "choose") await this.model.onChoose?.(action.position);
      else await this.choose(action.where, action.keepsFrame);
    } catch (error) {
      void vscode.window.showErrorMessage(messageOf(error));
    }
  }
}
