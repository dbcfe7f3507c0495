// The GPU view: the kernel, its resident blocks, and one block's lanes and lines.
import { useEffect, useState } from "preact/hooks";
import type { GpuData, GpuSettings } from "../shared/messages";
import type { BlockMap, Dim3, LaneState } from "../shared/protocol";
import { moveFocus, useHost } from "./host";
import { moveWithArrows, Notice, Pager, same, short } from "./parts";

const BLOCKS_A_PAGE = 32;
const WARP_SIZE = 32;
const STATES: Record<LaneState, { symbol: string; text: string }> = {
  active: { symbol: "▪", text: "active" },
  diverged: { symbol: "~", text: "diverged" },
  breakpoint: { symbol: "●", text: "at a breakpoint" },
  faulted: { symbol: "!", text: "faulted" },
  warpFaulted: { symbol: "?", text: "its warp faulted" },
  finding: { symbol: "*", text: "named by the finding" },
  exited: { symbol: "·", text: "exited" },
};

type BlockProps = { map: BlockMap; focused?: Dim3 };

const dimensions = (extent: Dim3) => short(extent, extent).join("×");

function where(place: BlockMap["places"][number]): string {
  return place.source ? `${place.source.name}:${place.line}` : "no source";
}

function focusIn(map: BlockMap, thread: Dim3, keepsFrame = false): void {
  moveFocus({ kernel: map.kernel.kernel, block: map.block, thread }, keepsFrame);
}

function Kernels({ kernels, map }: GpuData) {
  const { kernel, name, gridDim, blockDim } = map.kernel;
  return (
    <div class="row">
      {kernels.length > 1 ? (
        <select
          aria-label="Kernel"
          value={kernel}
          onChange={(event) => moveFocus({ kernel: Number(event.currentTarget.value) })}
        >
          {kernels.map((each) => (
            <option key={each.kernel} value={each.kernel}>{`${each.kernel}: ${each.name}`}</option>
          ))}
        </select>
      ) : (
        <b>{name}</b>
      )}
      <span class="faint">{`grid ${dimensions(gridDim)}, block ${dimensions(blockDim)}`}</span>
    </div>
  );
}

function Blocks({ blocks, map }: GpuData) {
  const tabStop = Math.max(
    blocks.findIndex((block) => same(block, map.block)),
    0,
  );
  return (
    <div class="blocks" role="toolbar" aria-label="Resident blocks" onKeyDown={moveWithArrows}>
      {blocks.map((block, at) => (
        <button
          type="button"
          key={block.join()}
          tabIndex={at === tabStop ? 0 : -1}
          aria-label={`Block ${short(block, map.kernel.gridDim)}`}
          aria-pressed={same(block, map.block)}
          onClick={() => moveFocus({ kernel: map.kernel.kernel, block })}
        >
          {short(block, map.kernel.gridDim).join()}
        </button>
      ))}
    </div>
  );
}

/** The page follows the focus, until the user turns it. */
function ResidentBlocks(data: GpuData) {
  const { blocks, map, total } = data;
  const shown = `${map.kernel.kernel} ${map.label} ${total}`;
  const [turned, turn] = useState({ shown: "", start: 0 });
  useEffect(() => turn({ shown: "", start: 0 }), [shown]);
  const at = Math.max(
    blocks.findIndex((block) => same(block, map.block)),
    0,
  );
  const start = turned.shown === shown ? turned.start : at - (at % BLOCKS_A_PAGE);
  return (
    <>
      <h2>
        {`Resident blocks: ${total}`}
        <Pager
          noun="blocks"
          start={start}
          size={BLOCKS_A_PAGE}
          total={blocks.length}
          onMove={(to) => turn({ shown, start: to })}
        />
      </h2>
      <Blocks {...data} blocks={blocks.slice(start, start + BLOCKS_A_PAGE)} />
    </>
  );
}

/** It goes to the lane that has the focus now, if that one is alive in this warp too. */
function WarpNumber({ map, focused, number }: BlockProps & { number: number }) {
  const lanes = map.warps[number] ?? [];
  const lane = map.warps.flat().findIndex((each) => same(each.thread, focused)) % WARP_SIZE;
  const goal = [lanes[lane], ...lanes].find((each) => each && each.state !== "exited");
  return (
    <button
      type="button"
      class="aside faint"
      title={`Warp ${number} of the block`}
      aria-label={`Warp ${number}`}
      aria-disabled={!goal}
      tabIndex={-1}
      onClick={() => goal && focusIn(map, goal.thread, true)}
    >
      {number}
    </button>
  );
}

function Warps({ map, focused }: BlockProps) {
  const tabStop = focused ?? map.warps[0]?.[0]?.thread;
  return (
    <div class="warps" role="toolbar" aria-label="Lanes" onKeyDown={moveWithArrows}>
      {map.warps.map((warp, number) => (
        <div class="warp" key={warp[0]?.label}>
          <WarpNumber map={map} focused={focused} number={number} />
          <div class="lanes">
            {warp.map(({ thread, label, state, place }) => {
              const at = map.places[place ?? -1];
              const text = `Thread ${label}: ${STATES[state].text}${at ? `, ${where(at)}` : ""}`;
              return (
                <button
                  type="button"
                  key={label}
                  class={`lane ${state}`}
                  title={text}
                  aria-label={text}
                  aria-pressed={same(thread, focused)}
                  aria-disabled={state === "exited"}
                  tabIndex={same(thread, tabStop) ? 0 : -1}
                  onClick={() => state !== "exited" && focusIn(map, thread, true)}
                >
                  {STATES[state].symbol}
                </button>
              );
            })}
          </div>
        </div>
      ))}
    </div>
  );
}

function Legend({ map }: BlockProps) {
  const present = new Set<string>(map.warps.flat().map((lane) => lane.state));
  return (
    <div class="row faint">
      {Object.entries(STATES)
        .filter(([state]) => present.has(state))
        .map(([state, { symbol, text }]) => (
          <span class="key" key={state}>
            <span class={`lane ${state}`}>{symbol}</span>
            {text}
          </span>
        ))}
    </div>
  );
}

function Places({ map, focused }: BlockProps) {
  const own = map.warps.flat().find((lane) => same(lane.thread, focused))?.place;
  return (
    <div class="places" role="toolbar" aria-label="Threads by line" onKeyDown={moveWithArrows}>
      {map.places.map((place, at) => (
        <button
          type="button"
          key={place.threads}
          title={place.threads}
          tabIndex={at === (own ?? 0) ? 0 : -1}
          aria-pressed={at === own}
          onClick={() => focusIn(map, place.first)}
        >
          <b>{place.count}</b> <span>{where(place)}</span>{" "}
          <span class="faint">{place.function}</span>
        </button>
      ))}
    </div>
  );
}

export function GpuPage() {
  const [state] = useHost<GpuSettings, GpuData>();
  if (!state?.data) return <Notice>{state?.notice}</Notice>;
  const { data } = state;
  const block = { map: data.map, focused: data.focus?.thread };
  return (
    <>
      <Kernels {...data} />
      <h2>
        {`Block ${data.map.label}`}
        {data.focus ? "" : <span class="faint">the focus is on the host</span>}
      </h2>
      <Warps {...block} />
      <Legend {...block} />
      <h2>Threads by line</h2>
      <Places {...block} />
      <ResidentBlocks {...data} />
    </>
  );
}
