import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { basename, join } from "node:path";
import { UserError } from "../../src/common/support/errors.ts";
import pins from "../../third_party/llama.cpp.json";
import llguidance from "../../third_party/llguidance.json";
import { whisperSource } from "../build/bridge.ts";
import { projectPath } from "../build/layout.ts";
import { pristineSource } from "../build/llama-source.ts";
import { llguidanceWheel } from "../build/llguidance.ts";
import { run } from "../build/shell.ts";
import { unpackPinned } from "../build/tarball.ts";

/** Texts by their path in the release's `licenses/` folder. */
type Licences = [path: string, text: string][];

const LICENCE_FILE = /^(licen[cs]e|copying|notice)/i;

/** Dependencies that only build the executable. Bun is both, and has an entry of its own. */
const TOOLS = ["cmake-js", "@oven/bun-linux-x64"];

/** Where each folder of llama.cpp's `vendor/` keeps its terms. In a source file they are a comment. */
const VENDORED: Record<string, string[]> = {
  "cpp-httplib": ["LICENSE"],
  hash: ["rotate-bits/LICENSE.md", "sha1/sha1.c", "sha256/LICENSE", "xxhash/LICENSE"],
  miniaudio: ["miniaudio.h"],
  nlohmann: ["../../licenses/LICENSE-jsonhpp"],
  sheredom: ["subprocess.h"],
  stb: ["stb_image.h"],
};

/** Where a package keeps the terms of code that it has bundled from others. */
const BUNDLED: Record<string, string> = { unpdf: "dist/licenses" };

/** Where Debian and Fedora keep the LGPL, which covers the JavaScriptCore inside Bun. */
const LGPL = ["/usr/share/common-licenses/LGPL-2.1", "/usr/share/licenses/glibc/COPYING.LIB"];

/** The terms of everything inside the executable, from the very sources and packages that went into it. */
export async function gatherLicences(): Promise<Map<string, string>> {
  // npm may have installed one version of a package in several places.
  return new Map([
    ...(await bunLicences()),
    ...(await llamaLicences()),
    await llguidanceLicence(),
    ...(await packageLicences()),
  ]);
}

async function bunLicences(): Promise<Licences> {
  const lgpl = LGPL.find(existsSync);
  if (!lgpl) throw new UserError(`the text of the LGPL is not in ${LGPL.join(" or ")}: release from Debian or Fedora`);
  return [
    ["bun/LICENSE.md", await Bun.file(projectPath("node_modules/bun-types/docs/project/license.mdx")).text()],
    ["bun/LGPL-2.1", await Bun.file(lgpl).text()],
  ];
}

async function llamaLicences(): Promise<Licences> {
  const source = await pristineSource();
  const tinyBlas = await Bun.file(join(source, "ggml/src/ggml-cpu/llamafile/sgemm.cpp")).text();
  const licences: Licences = [
    ["llama.cpp/tinyBLAS", tinyBlas.slice(0, tinyBlas.indexOf("\n\n"))],
    ["llama.cpp/LICENSE", await Bun.file(join(source, "LICENSE")).text()],
    ["whisper.cpp/LICENSE", await Bun.file(join(await whisperSource(), "LICENSE")).text()],
    ["node-llama-cpp/LICENSE", await Bun.file(await unpackPinned(pins.backends, "LICENSE")).text()],
  ];
  for (const entry of await readdir(join(source, "vendor"), { withFileTypes: true })) {
    if (!entry.isDirectory()) continue;
    const files = VENDORED[entry.name];
    if (!files) throw new UserError(`llama.cpp now vendors ${entry.name}: add its licence to ${import.meta.path}`);
    const terms = files.map(async (file) => `${file}\n\n${await termsIn(join(source, "vendor", entry.name, file))}`);
    licences.push([`llama.cpp/vendor/${entry.name}`, (await Promise.all(terms)).join("\n\n")]);
  }
  return licences;
}

async function llguidanceLicence(): Promise<Licences[number]> {
  const path = join(await llguidanceWheel(), `llguidance-${llguidance.version}.dist-info/licenses/LICENSE`);
  return ["llguidance/LICENSE", await Bun.file(path).text()];
}

async function termsIn(path: string): Promise<string> {
  const text = await Bun.file(path).text();
  if (LICENCE_FILE.test(basename(path))) return text;
  const comments = text.match(/^\/\*[\s\S]*?\*\//gm) ?? [];
  const terms = comments.findLast((comment) => /public domain/i.test(comment));
  if (!terms) throw new UserError(`${path} no longer says that it is in the public domain: check its licence`);
  return terms;
}

interface Package {
  name: string;
  version: string;
  path: string;
  license?: string;
  author?: unknown;
  repository?: unknown;
}

async function packageLicences(): Promise<Licences> {
  const direct = `:root > .prod${TOOLS.map((name) => `:not([name="${name}"])`).join("")}`;
  const packages: Package[] = JSON.parse(await run(["npm", "query", `${direct}, ${direct} .prod`], projectPath()));
  return Promise.all(packages.map(async (each) => [`npm/${each.name}@${each.version}`, await termsOf(each)]));
}

async function termsOf({ name, path, license, author, repository }: Package): Promise<string> {
  const files = (await readdir(path)).filter((file) => LICENCE_FILE.test(file)).sort();
  const bundled = BUNDLED[name];
  if (bundled) files.push(...(await readdir(join(path, bundled))).sort().map((file) => join(bundled, file)));
  if (files.length > 0) return (await Promise.all(files.map((file) => Bun.file(join(path, file)).text()))).join("\n\n");
  if (!license) throw new UserError(`the package ${name} states no licence, so it cannot be shipped`);
  const declared = JSON.stringify({ license, author, repository }, null, 2);
  return `${name} comes without a licence file. Its package.json says:\n${declared}\n`;
}
