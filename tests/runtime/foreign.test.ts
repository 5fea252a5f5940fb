import { describe, expect, test } from "bun:test";
import { existsSync, mkdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { type Machine, machineWith } from "../backend/double.ts";
import { greedy } from "../backend/traffic.ts";
import { expectAgreement, stepsOf } from "../support/greedy.ts";
import { mappedLibraries, workerOf } from "../support/processes.ts";
import { realModel } from "../support/real-models.ts";
import { scratchFolder, TEST_CACHE } from "../support/scratch.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { until } from "../support/until.ts";
import { begin, resume, TO_TAIL } from "../worker/cache/conversation.ts";
import { folderOf, listed, makeEarlier, NO_COMPILER } from "./earlier.ts";

/** A real llama.cpp whose structs are laid out differently from ours. */
const PACKAGE = "llama.cpp=9222=cpu*";
const PREFIX = join(TEST_CACHE, "llama.cpp-9222");

const DRY = { dry_multiplier: 2, dry_allowed_length: 1 };

async function installed(): Promise<boolean> {
  if (existsSync(join(PREFIX, "conda-meta/history")) && existsSync(join(PREFIX, "lib/libllama.so"))) return true;
  if (!Bun.which("micromamba")) return false;
  const command = ["micromamba", "create", "--yes", "--quiet", "--prefix", PREFIX, "--channel", "conda-forge", PACKAGE];
  return (await Bun.spawn(command, { stdout: "ignore" }).exited) === 0;
}

const available = await installed();
if (!available)
  console.warn(`Skipping the foreign runtime's tests: micromamba cannot install conda-forge's ${PACKAGE}`);

describe.skipIf(!available)("conda-forge's llama.cpp build 9222", async () => {
  const machine = await machineWith();
  const dense = ["-m", await syntheticModel("dense"), "-c", "2048"];

  /** Its replies under settings that it has in other places than the built-in llama.cpp, or under other names. */
  async function stepsOn(on: Machine, runtime: string) {
    const flags = [...dense, "--no-mmap", "--rope-freq-base", "500", "-ctk", "f32", "-ctv", "f32", "-fa", "off"];
    await using server = await on.serve([...flags, "--runtime", runtime], NO_COMPILER);
    expect(mappedLibraries(workerOf(server))).not.toContain(".gguf");
    return stepsOf((await greedy(server, "a b a b", 24, DRY)).completion_probabilities);
  }

  /** Makes the runtime an earlier release's, whose manifest does not lead to the install. */
  async function makeEarlierElsewhere(folder: string, options?: { keepsBridge: boolean }) {
    await makeEarlier(folder, options);
    const lib = join(scratchFolder(), "lib");
    symlinkSync(join(PREFIX, "lib"), lib);
    const file = Bun.file(join(folder, "runtime.json"));
    await file.write(JSON.stringify({ ...(await file.json()), libraryPath: [lib] }));
  }

  test("gets a bridge compiled for it from a source tree, from which a later release learns its layout", async () => {
    const tree = scratchFolder();
    mkdirSync(join(tree, "common"));
    for (const folder of ["include", "lib"]) symlinkSync(join(PREFIX, folder), join(tree, folder));
    const other = await machineWith();
    expect((await other.run(["runtime", "add", "conda", tree])).stderr).toContain("compiling the bridge");
    const compiled = await stepsOn(other, "conda");
    expect(compiled).toHaveLength(24);

    await makeEarlierElsewhere(folderOf(other, "conda"), { keepsBridge: true });
    const file = Bun.file(join(folderOf(other, "conda"), "runtime.json"));
    await file.write((await file.text()).replace('"capabilities":[', '$&"vision",'));
    const { folder, stderr } = await listed(other);
    expect(folder, stderr).toContain("bridge-");
    // The built-in part for vision cannot serve another layout.
    expect(stderr).toContain("the runtime conda now goes without vision");
    expect(existsSync(join(folder, "headers.tar.gz"))).toBe(false);
    expect(await stepsOn(other, "conda")).toEqual(compiled);
  });

  test("is migrated with no compiler, through its install's headers or else its stored adaptation", async () => {
    const other = await machineWith();
    await other.run(["runtime", "add", "conda", PREFIX], NO_COMPILER);
    const [fresh, expected] = [await listed(other), await stepsOn(other, "conda")];
    for (const [age, findsHeaders] of [
      [makeEarlier, true],
      [makeEarlierElsewhere, false],
    ] as const) {
      await age(folderOf(other, "conda"));
      const { folder, traits, capabilities } = await listed(other);
      expect([traits, capabilities]).toEqual([fresh.traits, fresh.capabilities]);
      expect(existsSync(join(folder, "headers.tar.gz"))).toBe(findsHeaders);
      expect(await stepsOn(other, "conda")).toEqual(expected);
      rmSync(folder, { recursive: true });
    }
  });

  test("is recognised without its headers, and gets the adaptation that they give", async () => {
    const tree = scratchFolder();
    symlinkSync(join(PREFIX, "lib"), join(tree, "lib"));
    const other = await machineWith();
    const adaptationWith = async (...flags: string[]) => {
      const { code, stderr } = await other.run(["runtime", "add", "conda", tree, ...flags], NO_COMPILER);
      expect(code, stderr).toBe(0);
      return (await Bun.file(join(folderOf(other, "conda"), "runtime.json")).json()).adaptation;
    };
    expect(await adaptationWith()).toEqual({ ...(await adaptationWith("--headers", PREFIX)), dryTakesContext: true });
  });

  test("is added with no compiler, with the parts of the bridge that its headers allow", async () => {
    const { stdout, stderr, code } = await machine.run(["runtime", "add", "conda", PREFIX], NO_COMPILER);
    expect(code, stderr).toBe(0);
    expect(stdout).toMatch(/cpu +CPU +conda/);
    const [, added] = JSON.parse((await machine.run(["runtime", "list", "--json"])).stdout);
    expect(added).toMatchObject({ capabilities: ["adapters", "core", "forced", "node", "outputs"] });
    expect(added.traits).toMatchObject({ attention: "pool", lazyTensors: false, readsStamp: false, asksNodes: false });
  });

  test("serves a real model", async () => {
    const { path } = await realModel("chat", "Q8_0");
    await using server = await machine.serve(["-m", path, "--runtime", "conda", "-c", "1024"]);
    const messages = [{ role: "user" as const, content: "What is the capital of France?" }];
    const reply = await server.openai.chat.completions.create({
      model: "any",
      messages,
      temperature: 0,
      max_tokens: 12,
    });
    expect(reply.choices[0].message.content).toContain("Paris");
  });

  test("takes the settings that it has in other places, or under other names", async () => {
    expectAgreement(await stepsOn(machine, "conda"), await stepsOn(machine, "built-in"));
  });

  test("gives a request the same numbers with --no-kv-unified, whatever else is cached", async () => {
    await using server = await machine.serve([...dense, "--runtime", "conda", "--no-kv-unified"]);
    const round = async () => {
      const replies = [];
      for (const topic of "abcdefghij") {
        const reply = await greedy(server, `Tell a story about ${topic.repeat(6)}.`, 24, { seed: 7 });
        replies.push(reply.completion_probabilities);
      }
      return replies;
    };
    // After this round, each prompt finds the same part of itself cached every time.
    await round();
    const expected = await round();
    expect(expected.flat().length).toBeGreaterThan(100);
    expect([await round(), await round()]).toEqual([expected, expected]);
  });

  test("has a state format of its own, which is cut and joined all the same", async () => {
    const flags = ["--runtime", "conda", "-c", "2560", "-np", "2", "--cache-disk", "256"];
    const serve = (layout: string) => machine.serve([...dense, ...flags, layout]);
    await using first = await serve("--no-kv-unified");
    await begin(first, "a");
    await first.stop();
    // The last server also finds the next turn's 20 tokens, which the one before it saved.
    for (const [layout, restored] of [
      ["--kv-unified", TO_TAIL],
      ["--no-kv-unified", TO_TAIL + 20],
    ] as const) {
      await using server = await serve(layout);
      expect(await resume(server, "a")).toBe(restored);
    }
  });

  test("is refused a context that does not fit, by the built-in runtime's estimate", async () => {
    const huge = ["-c", "131072", "--cache-ram", `${2 ** 20}`, "--no-kv-unified"];
    const [own, borrowed] = await Promise.all(
      ["built-in", "conda"].map((runtime) => machine.run(["route", ...dense, ...huge, "--runtime", runtime])),
    );
    const need = (text: string) => text.match(/needs .* at --ctx-size \d+/)?.[0];
    expect(need(borrowed.stderr)).toBe(need(own.stderr) ?? "a refusal");
    expect(borrowed.code).toBe(3);
  });

  test("is refused a Hadamard-rotated file, which it would not rotate", async () => {
    const stamped = ["-m", await syntheticModel("dense", { type: "Q4_0", hadamard: true })];
    const { stderr, code } = await machine.run(["route", ...stamped, "--runtime", "conda"]);
    expect(stderr).toContain("cpu (runtime conda) does not rotate");
    expect(code).toBe(1);
  });

  test("is refused a drafter, and says why", async () => {
    const { stderr } = await machine.run([
      "route",
      ...dense,
      "--runtime",
      "conda",
      "--dflash",
      await syntheticModel("dflash"),
    ]);
    expect(stderr).toContain("the runtime conda lacks drafting with a model");
  });

  test("hands over no state that the built-in runtime cannot read, and the reply is still right", async () => {
    await using server = await machine.serve([...dense, "--device", "cpu", "--prefill-device", "cpu"]);
    await until(() => server.log().includes("--prefill-device cpu is not used"));
    const prompt = "river stone ".repeat(600);
    const [reply, own] = [await greedy(server, prompt, 6), await greedy(server, prompt, 6, { cache_prompt: false })];
    expectAgreement(stepsOf(reply.completion_probabilities), stepsOf(own.completion_probabilities));
    expect(await server.metric("engine_worker_restarts_total")).toBe(0);
  });
});
