import { expect, spyOn, test } from "bun:test";
import { existsSync, readdirSync, realpathSync } from "node:fs";
import { basename, join } from "node:path";
import { withDefaultModel } from "../../../scripts/default-model.ts";
import { findModel } from "../../../src/models/hub/find.ts";
import { lockBlob } from "../../../src/models/hub/lock.ts";
import { secondsAskedFor } from "../../../src/models/hub/retry.ts";
import { hubSettings } from "../../../src/models/hub/settings.ts";
import { follow, scratchFolder, spawnEngine, until } from "../../support/engine.ts";
import { mockHub } from "./mock-hub.ts";

const WEIGHTS = "0123456789".repeat(100);
const MODEL = { repository: "owner/model" };
const hubWith = (files = {}) => mockHub({ "owner/model": { "m-Q8_0.gguf": WEIGHTS, ...files } });
const textOf = ({ folder }: { folder: string }) => Bun.file(join(folder, "m-Q8_0.gguf")).text();

test("a download is laid out as Hugging Face's own tools lay it out", async () => {
  await using mock = hubWith({ "a.md": "a", "b.md": "b", "with space/mmproj-F16.gguf": "eyes" });
  const { folder, selection } = await findModel(mock.hub, MODEL);
  const root = join(mock.hub.cache, "models--owner--model");
  expect(selection).toMatchObject({ model: "m-Q8_0.gguf", projector: "with space/mmproj-F16.gguf" });
  expect(folder).toBe(join(root, "snapshots", await Bun.file(join(root, "refs/main")).text()));
  expect(realpathSync(join(folder, "m-Q8_0.gguf"))).toBe(join(root, "blobs", Bun.SHA256.hash(WEIGHTS, "hex")));
  expect(readdirSync(join(root, "blobs"))).toHaveLength(2);
});

test("a downloaded model is found with no network, in any letter case", async () => {
  await using mock = hubWith();
  await expect(findModel({ ...mock.hub, offline: true }, MODEL)).rejects.toThrow("unset HF_HUB_OFFLINE");
  const first = await findModel(mock.hub, MODEL);
  await mock.stop();
  expect(await findModel(mock.hub, { repository: "Owner/Model" })).toEqual(first);
  await expect(findModel(mock.hub, { ...MODEL, quantization: "Q4_0" })).rejects.toThrow("cannot be fetched from");
});

test("a stray file among a repository's snapshots is ignored", async () => {
  await using mock = hubWith();
  const first = await findModel(mock.hub, MODEL);
  await Bun.write(join(first.folder, "../.DS_Store"), "Finder");
  expect(await findModel(mock.hub, MODEL)).toEqual(first);
});

test("a download that breaks off goes on from where it was", async () => {
  await using mock = hubWith();
  mock.faults.cutAfter = 200;
  expect(await textOf(await findModel(mock.hub, MODEL))).toBe(WEIGHTS);
  expect(mock.downloads.map(({ from }) => from)).toEqual([0, 200, 400, 600, 800]);
});

test.each([
  [false, 300],
  [true, 0],
])("a later run resumes, or starts afresh where ranges are ignored (%p)", async (noRanges, from) => {
  await using mock = hubWith();
  Object.assign(mock.faults, { cutAfter: 300, failAfter: 1 });
  await expect(findModel(mock.hub, MODEL)).rejects.toThrow("503");
  Object.assign(mock.faults, { cutAfter: undefined, failAfter: undefined, noRanges });
  expect(await textOf(await findModel(mock.hub, MODEL))).toBe(WEIGHTS);
  expect(mock.downloads.map((download) => download.from)).toEqual([0, from]);
});

test("a damaged download is refused and not kept", async () => {
  await using mock = hubWith();
  mock.faults.corrupt = true;
  await expect(findModel(mock.hub, MODEL)).rejects.toThrow("checksum");
  mock.faults.corrupt = false;
  expect(await textOf(await findModel(mock.hub, MODEL))).toBe(WEIGHTS);
});

test("a model whose projector did not arrive does not count as downloaded", async () => {
  await using mock = hubWith({ "mmproj-F16.gguf": "eyes" });
  mock.faults.failAfter = 1;
  await expect(findModel(mock.hub, MODEL)).rejects.toThrow("503");
  await expect(findModel({ ...mock.hub, offline: true }, MODEL)).rejects.toThrow("not downloaded");
});

test("two downloads of one model at once fetch it once", async () => {
  await using mock = hubWith();
  const both = await Promise.all([findModel(mock.hub, MODEL), findModel(mock.hub, MODEL)]);
  expect(await Promise.all(both.map(textOf))).toEqual([WEIGHTS, WEIGHTS]);
  expect(mock.downloads).toHaveLength(1);
});

test("a blob that another tool holds the lock of is waited for, and not fetched again", async () => {
  await using mock = hubWith();
  const checksum = Bun.SHA256.hash(WEIGHTS, "hex");
  const lock = join(mock.hub.cache, ".locks/models--owner--model", `${checksum}.lock`);
  await Bun.write(lock, "");
  const other = Bun.spawn(["flock", lock, "sh", "-c", "echo held; cat"], { stdin: "pipe" });
  await other.stdout.getReader().read();
  const found = findModel(mock.hub, MODEL);
  const blobs = join(mock.hub.cache, "models--owner--model/blobs");
  await until(() => existsSync(blobs));
  await Bun.sleep(200);
  await Bun.write(join(blobs, checksum), WEIGHTS);
  await other.stdin.end();
  expect(await textOf(await found)).toBe(WEIGHTS);
  expect(mock.downloads).toEqual([]);
});

test("other tools find a blob locked while it is held, and free after", async () => {
  const path = join(scratchFolder(), "a.lock");
  const isFree = () => Bun.spawnSync(["flock", "-n", path, "true"]).success;
  const lock = await lockBlob(path, "a");
  expect(isFree()).toBe(false);
  await lock[Symbol.asyncDispose]();
  expect(isFree()).toBe(true);
});

test("a blob is locked on a system that has no flock program", async () => {
  await using mock = hubWith();
  const lock = join(mock.hub.cache, ".locks/models--owner--model", `${Bun.SHA256.hash(WEIGHTS, "hex")}.lock`);
  const held = await lockBlob(lock, "a");
  const pull = spawnEngine(["pull", "owner/model"], { env: { ...mock.env, PATH: scratchFolder() } });
  const said = follow(pull.stderr);
  await until(() => said().includes("Waiting for another program") || pull.exitCode !== null);
  expect([pull.exitCode, mock.downloads]).toEqual([null, []]);
  await held[Symbol.asyncDispose]();
  expect([await pull.exited, mock.downloads.length]).toEqual([0, 1]);
});

test("a hub that stays busy is asked four times, and then the user is told how long to wait", async () => {
  await using mock = hubWith();
  mock.refusals.push(...Array(5).fill({ "retry-after": "0" }));
  await expect(findModel(mock.hub, MODEL)).rejects.toThrow("try again in 0 s");
  expect(mock.refusals).toHaveLength(1);
});

test("a wait that the hub asks for is kept, for a listing and for a file, unless it is too long", async () => {
  await using mock = hubWith();
  mock.refusals.push({ "retry-after": "3600" });
  await expect(findModel(mock.hub, MODEL)).rejects.toThrow("try again in 3600 s");
  mock.refusals.push({ "retry-after": "2" }, undefined, undefined, { ratelimit: '"resolvers";r=0;t=7' });
  using sleep = spyOn(Bun, "sleep").mockResolvedValue();
  expect(await textOf(await findModel(mock.hub, MODEL))).toBe(WEIGHTS);
  expect(sleep.mock.calls).toEqual([[2000], [7000]]);
  const later = new Date(Date.now() + 100_000).toUTCString();
  expect(secondsAskedFor(new Headers({ "retry-after": later }))).toBeWithin(50, 101);
  expect(secondsAskedFor(new Headers({ ratelimit: '"api";r=9;t=7' }))).toBeUndefined();
});

test("a projector that was left out is fetched when it is first wanted", async () => {
  await using mock = hubWith({ "mmproj-F16.gguf": "eyes" });
  const fetched = () => mock.downloads.map(({ path }) => path);
  await findModel(mock.hub, MODEL, { projector: false });
  await findModel(mock.hub, MODEL, { projector: false });
  expect((await findModel({ ...mock.hub, offline: true }, MODEL)).selection.files).toEqual(["m-Q8_0.gguf"]);
  expect(fetched()).toEqual(["m-Q8_0.gguf"]);
  expect((await findModel(mock.hub, MODEL)).selection).toMatchObject({ projector: "mmproj-F16.gguf" });
  expect(fetched()).toEqual(["m-Q8_0.gguf", "mmproj-F16.gguf"]);
});

test("a refresh fetches only what changed, and leaves other quantizations usable", async () => {
  await using mock = hubWith({ "m-Q4_0.gguf": "small", "mmproj-F16.gguf": "eyes" });
  await findModel(mock.hub, { ...MODEL, quantization: "Q4_0" });
  await findModel(mock.hub, MODEL, { refresh: true });
  mock.repositories["owner/model"]["m-Q8_0.gguf"] = "newer";
  expect(await textOf(await findModel(mock.hub, MODEL))).toBe(WEIGHTS);
  await findModel(mock.hub, MODEL, { refresh: true });
  expect(await textOf(await findModel(mock.hub, MODEL))).toBe("newer");
  await findModel(mock.hub, { ...MODEL, quantization: "Q4_0" });
  expect(mock.downloads.map(({ path }) => basename(path, ".gguf"))).toEqual([
    "m-Q4_0",
    "mmproj-F16",
    "m-Q8_0",
    "m-Q8_0",
  ]);
});

test("the token, from its variable or its file, goes to the hub and not to where that redirects", async () => {
  await using mock = hubWith();
  mock.faults.token = "secret";
  await expect(findModel(mock.hub, MODEL)).rejects.toThrow("set HF_TOKEN");
  await findModel(hubSettings({ ...mock.env, HF_TOKEN: "secret" }), MODEL);
  await Bun.write(join(mock.env.HF_HOME, "token"), "secret\n");
  await findModel(mock.hub, MODEL, { refresh: true });
  expect(mock.downloads.map(({ authorization }) => authorization)).toEqual([null]);
});

test("what cannot be pulled says why", async () => {
  await using mock = hubWith({ "m-Q4_0.gguf": "small" });
  await expect(findModel(mock.hub, { repository: "owner/other" })).rejects.toThrow("404 for owner/other");
  await expect(findModel(mock.hub, { ...MODEL, quantization: "Q5_0" })).rejects.toThrow("choose from Q4_0, Q8_0");
  await Bun.write(mock.hub.cache, "a file");
  await expect(findModel(mock.hub, MODEL)).rejects.toThrow("point HF_HOME");
  mock.repositories["owner/model"]["../../m-Q4_K_M.gguf"] = "outside";
  await expect(findModel(mock.hub, MODEL)).rejects.toThrow("bad name");
});

test("npm start takes the default model, the fallback where the hub refuses that, or the user's own", async () => {
  await using mock = mockHub({});
  const original = process.env;
  process.env = { ...original, ...mock.env };
  try {
    expect(await withDefaultModel(["-t", "1"])).toEqual(["-hf", "HuggingFaceTB/SmolLM2-135M-Instruct", "-t", "1"]);
    mock.repositories["Qwen/Qwen3-0.6B-GGUF"] = { "Qwen3-0.6B-Q8_0.gguf": WEIGHTS };
    expect(await withDefaultModel([])).toEqual(["-hf", "Qwen/Qwen3-0.6B-GGUF"]);
    expect(await withDefaultModel(["--model=own.gguf"])).toEqual(["--model=own.gguf"]);
  } finally {
    process.env = original;
  }
});

test.each([[["model.safetensors-00001-of-00001.safetensors"]], [["layers-0.safetensors", "outside.safetensors"]]])(
  "a checkpoint's shards %j are those that its index names",
  async (shards) => {
    const index = JSON.stringify({ weight_map: Object.fromEntries(shards.map((shard) => [`in ${shard}`, shard])) });
    const settings = { "config.json": "{}", "tokenizer.json": "[]", "model.safetensors.index.json": index };
    const stale = { "model-00001-of-00001.safetensors": "from an earlier save" };
    await using mock = mockHub({
      "owner/model": { ...settings, ...stale, ...Object.fromEntries(shards.map((shard) => [shard, shard])) },
      "owner/partial": { ...settings, ...stale },
    });
    const pulled = await findModel(mock.hub, MODEL);
    expect(readdirSync(pulled.folder).sort()).toEqual([...Object.keys(settings), ...shards].sort());
    expect((await findModel({ ...mock.hub, offline: true }, MODEL)).folder).toBe(pulled.folder);
    await expect(findModel(mock.hub, { repository: "owner/partial" })).rejects.toThrow("neither a GGUF file nor");
  },
);
