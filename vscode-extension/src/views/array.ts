import * as vscode from "vscode";
import type { ArrayData, ArraySettings } from "../../shared/messages";
import { ask } from "../requests";
import type { Selection, Stop } from "../selection";
import type { Keyboard } from "./keyboard";
import { type Model, View } from "./view";

class ArrayModel implements Model<ArraySettings, ArrayData> {
  readonly page = "array";
  readonly worksInPython = true;
  settings: ArraySettings;

  constructor(
    private readonly panel: vscode.WebviewPanel,
    expression: string,
  ) {
    this.settings = { expression, shape: "", slice: "", reference: "" };
  }

  onSet(): void {
    this.panel.title = this.settings.expression;
  }

  async load({ session, frameId, gpu }: Stop): Promise<ArrayData | string> {
    const { expression, slice, reference } = this.settings;
    const extents = this.settings.shape.split(/(?:[\s,×()[\]]|(?<!\b0)x)+/).filter(Boolean);
    if (!extents.every((each) => /^\d{1,14}$/.test(each))) return "Write the shape like 64, 32.";
    const shape = extents.length ? extents.map(Number) : undefined;
    const wanted = { expression, frameId, shape, slice, reference };
    const body = await ask(session, "cuda/arrayView", wanted);
    return { ...body, thread: gpu?.label };
  }
}

export function openArray(
  extension: vscode.Uri,
  selection: Selection,
  keyboard: Keyboard,
  expression: string,
): void {
  const panel = vscode.window.createWebviewPanel(
    "dap-cuda.array",
    expression,
    vscode.ViewColumn.Two,
  );
  new View(extension, selection, keyboard, new ArrayModel(panel, expression)).resolveWebviewView(
    panel,
  );
}
