// Turns one of the adapter's schemas into the form that VS Code completes launch.json from.

// VS Code describes `type` itself, and the adapter sets the keys that start with `__`.
const isForUsers = ([key]) => key !== "type" && !key.startsWith("__");

export function configurationAttributes(schema) {
  // References would be looked up in VS Code's own schema.
  const inline = (node) => {
    if (Array.isArray(node)) return node.map(inline);
    if (node === null || typeof node !== "object") return node;
    const { $ref, ...rest } = node;
    const whole = $ref ? { ...schema.$defs[$ref.split("/").at(-1)], ...rest } : rest;
    return Object.fromEntries(Object.entries(whole).map(([key, value]) => [key, inline(value)]));
  };
  const { properties } = inline({ $ref: schema.$ref });
  return { properties: Object.fromEntries(Object.entries(properties).filter(isForUsers)) };
}
