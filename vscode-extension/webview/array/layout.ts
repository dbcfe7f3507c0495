// Lays a window of an array out in rows and columns.
import { indexAt } from "../../shared/messages";
import type { ArrayViewBody } from "../../shared/protocol";

export interface Layout {
  data: ArrayViewBody;
  rows: number;
  columns: number;
  /** The array's own indices of the first row and column. With one wide axis, there is one row. */
  firstRow?: number;
  firstColumn: number;
  /** Of the finite values. */
  low: number;
  high: number;
  /** For a click on a value, or Enter. */
  onPick?(position: number): void;
}

export function layOut(data: ArrayViewBody): Layout {
  const wide = data.window.flatMap((extent, axis) => (extent > 1 ? [axis] : []));
  const [across = data.window.length - 1, down = -1] = wide.reverse();
  let [low, high] = [Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY];
  for (const number of data.numbers) {
    if (number !== null) [low, high] = [Math.min(low, number), Math.max(high, number)];
  }
  // Matches keep one colour, whatever else is in the window.
  if (data.isDifference) [low, high] = [0, Math.max(high, 0)];
  return {
    data,
    rows: data.window[down] ?? 1,
    columns: data.window[across] ?? 1,
    firstRow: data.start[down],
    firstColumn: data.start[across] ?? 0,
    low,
    high,
  };
}

/** From 0 to 1. Halved first, as the span of a float64 array can overflow. */
export function fraction({ data, low, high }: Layout, number: number): number {
  // The least difference must stand out from a match.
  if (data.isDifference) return number && 0.5 + number / high / 2;
  return high > low ? (number / 2 - low / 2) / (high / 2 - low / 2) : 0.5;
}

/** A number's text as the adapter gave it, which is exact where a double is not. */
export function textOf({ data }: Layout, number: number): string {
  if (data.isDifference) return number ? `off by ${number.toPrecision(3)}` : "a match";
  const text = data.texts[data.numbers.indexOf(number)] ?? "";
  return data.dtype.startsWith("complex") && text ? number.toPrecision(7) : text;
}

/** Such as `[3, 7] = 0.5`. */
export function describe({ data }: Layout, position: number): string {
  return `[${indexAt(data, position).join(", ")}] = ${data.texts[position]}`;
}
