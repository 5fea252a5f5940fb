import { describe, expect, test } from "bun:test";
import { copyFileSync, cpSync, existsSync, mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { BlobReader, BlobWriter, ZipWriter } from "@zip.js/zip.js";
import { WINDOWS_EXECUTABLE } from "../../scripts/build/executable.ts";
import { buildLlama } from "../../scripts/build/llama.ts";
import { MINGW_COMPILER, WINDOWS } from "../../scripts/build/platform.ts";
import { buildRuntime } from "../../scripts/build/runtime.ts";
import { run } from "../../scripts/build/shell.ts";
import { mockHub } from "../models/hub/mock-hub.ts";
import { PORT } from "../server/outside/rig.ts";
import { freePort, runEngine, type Server, spawnEngine, startServer, until } from "../support/engine.ts";
import { mixture } from "../support/mixtures.ts";
import { startNode } from "../support/nodes.ts";
import { pdf } from "../support/pdf.ts";
import { disc } from "../support/pictures.ts";
import { realModel } from "../support/real-models.ts";
import { NO_VOICE, spoken } from "../support/speech.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { ON_SOFTWARE_DEVICE, SOFTWARE_DRIVER } from "../support/vulkan.ts";
import { account, NO_WINE, onDrive } from "./wine.ts";

const GREEDY = { model: "", temperature: 0, max_tokens: 16 };
const QUESTIONS = [
  "What is the capital of France?",
  "Count from one to ten.",
  "Repeat this: größer 中文",
  "What is 2 + 2?",
];

const ask = (content) => ({ ...GREEDY, messages: [{ role: "user", content }] });
const answer = async ({ openai }: Server, content, more = {}) =>
  (await openai.chat.completions.create({ ...ask(content), ...more })).choices[0].message.content;

async function streamed({ openai }: Server, content: string, more = {}, onChunk = () => {}): Promise<string> {
  let text = "";
  for await (const { choices } of await openai.chat.completions.create({ ...ask(content), ...more, stream: true })) {
    text += choices[0].delta.content ?? "";
    onChunk();
  }
  return text;
}

async function onLinux(content: string): Promise<string> {
  await using server = await startServer(["-m", await syntheticModel("dense")]);
  return await answer(server, content);
}

/** A copy of a file in an account's folder, as Windows spells it. */
function place(home: string, file: string, name: string): string {
  copyFileSync(file, join(home, name));
  return onDrive(join(home, name));
}

describe.skipIf(NO_WINE)("engine.exe, under Wine", () => {
  test("gives Linux's greedy replies, whole, streamed and in parallel, and Ctrl-C stops it", async () => {
    const { path } = await realModel("chat");
    const { home, launch, processes } = await account();
    await using linux = await startServer(["-m", path, "-c", "1024"]);
    await using windows = await startServer(["-m", place(home, path, "modèle 模型.gguf"), "-c", "1024"], launch);
    const expected = [];
    for (const question of QUESTIONS) expected.push(await answer(linux, question));
    expect(await answer(windows, QUESTIONS[0])).toBe(expected[0]);
    expect(await Promise.all(QUESTIONS.map((question) => streamed(windows, question)))).toEqual(expected);
    const fifteens = { prompt: "A number:", json_schema: { type: "integer", multipleOf: 15, minimum: 1, maximum: 29 } };
    expect((await windows.json("/completion", fifteens)).content).toBe("15");
    const run = { content: "a".repeat(200_000) };
    expect(await windows.json("/tokenize", run)).toEqual(await linux.json("/tokenize", run));
    expect((await windows.openai.models.list()).data[0].id).toBe("modèle 模型");
    const script = await (await fetch(`${windows.url}/page.js`)).text();
    expect(script).toContain("engine-chats");

    windows.child.kill("SIGINT");
    expect(await windows.child.exited).toBe(0);
    await until(() => processes("engine.exe").length === 0);
  });

  test("a stream outlives its killed worker, and no child outlives a killed server", async () => {
    const { launch, processes } = await account();
    await using server = await startServer(
      ["-m", onDrive(await syntheticModel("dense")), "--spec-type", "none"],
      launch,
    );
    const long = { max_tokens: 3000, grammar: 'root ::= "abcdefghij"{200}' };
    const victims = processes("__worker");
    expect(victims).toHaveLength(1);
    expect(await streamed(server, "Hi", long, () => victims.splice(0).map((pid) => process.kill(pid, "SIGKILL")))).toBe(
      "abcdefghij".repeat(200),
    );
    expect(await server.metric("engine_worker_restarts_total")).toBe(1);

    // A worker that stands still cannot see its pipes close, so only the job object ends it.
    const [worker] = processes("__worker");
    process.kill(worker, "SIGSTOP");
    server.child.kill("SIGKILL");
    await until(() => processes("engine.exe").length === 0);
  });

  test("Lemonade's two command lines start it, and the disk cache outlives its TerminateProcess", async () => {
    const { home, launch } = await account();
    const model = onDrive((await realModel("chat", "Q8_0")).path);
    const prompt = "The sea is wide and the ship is small. ".repeat(70);
    const cached = [];
    for (const line of [
      ["-m", model, "--ctx-size", "2048", "--jinja", "--metrics"],
      ["serve", "-m", model, "--ctx-size", "2048", "--device", "cpu"],
    ]) {
      const port = freePort();
      const child = spawnEngine([...line, "--port", `${port}`], launch);
      try {
        await until(async () => (await fetch(`http://127.0.0.1:${port}/health`).catch(() => undefined))?.ok);
        const reply = await fetch(`http://127.0.0.1:${port}/completion`, {
          method: "POST",
          body: JSON.stringify({ prompt, n_predict: 1 }),
        });
        cached.push((await reply.json()).tokens_cached);
        const prompts = join(home, "cache/prompts");
        await until(
          () =>
            existsSync(prompts) &&
            readdirSync(prompts, { recursive: true }).filter((name) => name.endsWith(".kv")).length >= 2,
        );
      } finally {
        child.kill("SIGKILL");
        await child.exited;
      }
    }
    expect(cached[0]).toBe(0);
    expect(cached[1]).toBeGreaterThanOrEqual(256);
    expect((await runEngine(["serve", "-m", model, "--print-backend"], launch)).code).toBe(5);
    expect((await runEngine(["cache", "--json"], launch)).stdout).toContain("SmolLM2");
  });

  test("swaps the models of a folder and a config, sees an image and reads a PDF", async () => {
    const { home, launch } = await account();
    mkdirSync(join(home, "mes modèles/sous"), { recursive: true });
    for (const name of ["same.gguf", "sous/same.gguf"])
      place(home, await syntheticModel("hybrid"), `mes modèles/${name}`);
    place(home, await syntheticModel("mrope"), "yeux é.gguf");
    const projector = place(home, await syntheticModel("mrope-projector"), "投影.gguf");
    const eyes = { path: ".\\yeux é.gguf", flags: `--mmproj "${projector}"` };
    await Bun.write(join(home, "réglages.json"), `\ufeff${JSON.stringify({ models: { eyes } })}\r\n`);
    const places = ["--models", onDrive(join(home, "mes modèles")), "--config", onDrive(join(home, "réglages.json"))];
    await using server = await startServer([...places, "--max-loaded", "1", "-c", "1024"], launch);
    const states = async () =>
      (await server.openai.models.list()).data.map(({ id, status }) => `${id} ${status.value}`);

    const first = await answer(server, "Hi", { model: "same" });
    const image = (colour) => [
      { type: "image_url", image_url: { url: `data:image/png;base64,${disc(colour).toString("base64")}` } },
    ];
    expect(await answer(server, image("red"), { model: "eyes" })).not.toBe(
      await answer(server, image("blue"), { model: "eyes" }),
    );
    expect(await states()).toEqual(["eyes loaded", "same unloaded", "sous/same unloaded"]);
    expect(await answer(server, "Hi", { model: "sous/same" })).toBe(first);
    const file = { type: "file", file: { file_data: pdf(["Hello there"]).toString("base64") } };
    expect((await server.json("/apply-template", { ...ask([file]), model: "sous/same" })).prompt).toContain(
      "Hello there",
    );
  });

  test("downloads from a hub, serves, quantizes and removes", async () => {
    const bytes = await Bun.file(await syntheticModel("dense")).bytes();
    await using hub = mockHub({
      "org/tiny": { "F16/tiny-F16.gguf": bytes, "tiny-Q8_0.gguf": Buffer.concat([bytes, Buffer.alloc(32)]) },
    });
    const { home, launch } = await account({ HF_ENDPOINT: hub.env.HF_ENDPOINT });
    const command = async (...args: string[]) => {
      const { code, stdout, stderr } = await runEngine(args, launch);
      expect([code, stderr]).toEqual([0, stderr]);
      return stdout.trim();
    };
    {
      await using server = await startServer(["-hf", "org/tiny:F16"], launch);
      expect(await answer(server, "Hi")).toBe(await onLinux("Hi"));
    }
    const downloaded = await command("pull", "org/tiny:Q8_0");
    const output = onDrive(join(home, "petit 小.gguf"));
    await command("quantize", downloaded, output, "--type", "q4_0", "--hadamard");
    expect(await command("run", output, "Hi", "-n", "5", "--temp", "0")).not.toBe("");
    await command("rm", "org/tiny:F16");
    expect(JSON.parse(await command("list", "--json")).map(({ name }) => name)).toEqual(["org/tiny:Q8_0"]);
    expect(readdirSync(join(home, "hub/models--org--tiny/blobs"))).toHaveLength(1);
  });

  test("starts an outside server from llama-swap's config, which ends when the server is killed", async () => {
    const { home, launch, processes } = await account();
    const model = place(home, await syntheticModel("dense"), "dehors é.gguf");
    const cmd = `${onDrive(WINDOWS_EXECUTABLE)} serve -t 1 --alias inner -m "${model}" --port ${PORT}`;
    await Bun.write(join(home, "config.yaml"), Bun.YAML.stringify({ models: { inner: { cmd } } }));
    await using server = await startServer(["--config", onDrive(join(home, "config.yaml"))], launch);
    expect(await answer(server, "Hi", { model: "inner" })).toBe(await onLinux("Hi"));
    expect(processes("--alias")).not.toEqual([]);
    server.child.kill("SIGKILL");
    await until(() => processes("engine.exe").length === 0);
  });

  // Wine reaches Vulkan through its display driver.
  test.skipIf(!SOFTWARE_DRIVER || !Bun.which("Xvfb"))("our kernels serve on Mesa's software device", async () => {
    await using display = Bun.spawn(["Xvfb", "-displayfd", "1"], { stderr: "ignore" });
    const number = Buffer.from((await display.stdout.getReader().read()).value)
      .toString()
      .trim();
    const { launch } = await account({ ...ON_SOFTWARE_DEVICE, DISPLAY: `:${number}` }, "with-display");
    const model = onDrive((await realModel("chat", "Q8_0")).path);
    await using server = await startServer(["-m", model, "-c", "512", "--warm", "off", "--kernels", "on"], launch);
    expect(server.log()).toContain("on Vulkan0 (llvmpipe");
    const reply = await server.json("/completion", {
      prompt: "The capital of France is",
      n_predict: 1,
      temperature: 0,
    });
    expect(reply.content).toBe(" Paris");
  });

  test("a zip of llama.cpp's DLLs becomes a runtime, unless its parameters are laid out differently", async () => {
    const { home, launch } = await account();
    const build = join(home, "build");
    cpSync(join(await buildLlama(WINDOWS), "lib"), build, { recursive: true });
    const zip = new ZipWriter(new BlobWriter(), { level: 1, useWebWorkers: false });
    for (const name of readdirSync(build)) await zip.add(`llama/${name}`, new BlobReader(Bun.file(join(build, name))));
    await zip.add("llama/rocblas/library/kernel.dat", new BlobReader(new Blob(["kernel"])));
    await Bun.write(join(home, "rocm.zip"), await zip.close());
    const added = await runEngine(["runtime", "add", "rocm", onDrive(join(home, "rocm.zip"))], launch);
    expect([added.code, added.stderr]).toEqual([0, expect.stringContaining("added the runtime rocm")]);
    expect(await Bun.file(join(home, "data/runtimes/rocm/rocblas/library/kernel.dat")).text()).toBe("kernel");
    await using server = await startServer(["-m", onDrive(await syntheticModel("dense")), "--runtime", "rocm"], launch);
    expect(await answer(server, "Hi")).toBe(await onLinux("Hi"));

    await run([
      MINGW_COMPILER,
      "-shared",
      "-x",
      "c",
      join(import.meta.dir, "other-layout-double.c"),
      "-o",
      join(build, "llama.dll"),
    ]);
    expect((await runEngine(["runtime", "add", "other", onDrive(build)], launch)).stderr).toContain(
      "lays its parameters out differently",
    );
  });

  test("its libraries ask only for the system's and the driver's", async () => {
    const folder = await buildRuntime({ vulkan: true, platform: WINDOWS });
    const own = readdirSync(folder).filter((name) => name.endsWith(".dll"));
    const listing = await run(["x86_64-w64-mingw32-objdump", "-p", ...own], folder);
    const imports = [...listing.matchAll(/DLL Name: (.+)/g)].map(([, name]) => name.toLowerCase());
    const others = [...new Set(imports)].filter((name) => !own.includes(name)).sort();
    // Windows 10 has all of these but Vulkan's. The names that start with `api-ms-win-` stand for parts of the others.
    const expected = ["advapi32", "bcryptprimitives", "kernel32", "msvcrt", "ntdll", "ucrtbase", "vulkan-1", "ws2_32"];
    expect(others.filter((name) => !name.startsWith("api-ms-win-"))).toEqual(expected.map((name) => `${name}.dll`));
  });

  test("reads a mixture's experts from its file, with the resident model's reply", async () => {
    const { home, launch } = await account();
    const flags = ["-m", place(home, await mixture("mixed-types"), "mélange.gguf"), "-c", "1024", "-ub", "32"];
    await using resident = await startServer(flags, launch);
    await using cached = await startServer([...flags, "--expert-cache", "8"], launch);
    expect(cached.log()).toContain("experts are read from disk");
    expect(await answer(cached, "Hi")).toBe(await answer(resident, "Hi"));
  });

  test("is a node for a server on Linux and one on Windows, and keeps their weights", async () => {
    const { home, launch } = await account();
    const path = await syntheticModel("dense");
    await using node = await startNode([], launch);
    for (const [model, how] of [[path], [onDrive(path), launch]]) {
      await using server = await startServer(
        ["-m", model, "-c", "1024", "--device", "cpu", "--rpc", node.endpoint],
        how,
      );
      expect(await answer(server, "Hi")).toBe(await onLinux("Hi"));
    }
    expect(readdirSync(join(home, "cache/node"))).not.toBeEmpty();
  });

  test.skipIf(NO_VOICE)("turns speech into text", async () => {
    const { home, launch } = await account();
    await using server = await startServer(
      ["-m", place(home, (await realModel("speech")).path, "écoute.gguf")],
      launch,
    );
    const file = await spoken("The weather is very nice today", "mp3");
    expect((await server.openai.audio.transcriptions.create({ model: "", file, language: "en" })).text).toContain(
      "very nice today",
    );
  });
});
