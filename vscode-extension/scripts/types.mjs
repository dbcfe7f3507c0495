// Writes shared/schemas.ts: the types of the cuda/* requests, from the adapter's schemas.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { compile } from "json-schema-to-typescript";

function asSent(_key, node) {
  // The adapter leaves a key out where its value would be the default of null.
  if (node?.anyOf && node.default === null) {
    return { anyOf: node.anyOf.filter((each) => each.type !== "null") };
  }
  // The generator knows tuples only by their older spelling.
  return node?.prefixItems ? { ...node, items: node.prefixItems } : node;
}

const $defs = {};
for (const file of readdirSync("../schemas").filter((name) => name.startsWith("cuda-"))) {
  Object.assign($defs, JSON.parse(readFileSync(`../schemas/${file}`, "utf8"), asSent).$defs);
}
const options = { additionalProperties: false, unreachableDefinitions: true, maxItems: 3 };
writeFileSync("shared/schemas.ts", await compile({ type: "object", $defs }, "Schemas", options));
