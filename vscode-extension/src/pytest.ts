// Which pytest test a line is in.

const STRING_OR_COMMENT = /("""|''')(?:\\.|(?!\1).)*\1|(["'])(?:\\.|(?!\2)[^\n])*\2|#[^\n]*/gs;
const DEFINITION = /^\s*(?:async\s+)?(def|class)\s+([\p{ID_Continue}]+)/u;

/** The classes around the line and its outermost function, as in pytest's `Class::test`. */
export function testAt(text: string, line: number): string[] {
  // A kernel string has lines that look like the end of the function.
  const code = text.replace(STRING_OR_COMMENT, (each) =>
    each.includes("\n") ? `(${each.replace(/[^\n]/g, "")})` : "",
  );
  let around: { indent: number; kind?: string; name: string }[] = [];
  let [depth, isContinued, isDecorated] = [0, false, false];
  for (const [number, each] of code.split(/\r?\n/).entries()) {
    const indent = each.search(/\S/);
    if (indent >= 0 && depth === 0 && !isContinued) {
      if (number > line && !isDecorated) break;
      around = around.filter((outer) => outer.indent < indent);
      const [, kind, name] = DEFINITION.exec(each) ?? [];
      if (name) around.push({ indent, kind, name });
      isDecorated = each[indent] === "@";
    }
    depth += (each.match(/[([{]/g)?.length ?? 0) - (each.match(/[)\]}]/g)?.length ?? 0);
    isContinued = each.endsWith("\\");
  }
  const test = around.findIndex((each) => each.kind === "def");
  return around.slice(0, test < 0 ? undefined : test + 1).map((each) => each.name);
}
