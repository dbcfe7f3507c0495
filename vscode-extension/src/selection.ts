// The thread and frame that are selected in Call Stack. Everything else shows this, and nothing
// keeps a focus of its own, so that no two can disagree.
import type { DebugProtocol } from "@vscode/debugprotocol";
import * as vscode from "vscode";
import type { Coordinates, LocatedThread } from "../shared/protocol";
import { ask, messageOf, TYPE } from "./requests";

export interface Stop {
  session: vscode.DebugSession;
  threadId: number;
  frameId?: number;
  /** Absent in a host thread. */
  gpu?: LocatedThread;
}

const NO_SESSION = "No CUDA program is being debugged.";
const RUNNING = "The program is running.";
const SELECTING_MILLISECONDS = 400;
const LONGEST_MOVE_MILLISECONDS = 5000;
const IN_PYTHON = "Stopped in Python, not on the GPU.";
const AT_PYTHON_STOP = "This stop is debugpy's";

export class Selection implements vscode.Disposable {
  stop?: Stop;
  /** The selected frame at a stop of debugpy's, where there is no `stop`. */
  inPython?: Stop;
  /** Why there is no stop. */
  notice = NO_SESSION;
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChange = this.changed.event;
  private readonly stoppedSessions = new Set<string>();
  private turn = 0;
  private awaited?: NodeJS.Timeout;
  /** VS Code keeps a frame selected for a while after the program has left it. */
  private outdated: typeof vscode.debug.activeStackItem;
  /** The last focus move, and how often VS Code has asked for that thread's top frame since. */
  private move?: { threadId?: number; fetches: number };
  private readonly subscriptions = vscode.Disposable.from(
    this.changed,
    vscode.debug.onDidChangeActiveStackItem(() => this.update()),
    vscode.debug.onDidChangeActiveDebugSession(() => this.update()),
    vscode.debug.registerDebugAdapterTrackerFactory(TYPE, {
      createDebugAdapterTracker: (session) => ({
        onWillReceiveMessage: (message) => this.onRequest(message),
        onDidSendMessage: (message) => this.onMessage(session, message),
        onWillStopSession: () => this.onMessage(session, { event: "terminated" }),
      }),
    }),
  );

  get isRunning(): boolean {
    return !this.stop && this.notice === RUNNING;
  }

  dispose(): void {
    clearTimeout(this.awaited);
    this.subscriptions.dispose();
  }

  require(): Stop {
    if (!this.stop) throw new Error(this.notice);
    return this.stop;
  }

  /** Gives the thread's id. The adapter then sends `stopped`, which moves Call Stack, and so this. */
  async moveTo(where: Coordinates): Promise<number> {
    const { session, gpu } = this.require();
    let { thread } = where;
    if (where.block && !thread) {
      const wanted = { ...where, count: 1 };
      const same =
        gpu && (await ask(session, "cuda/threads", { ...wanted, thread: gpu.focus.thread }));
      const found = same?.threads[0] ?? (await ask(session, "cuda/threads", wanted)).threads[0];
      thread = found?.thread;
    }
    return (await ask(session, "cuda/focus", { ...where, thread })).threadId;
  }

  /** Gives nothing if the program runs first, or VS Code does not select that thread. */
  whenSelected(threadId: number): Promise<Stop | undefined> {
    return new Promise((resolve) => {
      const finish = (stop?: Stop) => {
        listener.dispose();
        clearTimeout(limit);
        resolve(stop);
      };
      const limit = setTimeout(finish, LONGEST_MOVE_MILLISECONDS);
      const listener = this.onDidChange(() => {
        if (!this.stop || this.stop.threadId === threadId) finish(this.stop);
      });
    });
  }

  private onRequest({ command, arguments: given }: Partial<DebugProtocol.Request>): void {
    const isForTop = command === "stackTrace" && given.startFrame === 0;
    if (isForTop && this.move && given.threadId === this.move.threadId) this.move.fetches++;
  }

  /**
   * If a thread's row is open and the answer is slow, Call Stack asks for the frames too. Its
   * answer replaces the frame that VS Code has selected, and the last thread's stays highlighted.
   */
  private selectAgain({ threadId }: Stop, fetches: number): boolean {
    if (threadId !== this.move?.threadId || fetches < 2) return false;
    this.move.fetches = 1;
    void vscode.commands.executeCommand("workbench.action.debug.callStackTop");
    this.awaitSelection();
    return true;
  }

  /** VS Code is about to select a frame, but says nothing if that is no change. */
  private awaitSelection(): void {
    this.awaited ??= setTimeout(() => this.update(), SELECTING_MILLISECONDS);
  }

  private onMessage(session: vscode.DebugSession, message: Partial<DebugProtocol.Event>): void {
    const { event, body } = message;
    if (event === "stopped") {
      const isMove = this.stoppedSessions.has(session.id);
      this.move = isMove ? { threadId: body.threadId, fetches: 0 } : undefined;
      this.stoppedSessions.add(session.id);
      this.awaitSelection();
    } else if (event === "continued" || event === "terminated") {
      this.stoppedSessions.delete(session.id);
      const item = vscode.debug.activeStackItem;
      if (item?.session.id === session.id) this.outdated = item;
      void this.update();
    } else if (event === "invalidated") {
      void this.update();
    }
  }

  private async update(): Promise<void> {
    const turn = ++this.turn;
    clearTimeout(this.awaited);
    this.awaited = undefined;
    // The adapter answers in order, so after this read those fetches have been answered.
    const fetches = this.move?.fetches ?? 0;
    const found = await this.read();
    if (turn !== this.turn) return;
    if (typeof found !== "string" && this.selectAgain(found, fetches)) return;
    if (typeof found === "string") [this.stop, this.notice] = [undefined, found];
    else this.stop = found;
    this.inPython = found === IN_PYTHON ? this.pythonFrame() : undefined;
    void vscode.commands.executeCommand("setContext", "dap-cuda.onGpu", Boolean(this.stop?.gpu));
    this.changed.fire();
  }

  private pythonFrame(): Stop | undefined {
    const item = vscode.debug.activeStackItem;
    const isFrame = item instanceof vscode.DebugStackFrame && item !== this.outdated;
    const frameId = isFrame ? item.frameId : undefined;
    return item && { session: item.session, threadId: item.threadId, frameId };
  }

  private async read(): Promise<Stop | string> {
    const item = vscode.debug.activeStackItem;
    const session = item?.session ?? vscode.debug.activeDebugSession;
    if (session?.type !== TYPE) return NO_SESSION;
    if (!this.stoppedSessions.has(session.id)) return RUNNING;
    if (!item) return "Select a thread in Call Stack.";
    const { threadId } = item;
    try {
      const located = await ask(session, "cuda/locate", { threadId });
      const frameId =
        item instanceof vscode.DebugStackFrame && item !== this.outdated
          ? item.frameId
          : (await ask(session, "stackTrace", { threadId, levels: 1 })).stackFrames[0]?.id;
      return { session, threadId, frameId, gpu: located.focus ? located : undefined };
    } catch (error) {
      const message = messageOf(error);
      return message.startsWith(AT_PYTHON_STOP) ? IN_PYTHON : message;
    }
  }
}
