// What is offered in the source of a kernel: hover, inline values, and the context menu's commands.
import * as vscode from "vscode";
import type { Source } from "../shared/protocol";
import { ask, TYPE } from "./requests";
import type { Selection } from "./selection";

const LANGUAGES = ["python", "cuda-cpp"];
const OPERAND = /(?<![\w\\])[A-Za-z_]\w*(?:(?:\.|->)[A-Za-z_]\w*|\[[\w\s.+*-]*\](?=\.|->))*/g;
const THREAD_CONDITION = /^(?:(?:blockIdx|threadIdx)\.[xyz] == \d+(?: && |$)){2,}(?:\((.*)\))?$/s;

/** The operand there, up to the word under the cursor. VS Code's own guess takes in quotes and `*`. */
function operandAt(document: vscode.TextDocument, { line, character }: vscode.Position) {
  // The letter of an escape such as `\n` is no part of the name after it.
  const text = document.lineAt(line).text.replace(/\\./g, "  ");
  const operand = [...text.matchAll(OPERAND)].find(
    (each) => each.index <= character && character <= each.index + each[0].length,
  );
  if (!operand) return undefined;
  const end = character + (/^\w*/.exec(text.slice(character))?.[0].length ?? 0);
  const start = operand.index + text.slice(operand.index, end).search(/[A-Za-z_][^[]*$|$/);
  const isInSubscript = /\[[^\]]*$/.test(text.slice(operand.index, end));
  return new vscode.Range(line, isInSubscript ? start : operand.index, line, end);
}

function isShownIn(source: Source, document: vscode.TextDocument, session: vscode.DebugSession) {
  return vscode.debug.asDebugSourceUri(source, session).path === document.uri.path;
}

const inlineValues: vscode.InlineValuesProvider = {
  async provideInlineValues(document, _, { frameId }) {
    // A frame's number means something only in its own debug session. VS Code tells which that is
    // just after it asks, and so before it answers a command.
    await vscode.commands.executeCommand("noop");
    const item = vscode.debug.activeStackItem;
    const isSelected = item instanceof vscode.DebugStackFrame && item.frameId === frameId;
    if (!isSelected || item.session.type !== TYPE) return [];
    // The program may have been resumed meanwhile.
    const body = await ask(item.session, "cuda/inlineValues", { frameId }).catch(() => undefined);
    if (!body?.source || !isShownIn(body.source, document, item.session)) return [];
    return body.values.map(({ line, name, value }) => {
      return new vscode.InlineValueText(
        new vscode.Range(line - 1, 0, line - 1, 0),
        `${name} = ${value}`,
      );
    });
  },
};

/** A provider replaces VS Code's own behaviour, so each is there only while it is wanted. */
function provideWhile(
  selection: Selection,
  isWanted: () => boolean,
  provide: () => vscode.Disposable,
) {
  let provided: vscode.Disposable | undefined;
  const listener = selection.onDidChange(() => {
    if (isWanted()) {
      provided ??= provide();
    } else {
      provided?.dispose();
      provided = undefined;
    }
  });
  return vscode.Disposable.from(listener, { dispose: () => provided?.dispose() });
}

export function showValuesInSource(selection: Selection): vscode.Disposable {
  const hover: vscode.EvaluatableExpressionProvider = {
    provideEvaluatableExpression(document, position) {
      const range = operandAt(document, position);
      return range && new vscode.EvaluatableExpression(range);
    },
  };
  return vscode.Disposable.from(
    provideWhile(
      selection,
      () => vscode.debug.activeDebugSession?.type === TYPE,
      () => vscode.languages.registerInlineValuesProvider(LANGUAGES, inlineValues),
    ),
    provideWhile(
      selection,
      () => Boolean(selection.stop?.gpu),
      () => vscode.languages.registerEvaluatableExpressionProvider("python", hover),
    ),
  );
}

/** What a command is given by the menu of Variables, an editor or a line number. */
export type MenuTarget =
  | { variable: { evaluateName?: string } }
  | { uri: vscode.Uri; lineNumber: number }
  | vscode.Uri
  | undefined;

export async function chooseExpression(
  target: MenuTarget,
  title: string,
): Promise<string | undefined> {
  if (target && "variable" in target && target.variable.evaluateName) {
    return target.variable.evaluateName.replace(/^across /, "");
  }
  const editor = vscode.window.activeTextEditor;
  const range = editor?.selection.isEmpty
    ? operandAt(editor.document, editor.selection.active)
    : editor?.selection;
  const value = range && editor?.document.getText(range);
  if (value && target instanceof vscode.Uri) return value;
  return (await vscode.window.showInputBox({ title, value, prompt: "An expression." }))?.trim();
}

function chosenLine(target: MenuTarget): vscode.Location {
  if (target && "lineNumber" in target) {
    return new vscode.Location(target.uri, new vscode.Position(target.lineNumber - 1, 0));
  }
  const editor = vscode.window.activeTextEditor;
  if (!editor) throw new Error("Put the cursor on a line of a kernel first.");
  return new vscode.Location(editor.document.uri, editor.selection.active.with({ character: 0 }));
}

export function breakInThread(selection: Selection, target: MenuTarget): void {
  const { gpu } = selection.require();
  if (!gpu) throw new Error("Select a GPU thread first.");
  const location = chosenLine(target);
  const replaced = vscode.debug.breakpoints.filter(
    (each) =>
      each instanceof vscode.SourceBreakpoint &&
      each.location.uri.toString() === location.uri.toString() &&
      each.location.range.start.line === location.range.start.line,
  );
  const { condition = "", hitCondition, logMessage } = replaced[0] ?? {};
  const usersOwn = condition.replace(THREAD_CONDITION, "$1");
  const both = usersOwn ? `${gpu.condition} && (${usersOwn})` : gpu.condition;
  vscode.debug.removeBreakpoints(replaced);
  vscode.debug.addBreakpoints([
    new vscode.SourceBreakpoint(location, true, both, hitCondition, logMessage),
  ]);
}

export async function showCompiled(selection: Selection): Promise<void> {
  const session = vscode.debug.activeDebugSession;
  if (session?.type !== TYPE) throw new Error(selection.notice);
  const { uri, range } = chosenLine(undefined);
  const at = { path: uri.fsPath, line: range.start.line + 1, frameId: selection.stop?.frameId };
  const { lines } = await ask(session, "cuda/compiledLines", at);
  if (!lines.length)
    throw new Error(
      "No kernel has been compiled from this line so far. Choose a line of a kernel string.",
    );
  const choices = lines.map((each) => ({ ...each, label: each.label || (each.source.name ?? "") }));
  const chosen =
    choices.length > 1
      ? await vscode.window.showQuickPick(choices, { title: "Compiled as" })
      : choices[0];
  if (!chosen) return;
  await vscode.window.showTextDocument(vscode.debug.asDebugSourceUri(chosen.source, session), {
    viewColumn: vscode.ViewColumn.Beside,
    selection: new vscode.Range(chosen.line - 1, 0, chosen.line - 1, 0),
  });
}
