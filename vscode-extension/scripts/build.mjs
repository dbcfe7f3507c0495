// Puts the extension together in build/, and packs that as dap-cuda.vsix.
import { execFileSync } from "node:child_process";
import { copyFileSync, cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { createVSIX } from "@vscode/vsce";
import { build } from "esbuild";
import { grammar } from "./grammar.mjs";
import { configurationAttributes } from "./launch-keys.mjs";

const BUNDLED_LIBRARIES = ["preact", "d3-scale-chromatic", "d3-interpolate", "d3-color"];

const read = (path) => readFileSync(path, "utf8");
const writeJson = (path, value) => writeFileSync(path, JSON.stringify(value, null, 2));

rmSync("build", { recursive: true, force: true });
mkdirSync("build");

const { scripts, devDependencies, ...manifest } = JSON.parse(read("package.json"));
manifest.version = /__version__ = "(.+)"/.exec(read("../dap_cuda/__init__.py"))[1];
manifest.contributes.debuggers[0].configurationAttributes = {
  launch: configurationAttributes(JSON.parse(read("../schemas/launch.json"))),
  attach: configurationAttributes(JSON.parse(read("../schemas/attach.json"))),
};
writeJson("build/package.json", manifest);
writeJson("build/kernel-strings.json", grammar);
writeFileSync("build/.vscodeignore", "");
copyFileSync("README.md", "build/README.md");
copyFileSync("../LICENSE", "build/LICENSE");
for (const name of ["gather.py", "gather.nvcudmp.xz"]) {
  cpSync(`../dap_cuda/demo/${name}`, `build/sample/${name}`);
}
for (const name of ["vscode", "pictures/lane-watch", "pictures/fault", "pictures/caller"]) {
  cpSync(`../docs/${name}.png`, `build/pictures/${basename(name)}.png`);
}
const notices = BUNDLED_LIBRARIES.map(
  (name) => `${name}\n\n${read(`node_modules/${name}/LICENSE`)}`,
);
writeFileSync("build/ThirdPartyNotices.txt", notices.join("\n\n"));

await build({
  entryPoints: ["src/extension.ts"],
  outdir: "build",
  bundle: true,
  platform: "node",
  external: ["vscode"],
});
await build({
  entryPoints: ["webview/main.tsx", "webview/views.css"],
  outdir: "build/webview",
  bundle: true,
  minify: true,
});

// The extension installs the adapter from this wheel, and never by name from an index.
const pip = ["-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", "build/adapter", ".."];
execFileSync(process.env.PYTHON ?? "python3", pip, { stdio: "inherit" });

await createVSIX({
  cwd: "build",
  packagePath: "dap-cuda.vsix",
  dependencies: false,
  allowMissingRepository: true,
});
