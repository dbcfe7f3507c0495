import * as vscode from "vscode";
import {
  type ArrayData,
  type ArraySettings,
  indexAt,
  KEPT_VERSION,
  type Kept,
} from "../../shared/messages";
import { ask } from "../requests";
import type { Selection, Stop } from "../selection";
import type { Keyboard } from "./keyboard";
import { type Model, View } from "./view";

class ArrayModel implements Model<ArraySettings, ArrayData> {
  readonly page = "array";
  readonly worksInPython = true;

  private shown?: { stop: Stop; data: ArrayData; shape?: number[] };

  constructor(
    private readonly panel: vscode.WebviewPanel,
    public settings: ArraySettings,
  ) {}

  onSet(): void {
    this.panel.title = this.settings.expression;
  }

  /** Who wrote this? */
  async onChoose(position: number): Promise<void> {
    if (!this.shown) return;
    const { stop, data, shape } = this.shown;
    const { expression } = this.settings;
    const array = /^[\w.]+$/.test(expression) ? expression : `(${expression})`;
    const element = `${array}[${indexAt(data, position).join(", ")}]`;
    const command = `-break-write ${element}${shape ? ` shape=${shape}` : ""}`;
    const question = { expression: command, context: "repl", frameId: stop.frameId };
    const { result } = await stop.session.customRequest("evaluate", question);
    if (await vscode.window.showInformationMessage(result, "Continue")) {
      await vscode.commands.executeCommand("workbench.action.debug.continue");
    }
  }

  async load(stop: Stop): Promise<ArrayData | string> {
    const { session, frameId, gpu } = stop;
    const { expression, slice, reference } = this.settings;
    const extents = this.settings.shape.split(/(?:[\s,×()[\]]|(?<!\b0)x)+/).filter(Boolean);
    if (!extents.every((each) => /^\d{1,14}$/.test(each))) return "Write the shape like 64, 32.";
    const shape = extents.length ? extents.map(Number) : undefined;
    const wanted = { expression, frameId, shape, slice, reference };
    const body = await ask(session, "cuda/arrayView", wanted);
    this.shown = { stop, data: { ...body, thread: gpu?.label }, shape };
    return this.shown.data;
  }
}

function isArray({ input }: vscode.Tab): boolean {
  return input instanceof vscode.TabInputWebview && input.viewType.endsWith(ArrayTabs.type);
}

export class ArrayTabs implements vscode.WebviewPanelSerializer<Kept<ArraySettings> | undefined> {
  static readonly type = "dap-cuda.array";

  constructor(
    private readonly extension: vscode.Uri,
    private readonly selection: Selection,
    private readonly keyboard: Keyboard,
  ) {}

  /** Arrays get a group of their own, which VS Code locks (package.json) to keep sources out. */
  open(expression: string): void {
    const groups = vscode.window.tabGroups.all;
    const own = groups.slice(1).find((group) => group.tabs.every(isArray));
    const column = own?.viewColumn ?? groups.length + 1;
    const panel = vscode.window.createWebviewPanel(ArrayTabs.type, expression, column);
    this.fill(panel, { expression });
  }

  async deserializeWebviewPanel(panel: vscode.WebviewPanel, kept?: Kept<ArraySettings>) {
    const settings = kept?.version === KEPT_VERSION ? kept.settings : undefined;
    this.fill(panel, { expression: panel.title, ...settings });
  }

  private fill(panel: vscode.WebviewPanel, given: Partial<ArraySettings>): void {
    const settings = { expression: "", shape: "", slice: "", reference: "", ...given };
    const model = new ArrayModel(panel, settings);
    new View(this.extension, this.selection, this.keyboard, model).resolveWebviewView(panel);
  }
}
