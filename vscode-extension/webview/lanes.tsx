// The lane watch: expressions against lanes.
import { useEffect } from "preact/hooks";
import type { LaneData, LaneSettings } from "../shared/messages";
import type { LaneValue, Scope } from "../shared/protocol";
import { moveFocus, useHost } from "./host";
import { moveWithArrows, Notice, same, short } from "./parts";

const MARKS = { nan: "⚠ ", inf: "⚠ ", outlier: "◆ " };
const MOST_ODD_ONES = 4;

/** cuda-gdb prints a NaN's payload, which would make its column the widest. */
function brief(value?: string): string | undefined {
  return value?.replace(/^(-?nan)\(0x\w+\)$/, "$1");
}

function Cell({ lane, isFocused }: { lane: LaneValue; isFocused: boolean }) {
  const { value, error, mark, state } = lane;
  const notes = [value ?? error, mark === "outlier" && mark, state === "diverged" && state];
  const text = brief(value) ?? (state === "exited" ? "·" : "–");
  return (
    <td
      class={`${state} ${mark ?? ""} ${isFocused ? "focused" : ""}`}
      title={notes.filter(Boolean).join(", ")}
    >
      {`${mark ? MARKS[mark] : ""}${text}`}
    </td>
  );
}

/** The lanes that stand out, which may be far out of sight. */
function OddOnes({ lanes, data }: { lanes: LaneValue[]; data: LaneData }) {
  const { kernel, block } = data.focus;
  const odd = lanes.filter((each) => each.mark);
  return (
    <>
      {odd.slice(0, MOST_ODD_ONES).map(({ thread, mark, value }) => (
        <button
          type="button"
          key={thread.join()}
          class={`odd ${mark}`}
          title="Go to this thread"
          onClick={() => moveFocus({ kernel, block, thread }, true)}
        >
          {`${mark && MARKS[mark]}thread ${short(thread, data.blockDim).join()}: ${brief(value)}`}
        </button>
      ))}
      {odd.length > MOST_ODD_ONES && <span>{`and ${odd.length - MOST_ODD_ONES} more`}</span>}
    </>
  );
}

function Heads({ lanes, data, scope }: { lanes: LaneValue[]; data: LaneData; scope: Scope }) {
  const { kernel, block, thread: focused } = data.focus;
  // With any new values, as they change the columns' widths.
  useEffect(() => {
    document.querySelector("th.focused")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }, [data]);
  return (
    <tr onKeyDown={moveWithArrows}>
      <th scope="col">{scope === "warp" ? "lane" : "thread"}</th>
      {lanes.map(({ thread, lane, state }) => {
        const label = short(thread, data.blockDim).join();
        return (
          <th scope="col" key={label} class={same(thread, focused) ? "focused" : ""}>
            <button
              type="button"
              title={`Thread ${label}: ${state}`}
              tabIndex={same(thread, focused) ? 0 : -1}
              aria-pressed={same(thread, focused)}
              aria-disabled={state === "exited"}
              onClick={() => state !== "exited" && moveFocus({ kernel, block, thread }, true)}
            >
              {`${state === "diverged" ? "~" : ""}${scope === "warp" ? lane : label}`}
            </button>
          </th>
        );
      })}
    </tr>
  );
}

export function LanesPage() {
  const [state, set] = useHost<LaneSettings, LaneData>();
  if (!state) return null;
  const { data, notice, settings } = state;
  const { expressions, scope } = settings;
  const lanes = data?.rows.find((row) => row.values.length)?.values;

  function add(event: KeyboardEvent) {
    const input = event.currentTarget as HTMLInputElement;
    if (event.key !== "Enter" || !input.value.trim()) return;
    set({ expressions: [...new Set([...expressions, input.value.trim()])] });
    input.value = "";
  }

  return (
    <>
      <div class="row">
        <input
          class="wide"
          aria-label="Add an expression"
          placeholder="Add an expression"
          onKeyDown={add}
        />
        <select
          aria-label="Across"
          value={scope}
          onChange={(event) => set({ scope: event.currentTarget.value as Scope })}
        >
          <option value="warp">Across the warp</option>
          <option value="block">Across the block</option>
        </select>
        <span class="faint">◆ outlier, ⚠ NaN or Inf, ~ diverged, · exited, – no value</span>
      </div>
      {notice && <Notice>{notice}</Notice>}
      <div class="scroll">
        <table aria-label="Lane watch">
          <thead>{data && lanes && <Heads lanes={lanes} data={data} scope={scope} />}</thead>
          <tbody>
            {expressions.map((expression) => {
              const row = data?.rows.find((each) => each.expression === expression);
              return (
                <tr key={expression}>
                  <th scope="row" title={row?.summary}>
                    <div class="watched">
                      <button
                        type="button"
                        aria-label={`Remove ${expression}`}
                        onClick={() =>
                          set({ expressions: expressions.filter((each) => each !== expression) })
                        }
                      >
                        ×
                      </button>
                      <b>{expression}</b>
                      {data && row && <OddOnes lanes={row.values} data={data} />}
                      <span class="faint">{row?.summary}</span>
                    </div>
                  </th>
                  {row?.values.map((lane) => (
                    <Cell
                      key={lane.thread.join()}
                      lane={lane}
                      isFocused={same(lane.thread, data?.focus.thread)}
                    />
                  ))}
                </tr>
              );
            })}
          </tbody>
        </table>
      </div>
    </>
  );
}
