// Writes shared/schemas.ts: the types of the cuda/* requests, from the adapter's schemas.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { compile } from "json-schema-to-typescript";

function asSent(_key, node) {
  // The adapter leaves a key out where its value would be the default of null.
  if (node?.anyOf && node.default === null) {
    return { anyOf: node.anyOf.filter((each) => each.type !== "null") };
  }
  // The generator knows tuples only by their older spelling, and makes one of any bounded list.
  if (node?.prefixItems) return { ...node, items: node.prefixItems };
  return node?.minItems ? { type: "array", items: node.items } : node;
}

const $defs = {};
for (const file of readdirSync("../schemas").filter((name) => name.startsWith("cuda-"))) {
  Object.assign($defs, JSON.parse(readFileSync(`../schemas/${file}`, "utf8"), asSent).$defs);
}
const options = { additionalProperties: false, unreachableDefinitions: true };
writeFileSync("shared/schemas.ts", await compile({ type: "object", $defs }, "Schemas", options));
