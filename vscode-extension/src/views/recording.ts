import * as vscode from "vscode";
import type { RecordedThread, RecordingArguments, RecordingBody } from "../../shared/protocol";
import { ask } from "../requests";
import type { Selection, Stop } from "../selection";
import type { Keyboard } from "./keyboard";
import { type Model, View } from "./view";

// VS Code keeps one breakpoint for each line and column, and the logpoint has the line's own.
const BESIDE_LOGPOINT = 1;

class RecordingModel implements Model<RecordingArguments, RecordingBody> {
  readonly page = "recording";
  readonly worksInPython = true;
  settings: RecordingArguments = {};
  private shown?: { session: vscode.DebugSession; map: RecordingBody["map"] };

  constructor(private readonly selection: Selection) {}

  async load({ session }: Stop): Promise<RecordingBody> {
    // Another run may have another grid.
    if (this.shown && this.shown.session !== session) {
      this.settings = { ...this.settings, blocks: undefined, threads: undefined };
    }
    const body = await ask(session, "cuda/recording", this.settings);
    this.shown = { session, map: body.map };
    return body;
  }

  async onChoose(position: number): Promise<void> {
    const { map } = this.shown ?? {};
    const thread = map?.cells.find((each) => each.position === position)?.thread;
    if (!thread) return;
    // The adapter refuses a thread that has exited.
    const moved = map?.isOnGpu && (await this.selection.moveTo(thread.focus).catch(() => false));
    if (!moved) this.breakIn(thread);
  }

  private breakIn({ label, condition }: RecordedThread): void {
    if (!this.shown) return;
    const { session, map } = this.shown;
    const uri = vscode.debug.asDebugSourceUri(map.source, session);
    const place = new vscode.Position(map.line - 1, BESIDE_LOGPOINT);
    const earlier = vscode.debug.breakpoints.filter(
      (each) =>
        each instanceof vscode.SourceBreakpoint &&
        !each.logMessage &&
        each.location.uri.toString() === uri.toString() &&
        each.location.range.start.isEqual(place),
    );
    vscode.debug.removeBreakpoints(earlier);
    vscode.debug.addBreakpoints([
      new vscode.SourceBreakpoint(new vscode.Location(uri, place), true, condition),
    ]);
    void vscode.window.showInformationMessage(
      `Set a breakpoint for ${label} on line ${map.line}, as it is not on the GPU now.`,
    );
  }
}

export class RecordingTab {
  private panel?: vscode.WebviewPanel;

  constructor(
    private readonly extension: vscode.Uri,
    private readonly selection: Selection,
    private readonly keyboard: Keyboard,
  ) {}

  /** It gets a group of its own, which VS Code locks (package.json) to keep sources out. */
  open(): void {
    if (this.panel) {
      this.panel.reveal();
      return;
    }
    const column = vscode.window.tabGroups.all.length + 1;
    this.panel = vscode.window.createWebviewPanel("dap-cuda.recording", "Recording", column);
    this.panel.onDidDispose(() => {
      this.panel = undefined;
    });
    const model = new RecordingModel(this.selection);
    new View(this.extension, this.selection, this.keyboard, model).resolveWebviewView(this.panel);
  }
}
