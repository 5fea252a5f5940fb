import { describe, expect, test } from "bun:test";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { ENGINE, freePort, type Launch, runEngine, scratchFolder, spawnEngine, until } from "../support/engine.ts";
import { REAL_MODELS, realCheckpoint, realModel, TEST_HUB_CACHE } from "../support/real-models.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { ON_SOFTWARE_DEVICE, SOFTWARE_DRIVER } from "../support/vulkan.ts";
import { begin, resume, TO_TAIL } from "../worker/cache/conversation.ts";
import { cacheFolder } from "../worker/cache/folder.ts";

const dense = await syntheticModel("dense");
const env = { LLAMA_ARG_THREADS: "1", HF_HUB_CACHE: TEST_HUB_CACHE };
const messages = [{ role: "user", content: "Hello" }];

/** Starts the executable with exactly these arguments, as Lemonade does, and polls until it is ready. */
async function launch(line: (port: string) => string[], how: Launch = { env }) {
  const port = `${freePort()}`;
  const child = spawnEngine(line(port), how);
  const log = child.stderr.text();
  const get = (path: string) => fetch(`http://127.0.0.1:${port}${path}`);
  await until(async () => {
    if (child.exitCode !== null) throw new Error(await log);
    return (await get("/health").catch(() => undefined))?.ok;
  });
  async function post(path: string, body: object) {
    const init = { method: "POST", body: JSON.stringify({ model: "Lemonade's own name", ...body }) };
    const response = await fetch(`http://127.0.0.1:${port}${path}`, init);
    return { status: response.status, text: await response.text() };
  }
  return {
    get,
    post,
    async json(path: string, body: object) {
      const { status, text } = await post(path, body);
      expect([status, text]).toEqual([200, text]);
      return JSON.parse(text);
    },
    /** Stops it as Lemonade does, and gives its log. */
    async stop() {
      child.kill("SIGTERM");
      expect(await child.exited).toBe(0);
      expect(await log).not.toMatch(/error/i);
      return log;
    },
    [Symbol.dispose]: () => child.kill(),
  };
}

const stock = (model: string, ...more: string[]) =>
  launch((port) => ["-m", model, "--ctx-size", "1024", "--port", port, "--jinja", "--metrics", ...more]);

describe("the llamacpp recipe", () => {
  test("launch, health, every forwarded text route, stop", async () => {
    const added = `--device CPU --temp 0.7 --top-p=0.8 --top-k 20 --min-p 0 --repeat-penalty 1.05 --presence-penalty 1.5
      --chat-template-kwargs {"enable_thinking":true} --parallel 1 --context-shift --keep 16 --reasoning-format auto
      --no-ui --no-webui --load-mode none --no-mmap -ngl 0 --spec-draft-n-max 3 --spec-draft-p-min 0.5
      --sleep-idle-seconds 600 -b 512 -ub=256`;
    using backend = await stock(dense, ...added.split(/\s+/));
    const thinkingOff = { reasoning_effort: "none", chat_template_kwargs: { enable_thinking: false } };
    const request = { messages, max_tokens: 8, max_completion_tokens: 8, ...thinkingOff };

    const stream = await backend.post("/v1/chat/completions", { ...request, stream: true });
    expect(stream.text).toEndWith("data: [DONE]\n\n");
    const { timings, usage } = await backend.json("/v1/chat/completions", request);
    for (const field of ["prompt_n", "prompt_ms", "predicted_per_second"]) expect(timings[field]).toBeGreaterThan(0);
    expect(timings).toMatchObject({ predicted_n: 8, cache_n: usage.prompt_tokens - 1 });
    expect(usage.prompt_tokens_details.cached_tokens).toBe(timings.cache_n);

    expect((await backend.json("/v1/completions", { prompt: "Hi", max_tokens: 2 })).usage.completion_tokens).toBe(2);
    expect((await backend.json("/v1/responses", { input: "Hi", max_output_tokens: 16 })).object).toBe("response");
    const { tokens } = await backend.json("/tokenize", { content: "A", with_pieces: true });
    expect(tokens).toEqual([{ id: 65, piece: "A" }]);
    expect(await backend.json("/slots/0?action=erase", {})).toMatchObject({ id_slot: 0 });
    expect(await (await backend.get("/slots")).json()).toHaveLength(1);
    expect(await (await backend.get("/metrics")).text()).toMatch(/^llamacpp:tokens_predicted_total [1-9]/m);
    expect((await backend.get("/")).status).toBe(404);

    const overflow = await backend.post("/v1/completions", { prompt: "x".repeat(3000) });
    expect(overflow).toEqual({ status: 400, text: expect.stringContaining("exceeds the available context size") });
    expect((await backend.stop()).match(/^warning.*/gm)).toBeNull();
  });

  test("-hf REPO:QUANT in place of -m", async () => {
    await realCheckpoint("chat");
    using backend = await launch((port) => ["-hf", `${REAL_MODELS.chat}:Q8_0`, "--ctx-size", "512", "--port", port]);
    const question = [{ role: "user", content: "What is the capital of France?" }];
    const reply = await backend.json("/v1/chat/completions", { messages: question, max_tokens: 12, temperature: 0 });
    expect(reply.choices[0].message.content).toContain("Paris");
    await backend.stop();
  });

  test("a huge --ctx-size is lowered, and the log says so", async () => {
    using backend = await stock(dense, "--ctx-size", "1000000000");
    expect((await backend.json("/v1/chat/completions", { messages, max_tokens: 2 })).timings.predicted_n).toBe(2);
    expect(await backend.stop()).toMatch(/1,?000,?000,?000/);
  });

  test("an embedder, with a --ctx-size above its trained length", async () => {
    using backend = await stock((await realModel("embedding")).path, "--ctx-size", "8192", "--embeddings");
    expect((await backend.json("/v1/embeddings", { input: "Hello" })).data[0].embedding).toHaveLength(384);
    await backend.stop();
  });

  test("a reranker", async () => {
    using backend = await stock((await realModel("reranker")).path, "--reranking");
    const documents = ["Bananas are yellow.", "Paris is the capital of France."];
    const { results } = await backend.json("/v1/rerank", { query: "What is the capital of France?", documents });
    expect(results[0].index).toBe(1);
    await backend.stop();
  });

  test.each([
    ["dense", "dense", []],
    ["dense", "dflash", ["--spec-type", "draft-dflash"]],
    ["hybrid", "mtp-head", ["--spec-type", "draft-mtp"]],
    ["hybrid-mtp", undefined, ["--spec-type", "draft-mtp"]],
  ] as const)("%s with the draft model %p and %j drafts", async (target, drafter, type) => {
    const draft = drafter ? ["--model-draft", await syntheticModel(drafter)] : [];
    using backend = await stock(await syntheticModel(target), ...draft, ...type, "--draft-fixed", "3");
    const { timings } = await backend.json("/v1/chat/completions", { messages, max_tokens: 24, temperature: 0 });
    expect(timings.draft_n).toBeGreaterThan(0);
    await backend.stop();
  });

  test("a projector kept off the GPU", async () => {
    const projector = await syntheticModel("mrope-projector");
    using backend = await stock(await syntheticModel("mrope"), "--mmproj", projector, "--no-mmproj-offload");
    expect(await (await backend.get("/props")).json()).toMatchObject({ modalities: { vision: true } });
    await backend.stop();
  });

  test("the HRX line, on a machine without HRX, ends with one line that names the device", async () => {
    const line = ["-m", dense, "--port", "0", "--jinja", "--metrics", "--device", "HRX0", "--parallel", "1"];
    const { code, stderr } = await runEngine(line);
    expect(stderr).toMatch(/^error: .*HRX.*\n$/i);
    expect(code).not.toBe(0);
  });
});

describe("the onebit recipe", () => {
  const line = (port: string, model = dense) => [
    "serve",
    "-m",
    model,
    "--port",
    port,
    "--device",
    "auto",
    "--alias",
    "Qwen-Test",
  ];

  test("version, --print-backend, launch, health, request, stop", async () => {
    expect((await runEngine(["version"])).stdout).toMatch(/^engine \d+\.\d+\.\d+\n$/);
    const asked = await runEngine([...line("0"), "--ctx-size", "512", "--print-backend"], { env });
    expect(asked).toMatchObject({ code: 5, stdout: "" });

    using backend = await launch((port) => [...line(port), "--ctx-size", "512"]);
    expect((await (await backend.get("/v1/models")).json()).data).toMatchObject([{ id: "Qwen-Test" }]);
    const stream = await backend.post("/v1/chat/completions", { messages, max_tokens: 4, stream: true });
    expect(stream.text).toEndWith("data: [DONE]\n\n");
    expect(await backend.stop()).toMatch(/^serving Qwen-Test on http:\/\/127\.0\.0\.1:\d+$/m);
  });

  test("--print-backend and the launch both exit with 3 for a model that does not fit", async () => {
    const huge = ["--ctx-size", "512", "--cache-ram", "1000000000"];
    for (const more of [["--print-backend"], []]) {
      const result = await runEngine([...line("0"), ...huge, ...more], { env });
      expect(result).toMatchObject({ code: 3, stderr: expect.stringMatching(/needs [\d.]+ GiB/) });
    }
  });

  test("--print-backend leaves any other fault to the launch", async () => {
    expect((await runEngine([...line("0", "/no/such.gguf"), "--print-backend"])).code).toBe(5);
  });
});

test("Lemonade's erase frees memory and keeps the disk cache, and anyone else's deletes that too", async () => {
  await using server = await cacheFolder().serve(dense);
  const erase = (headers = {}) => server.post("/slots/0?action=erase", {}, { headers });
  await begin(server, "a");
  await erase({ "user-agent": "lemon.cpp/1.0" });
  expect(await resume(server, "a")).toBe(TO_TAIL);
  await erase();
  expect(await resume(server, "a")).toBe(0);
});

test.skipIf(!SOFTWARE_DRIVER)("the CPU recipe stays off the GPU, under a link beside the Vulkan recipe", async () => {
  const executable = join(scratchFolder(), "engine-cpu");
  symlinkSync(ENGINE, executable);
  const recipes = { LEMONADE_LLAMACPP_CPU_BIN: executable, LEMONADE_LLAMACPP_VULKAN_BIN: ENGINE };
  const onSoftware = { ...ON_SOFTWARE_DEVICE, ...recipes, ENGINE_KERNELS: "off" };
  const logOf = async (executable: string) => {
    using backend = await launch((port) => ["-m", dense, "--ctx-size", "256", "--port", port, "--no-warmup"], {
      executable,
      env: onSoftware,
    });
    return await backend.stop();
  };
  expect(await logOf(executable)).toContain("on CPU");
  expect(await logOf(ENGINE)).toContain("on Vulkan0");
});
