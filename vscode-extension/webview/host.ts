// The link to the extension.
import { useEffect, useState } from "preact/hooks";
import {
  type Action,
  KEPT_VERSION,
  type Kept,
  type KeyboardReturn,
  type State,
} from "../shared/messages";
import type { Coordinates } from "../shared/protocol";

declare function acquireVsCodeApi(): {
  postMessage(message: unknown): void;
  getState(): Kept<unknown> | undefined;
  setState(state: Kept<unknown>): void;
};

const vscode = acquireVsCodeApi();

function send<Settings>(action: Action<Settings>): void {
  vscode.postMessage(action);
}

function keep(change: Partial<Kept<unknown>>): void {
  vscode.setState({ ...vscode.getState(), ...change, version: KEPT_VERSION });
}

export function moveFocus(where: Coordinates, keepsFrame = false): void {
  send({ kind: "focus", where, keepsFrame });
}

export function choose(position: number): void {
  send({ kind: "choose", position });
}

/** VS Code clears a page's focused element when the keyboard goes elsewhere. */
export function keepKeyboardPlace(): void {
  let place: HTMLElement | undefined;
  document.addEventListener("focusin", ({ target }) => {
    place = target as HTMLElement;
  });
  window.addEventListener("focus", () => {
    if (document.activeElement === document.body) place?.focus({ preventScroll: true });
    send({ kind: "keyboard", isHere: true });
  });
  window.addEventListener("blur", () => send({ kind: "keyboard", isHere: false }));
  window.addEventListener("message", ({ data }: MessageEvent<Partial<KeyboardReturn>>) => {
    if (!data.keyboard) return;
    window.focus();
    const { key } = data.keyboard;
    if (key === "Enter") place?.click();
    else if (key) place?.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  });
}

export function useHost<Settings, Data>() {
  const [state, setState] = useState<State<Settings, Data>>();
  useEffect(() => {
    window.addEventListener("message", ({ data }) => {
      if (data.keyboard) return;
      document.body.ariaBusy = String(data === "loading");
      if (data === "loading") return;
      keep({ settings: data.settings });
      setState(data);
    });
    send({ kind: "ready" });
  }, []);
  return [state, (settings: Partial<Settings>) => send({ kind: "set", settings })] as const;
}

/** A choice that outlasts the page, which is thrown away while it is hidden. */
export function useRemembered(): [string | undefined, (choice: string) => void] {
  const [choice, setChoice] = useState(vscode.getState()?.choice);
  return [
    choice,
    (next) => {
      keep({ choice: next });
      setChoice(next);
    },
  ];
}
