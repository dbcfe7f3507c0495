// Controls that more than one page uses.
import type { ComponentChildren } from "preact";
import type { Dim3 } from "../shared/protocol";

export function same(one: Dim3, other?: Dim3): boolean {
  return one.every((value, axis) => value === other?.[axis]);
}

/** Without the trailing dimensions that the launch does not use. */
export function short(index: Dim3, extent: Dim3): number[] {
  return index.slice(0, extent[2] > 1 ? 3 : extent[1] > 1 ? 2 : 1);
}

export function Notice({ children }: { children: ComponentChildren }) {
  return (
    <p class="notice" role="status">
      {children}
    </p>
  );
}

interface PagerProps {
  noun: string;
  start: number;
  size: number;
  total: number;
  onMove(start: number): void;
}

export function Pager({ noun, start, size, total, onMove }: PagerProps) {
  if (total <= size) return null;
  const last = Math.floor((total - 1) / size) * size;
  return (
    <span class="pager">
      <button
        type="button"
        aria-label={`Previous ${noun}`}
        onClick={() => onMove(start ? start - size : last)}
      >
        ‹
      </button>
      {`${start / size + 1} / ${last / size + 1}`}
      <button
        type="button"
        aria-label={`Next ${noun}`}
        onClick={() => onMove(start < last ? start + size : 0)}
      >
        ›
      </button>
    </span>
  );
}

/** The move that an arrow key means in a grid with rows of this length. */
export function arrowStep(event: KeyboardEvent, columns: number): number | undefined {
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  if (step !== undefined) event.preventDefault();
  return step;
}

/** For a group of buttons that is one tab stop, and in which the arrow keys move. */
export function moveWithArrows(event: KeyboardEvent): void {
  const group = event.currentTarget as HTMLElement;
  const buttons = [...group.querySelectorAll<HTMLButtonElement>("button:not(.aside)")];
  const top = buttons[0]?.getBoundingClientRect().top;
  const columns = buttons.filter((each) => each.getBoundingClientRect().top === top).length;
  const step = arrowStep(event, columns);
  const from = buttons.indexOf(event.target as HTMLButtonElement);
  const to = { Home: 0, End: buttons.length }[event.key] ?? from + (step ?? 0);
  const next = to === from ? undefined : buttons[Math.min(to, buttons.length - 1)];
  next?.focus();
  // A page that does not have the keyboard gets no such event of its own.
  next?.dispatchEvent(new FocusEvent("focusin", { bubbles: true }));
}
