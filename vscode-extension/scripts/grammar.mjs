// Highlights CUDA inside Python strings, from the first line that is plainly CUDA.
//
// VS Code's own CUDA grammar nests, so a string that holds half a function would carry it on into
// the Python that follows. This one is flat, and no rule can pass the string's closing quotes.
const raw = String.raw;
const words = (list) => raw`\b(?:${list.trim().split(/\s+/).join("|")})\b`;
const rule = (name, match) => ({ name: `${name}.cuda-cpp`, match });

const SIGN = [
  raw`\b__global__(?=\s+(?:void|static|__)|\s*$|\\n)|\b__syncthreads\(`,
  raw`\b(?:__device__|__shared__)(?=\s[\w\s:<>,*&{}%$]*[(;\[=]|\s*$|\\n)`,
  raw`(?<![\w.])(?:threadIdx|blockIdx)\.[xyz]\b`,
].join("|");
// One of the pieces that a kernel is joined from, such as "y[i] = 0;\n".
const STATEMENT = raw`[=(][^"']*[;{]\\n["']`;
const FIRST_LINES = [
  raw`#\s*include\s*[<"]|#\s*(?:define|pragma)\s+\w+(?:\(|\s+\S+\s*$)|template\s*<|extern\s+\\?"C`,
  // The body of an ElementwiseKernel has only statements.
  raw`(?:[a-zA-Z_][a-z0-9_:]*[\s*&]+)*[\w(*&][\w\[\]().*&]*\s*[-+*/]?=(?:(?!"""|'{3}).)*;\s*(?://.*)?$`,
].join("|");
const TRIPLE = `"""|'{3}`;

const COMMON = [
  // With `string` in its scope, VS Code does not pair it with Python's own brackets.
  rule("punctuation.string", raw`[()\[\]{}]`),
  rule(
    "keyword.control.directive",
    raw`#\s*(?:include|define|undef|pragma|if(?:n?def)?|else|elif|endif)\b`,
  ),
  rule(
    "keyword.control",
    words("if else for while do switch case default break continue return goto"),
  ),
  rule(
    "storage.modifier",
    words(`__global__ __device__ __host__ __shared__ __constant__ __managed__ __restrict__
      __forceinline__ __noinline__ __launch_bounds__ const constexpr extern inline static volatile`),
  ),
  rule(
    "storage.type",
    words(raw`void bool auto signed unsigned u?(?:char|short|int|long|longlong)[1-4]? dim3
      (?:float|double)[1-4]? (?:__)?half2? __nv_\w+ size_t ptrdiff_t u?int\d+_t
      struct class enum union typedef typename template namespace using`),
  ),
  rule("keyword.operator.expression", words(raw`sizeof asm (?:static|reinterpret|const)_cast`)),
  rule("variable.language", words("threadIdx blockIdx blockDim gridDim warpSize this")),
  rule("constant.language", words("true false nullptr NULL")),
  rule("constant.numeric", raw`(?:\b\d|\.\d)(?:[eEpP][-+]|[\w.])*`),
  rule("entity.name.function", raw`\b[A-Za-z_]\w*(?=\s*\()`),
  rule("variable.other", raw`\b[A-Za-z_]\w*`),
];

function region(begin, quotes, end, more) {
  const inside = raw`(?:(?!${quotes})(?:\\[^n]|[^\\]))`;
  return {
    begin,
    end: `(?=${end})`,
    contentName: "meta.embedded.block.kernel",
    patterns: [
      rule("comment.line", `//${inside}*`),
      {
        name: "comment.block.cuda-cpp",
        begin: raw`/\*`,
        end: raw`\*/|(?=${end})`,
        patterns: [{ match: raw`\\.` }],
      },
      ...more,
      rule("constant.character.escape", raw`\\.`),
      ...COMMON,
    ],
  };
}

const inLongString = region(
  raw`(?:^|(?<="""|'{3}))(?=\s*(?:${FIRST_LINES})|(?:(?!${TRIPLE}).)*?(?:${SIGN}))`,
  TRIPLE,
  TRIPLE,
  [rule("string.quoted.double", raw`(?!${TRIPLE})"(?:(?!${TRIPLE})(?:\\.|[^"\\]))+"(?!"")`)],
);
const inShortString = (quote) =>
  region(
    raw`\G(?<=${quote})(?<!${quote}{3})(?=(?:\\.|[^${quote}\\])*?(?:${SIGN}|${STATEMENT}))`,
    quote,
    `${quote}|$`,
    [],
  );

export const grammar = {
  scopeName: "dap-cuda.kernel-strings",
  injectionSelector: ["string.quoted", "string.regexp.quoted", "meta.fstring"]
    .map((scope) => `L:${scope} -meta.embedded -string.quoted.docstring`)
    .join(", "),
  patterns: [inShortString('"'), inShortString("'"), inLongString],
};
