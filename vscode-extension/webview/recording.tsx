// What a `record:` logpoint has recorded: a heat map of the blocks, and then of one's threads.
import { interpolateViridis } from "d3-scale-chromatic";
import { useMemo, useState } from "preact/hooks";
import type { RecordCell, RecordingArguments, RecordingBody, RecordMap } from "../shared/protocol";
import { choose, useHost } from "./host";
import { arrowStep, Notice } from "./parts";

const STATISTICS = ["mean", "min", "max"] as const;
// No launch has this number, so the adapter takes the newest.
const NEWEST = -1;
const SCALE = `linear-gradient(to right, ${[0, 0.25, 0.5, 0.75, 1].map(interpolateViridis)})`;
// `undefined` would be left out of the message, and the setting would stay.
const WHOLE_GRID = { blocks: null, threads: null } as unknown as RecordingArguments;

const brief = (number: number) => String(Number(number.toPrecision(6)));

function Cells({ map, onOpen }: { map: RecordMap; onOpen(cell: RecordCell): void }) {
  const { cells, columns, rows } = map;
  const [position, setPosition] = useState(cells[0]?.position ?? 0);
  const numbers = cells.flatMap(({ number }) => (number === null ? [] : [number]));
  const [low, high] = [Math.min(...numbers), Math.max(...numbers)];
  const cell = cells.find((each) => each.position === position);
  const text = cell?.text ?? "Nothing was recorded here.";
  const box = (at: number) => ({
    left: `${(((at % columns) + 0.5) / columns) * 100}%`,
    top: `${((Math.floor(at / columns) + 0.5) / rows) * 100}%`,
  });

  const drawn = useMemo(() => {
    // Halved, so that the widest range does not overflow.
    const colour = (number: number) =>
      interpolateViridis(high > low ? (number / 2 - low / 2) / (high / 2 - low / 2) : 0.5);
    const square = ({ position: at, number }: RecordCell) => (
      <rect
        key={at}
        x={at % columns}
        y={Math.floor(at / columns)}
        width={1}
        height={1}
        fill={number === null ? "none" : colour(number)}
      />
    );
    const cross = ({ position: at }: RecordCell) => (
      <span class="cross" key={at} style={box(at)}>
        ×
      </span>
    );
    return (
      <>
        <svg viewBox={`0 0 ${columns} ${rows}`} preserveAspectRatio="none" aria-hidden="true">
          <g shape-rendering="crispEdges">{cells.map(square)}</g>
        </svg>
        {cells.filter((each) => each.hasNonFinite).map(cross)}
      </>
    );
  }, [map]);

  function under(event: MouseEvent): number {
    const area = (event.currentTarget as HTMLElement).getBoundingClientRect();
    const along = (offset: number, length: number, count: number) =>
      Math.min(Math.max(Math.floor((offset / length) * count), 0), count - 1);
    const row = along(event.clientY - area.top, area.height, rows);
    return row * columns + along(event.clientX - area.left, area.width, columns);
  }

  function open(at: number): void {
    const found = cells.find((each) => each.position === at);
    if (found) onOpen(found);
  }

  function onKey(event: KeyboardEvent): void {
    const to = position + (arrowStep(event, columns) ?? 0);
    if (to >= 0 && to < columns * rows) setPosition(to);
    if (event.key === "Enter" || event.key === " ") open(position);
  }

  const ratio = Math.min(Math.max(columns / rows, 1 / 4), 16);
  return (
    <>
      <div class="row">
        {numbers.length > 0 && (
          <>
            {brief(low)}
            <span class="scale" style={{ background: SCALE }} />
            {brief(high)}
          </>
        )}
        <span class="faint">× NaN or Inf</span>
      </div>
      <div
        class="chart"
        style={{
          aspectRatio: `${ratio}`,
          maxWidth: `min(${columns} * 3em, max(10em, ${ratio} * (100vh - 16em)))`,
        }}
        role="slider"
        tabIndex={0}
        aria-label="Heat map"
        aria-valuemin={0}
        aria-valuemax={columns * rows - 1}
        aria-valuenow={position}
        aria-valuetext={text}
        onPointerMove={(event) => setPosition(under(event))}
        onClick={(event) => open(under(event))}
        onKeyDown={onKey}
      >
        {drawn}
        <span
          class="cursor"
          style={{ ...box(position), width: `${100 / columns}%`, height: `${100 / rows}%` }}
        />
      </div>
      <output class="readout">{text}</output>
      <p class="faint">
        {cells[0]?.thread ? "Click a thread to go to it." : "Click a cell to look inside it."}
      </p>
    </>
  );
}

interface ChoiceProps {
  label: string;
  value: string | number;
  options: (readonly [value: string | number, text: string])[];
  onChoose(value: string): void;
}

function Choice({ label, value, options, onChoose }: ChoiceProps) {
  return (
    <select aria-label={label} value={value} onChange={(e) => onChoose(e.currentTarget.value)}>
      {options.map(([each, text]) => (
        <option key={each} value={each}>
          {text}
        </option>
      ))}
    </select>
  );
}

export function RecordingPage() {
  const [state, set] = useHost<RecordingArguments, RecordingBody>();
  if (!state) return null;
  const { data, notice, settings } = state;
  const back = settings.blocks && (
    <button type="button" onClick={() => set(WHOLE_GRID)}>
      ‹ Whole grid
    </button>
  );
  if (!data) {
    return (
      <>
        <div class="row">{back}</div>
        <Notice>{notice}</Notice>
      </>
    );
  }
  const { logpoints, map } = data;
  const expressions = logpoints.find(({ id }) => id === map.logpoint)?.expressions ?? [];
  const onOpen = ({ position, thread, blocks, threads }: RecordCell) =>
    thread ? choose(position) : set({ ...WHOLE_GRID, blocks, ...(threads && { threads }) });
  return (
    <>
      <div class="row">
        <Choice
          label="Logpoint"
          value={map.logpoint}
          options={logpoints.map(({ id, label }) => [id, label])}
          onChoose={(id) => set({ ...WHOLE_GRID, logpoint: Number(id) })}
        />
        <Choice
          label="Expression"
          value={map.expression}
          options={expressions.map((each) => [each, each])}
          onChoose={(expression) => set({ expression })}
        />
        <Choice
          label="Launch"
          value={settings.launch === map.launch ? map.launch : NEWEST}
          options={[
            [
              NEWEST,
              settings.launch === map.launch ? "Newest" : `Newest: ${map.launch || "graph"}`,
            ],
            ...map.launches.map((each) => [each, each ? `Launch ${each}` : "Graphs"] as const),
          ]}
          onChoose={(launch) => set({ launch: Number(launch) })}
        />
        <Choice
          label="Colour by"
          value={settings.statistic ?? "mean"}
          options={STATISTICS.map((each) => [each, `Colour by ${each}`])}
          onChoose={(each) => set({ statistic: each as (typeof STATISTICS)[number] })}
        />
      </div>
      <p class="summary">{map.summary}</p>
      <h2>
        {map.title}
        {back}
      </h2>
      <Cells key={map.title} map={map} onOpen={onOpen} />
    </>
  );
}
