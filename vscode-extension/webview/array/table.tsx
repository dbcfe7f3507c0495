import { useState } from "preact/hooks";
import { Pager } from "../parts";
import type { Layout } from "./layout";

const PAGE = 64;
// A vector is folded into rows of this length.
const FOLD = 10;

function page(start: number, total: number): number[] {
  return Array.from({ length: Math.min(PAGE, total - start) }, (_, at) => start + at);
}

export function Table({ data, firstRow, firstColumn, onPick, ...size }: Layout) {
  const [[top, left], setCorner] = useState<[number, number]>([0, 0]);
  const isVector = firstRow === undefined;
  const columns = isVector ? Math.min(FOLD, size.columns) : size.columns;
  const rows = Math.ceil(data.texts.length / columns);
  return (
    <>
      <div class="row">
        {rows > PAGE && "Rows"}
        <Pager
          noun="rows"
          start={top}
          size={PAGE}
          total={rows}
          onMove={(to) => setCorner([to, left])}
        />
        {columns > PAGE && "Columns"}
        <Pager
          noun="columns"
          start={left}
          size={PAGE}
          total={columns}
          onMove={(to) => setCorner([top, to])}
        />
      </div>
      <div class="scroll">
        <table aria-label="Values">
          <thead>
            <tr>
              <th />
              {page(left, columns).map((column) => (
                <th scope="col" key={column}>
                  {isVector ? `+${column}` : firstColumn + column}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {page(top, rows).map((row) => (
              <tr key={row}>
                <th scope="row">{isVector ? firstColumn + row * columns : firstRow + row}</th>
                {page(left, columns).map((column) => {
                  const at = row * columns + column;
                  const isOdd = data.isDifference
                    ? data.numbers[at] !== 0
                    : data.numbers[at] === null;
                  return (
                    // biome-ignore lint/a11y/useKeyWithClickEvents: the heat map takes the keyboard.
                    <td key={column} class={isOdd ? "nan" : ""} onClick={() => onPick?.(at)}>
                      {isOdd && "⚠ "}
                      {data.texts[at]}
                    </td>
                  );
                })}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
    </>
  );
}
