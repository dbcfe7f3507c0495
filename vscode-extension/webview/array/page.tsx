// The array view: its controls, and a table, heat map or plot.
import { useMemo, useState } from "preact/hooks";
import type { ArrayData, ArraySettings } from "../../shared/messages";
import { choose, useHost, useRemembered } from "../host";
import { Notice } from "../parts";
import { HeatMap, Plot } from "./charts";
import { describe, layOut } from "./layout";
import { Table } from "./table";

const FORMS = { Table, "Heat map": HeatMap, Plot };

function Shown({ data, form }: { data: ArrayData; form: string }) {
  const layout = useMemo(() => layOut(data), [data]);
  const [picked, pick] = useState<{ slice: string; position: number }>();
  const onPick = (position: number) => pick({ slice: data.slice, position });
  const Form = FORMS[form as keyof typeof FORMS];
  const isPart = data.window.some((extent, axis) => extent !== data.shape[axis]);
  const facts = [
    `${data.dtype} (${data.shape.join(", ")})`,
    isPart && `only [${data.slice}] is shown`,
    data.thread && `in ${data.thread}`,
  ];
  return (
    <>
      <p class="summary">{`${facts.filter(Boolean).join(", ")}: ${data.summary}`}</p>
      {data.isLengthGuessed && (
        <Notice>A pointer has no length, so this may run past its data. Give a shape.</Notice>
      )}
      <div class="row">
        {picked?.slice === data.slice && picked.position < data.texts.length ? (
          <>
            {describe(layout, picked.position)}
            <button type="button" class="action" onClick={() => choose(picked.position)}>
              Who wrote this?
            </button>
          </>
        ) : (
          "Click a value to find the thread that writes it."
        )}
      </div>
      <Form key={data.slice} {...layout} onPick={onPick} />
    </>
  );
}

export function ArrayPage() {
  const [state, set] = useHost<ArraySettings, ArrayData>();
  const [form = "Table", setForm] = useRemembered();
  if (!state) return null;
  const { data, notice, settings } = state;
  const field = (label: string, name: keyof ArraySettings, placeholder = "") => (
    <label>
      {label}
      <input
        defaultValue={settings[name]}
        placeholder={placeholder}
        onChange={(event) => set({ [name]: event.currentTarget.value })}
      />
    </label>
  );
  return (
    <>
      <div class="row">
        {field("Expression", "expression")}
        {field("Shape", "shape", data?.shape.join(", "))}
        {field("Slice", "slice", data?.slice)}
        {field("Compare with", "reference", "an array, or a .npy file")}
        <span class="forms">
          {Object.keys(FORMS).map((name) => (
            <button
              type="button"
              key={name}
              aria-pressed={name === form}
              onClick={() => setForm(name)}
            >
              {name}
            </button>
          ))}
        </span>
      </div>
      {data ? <Shown data={data} form={form} /> : <Notice>{notice}</Notice>}
    </>
  );
}
