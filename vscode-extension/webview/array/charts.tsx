// The heat map and the plot. In both, the pointer or the arrow keys read out one value.
import { interpolateViridis } from "d3-scale-chromatic";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { arrowStep } from "../parts";
import { describe, fraction, type Layout, textOf } from "./layout";

// More would hide the map; the summary has the count.
const MOST_CROSSES = 2000;
const LONGEST_STRIP = 512;
const PLOT_STEPS = 2000;
const gradient = (stops: number[]) => `linear-gradient(to right, ${stops.map(interpolateViridis)})`;
const SCALE = gradient([0, 0.25, 0.5, 0.75, 1]);
const DIFFERENCES = gradient([0, 0.55, 0.6, 0.7, 0.8, 0.9, 1]);

interface ChartProps {
  layout: Layout;
  name: string;
  rows: number;
  columns: number;
  shape?: Record<string, string>;
  children: preact.ComponentChildren;
}

/** Marks each NaN and Inf, and the value that is being read. */
function Chart({ layout, name, rows, columns, shape, children }: ChartProps) {
  const { numbers } = layout.data;
  const [position, setPosition] = useState(0);
  const move = (to: number) => to >= 0 && to < numbers.length && setPosition(to);
  const box = (at: number) => ({
    left: `${(((at % columns) + 0.5) / columns) * 100}%`,
    top: `${((Math.floor(at / columns) + 0.5) / rows) * 100}%`,
  });
  const crosses = useMemo(() => {
    const odd = numbers.flatMap((number, at) => (number === null ? [at] : []));
    const stride = Math.ceil(odd.length / MOST_CROSSES);
    const shown = odd.filter((_, count) => count % stride === 0);
    return shown.map((at) => (
      <span class="cross" key={at} style={box(at)}>
        ×
      </span>
    ));
  }, [numbers, rows, columns]);

  function point(event: PointerEvent) {
    const area = (event.currentTarget as HTMLElement).getBoundingClientRect();
    const cell = (offset: number, length: number, count: number) =>
      Math.min(Math.max(Math.floor((offset / length) * count), 0), count - 1);
    const row = cell(event.clientY - area.top, area.height, rows);
    move(row * columns + cell(event.clientX - area.left, area.width, columns));
  }

  return (
    <>
      <output class="readout">{describe(layout, position)}</output>
      <div
        class="chart"
        style={shape}
        role="slider"
        tabIndex={0}
        aria-label={name}
        aria-valuemin={0}
        aria-valuemax={numbers.length - 1}
        aria-valuenow={position}
        aria-valuetext={describe(layout, position)}
        onPointerMove={point}
        onClick={() => layout.onPick?.(position)}
        onKeyDown={(event) => {
          if (event.key === "Enter") layout.onPick?.(position);
          move(position + (arrowStep(event, columns) ?? 0));
        }}
      >
        {children}
        {crosses}
        <span
          class="cursor"
          style={{ ...box(position), width: `${100 / columns}%`, height: `${100 / rows}%` }}
        />
      </div>
    </>
  );
}

export function HeatMap(layout: Layout) {
  const { numbers } = layout.data;
  const isFolded = layout.rows === 1 && numbers.length > LONGEST_STRIP;
  const columns = isFolded ? LONGEST_STRIP : layout.columns;
  const rows = Math.ceil(numbers.length / columns);
  const canvas = useRef<HTMLCanvasElement>(null);
  // A canvas cannot be as tall as the longest window, whose rows then share pixels.
  const [width, height] = [Math.min(columns, 4096), Math.min(rows, 4096)];
  useEffect(() => {
    const context = canvas.current?.getContext("2d");
    if (!context) return;
    context.clearRect(0, 0, width, height);
    numbers.forEach((number, at) => {
      if (number === null) return;
      const [x, y] = [
        ((at % columns) * width) / columns,
        (Math.floor(at / columns) * height) / rows,
      ];
      context.fillStyle = interpolateViridis(fraction(layout, number));
      context.fillRect(Math.floor(x), Math.floor(y), 1, 1);
    });
  }, [numbers, columns]);
  const ratio = Math.min(Math.max(columns / rows, 1 / 4), 16);
  const shape = { aspectRatio: `${ratio}`, maxWidth: `max(10em, ${ratio} * (100vh - 14em))` };
  return (
    <>
      <div class="row">
        {textOf(layout, layout.low)}
        <span
          class="scale"
          style={{ background: layout.data.isDifference ? DIFFERENCES : SCALE }}
        />
        {textOf(layout, layout.high)}
        <span class="faint">{`× NaN or Inf${isFolded ? `. In rows of ${columns}` : ""}`}</span>
      </div>
      <Chart layout={layout} name="Heat map" rows={rows} columns={columns} shape={shape}>
        <canvas ref={canvas} width={width} height={height} />
      </Chart>
    </>
  );
}

/** Where values share a step, it spans their least and greatest, so that no spike is lost. */
function line(layout: Layout): string {
  const { numbers } = layout.data;
  const stride = Math.ceil(numbers.length / PLOT_STEPS);
  let [path, pen] = ["", "M"];
  for (let at = 0; at < numbers.length; at += stride) {
    const part = numbers.slice(at, at + stride).filter((number) => number !== null);
    for (const number of part.length ? [Math.min(...part), Math.max(...part)] : []) {
      path += `${pen}${(at + stride / 2) / numbers.length} ${1 - fraction(layout, number)}`;
      pen = "L";
    }
    if (!part.length) pen = "M";
  }
  return path;
}

export function Plot(layout: Layout) {
  const path = useMemo(() => line(layout), [layout.data]);
  const { length } = layout.data.numbers;
  return (
    <>
      <div class="row">
        {`From ${textOf(layout, layout.low)} at the bottom to ${textOf(layout, layout.high)} at the top`}
        <span class="faint">{`× NaN or Inf${layout.rows > 1 ? ". Row after row" : ""}`}</span>
      </div>
      <Chart
        layout={layout}
        name="Plot"
        rows={1}
        columns={length}
        shape={{ height: "max(8em, 100vh - 14em)" }}
      >
        <svg viewBox="0 -0.02 1 1.04" preserveAspectRatio="none" aria-hidden="true">
          <path d={path} />
        </svg>
      </Chart>
    </>
  );
}
