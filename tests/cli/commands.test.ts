import { describe, expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { COMMANDS } from "../../src/cli/commands.ts";
import { commandGroup, flagCommand, JSON_OUTPUT } from "../../src/cli/flags/command.ts";
import { MODEL_SOURCE } from "../../src/cli/flags/model-flags.ts";
import { mockHub } from "../models/hub/mock-hub.ts";
import { runEngine, scratchFolder } from "../support/engine.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

const ALL = COMMANDS.flatMap((command) => [command, ...command.subcommands]);

describe.each(ALL.map((command) => [command.name, command] as const))("engine %s", (_, command) => {
  test("it suggests the flag that was meant, and takes a switch's value as llama-server does", async () => {
    await expect(command.start(["--verbos"])).rejects.toThrow("unknown flag --verbos: did you mean --verbose?");
    await expect(command.start(["--log_verbose=maybe"])).rejects.toThrow('takes on or off, not "maybe"');
  });

  test("no spelling has two meanings", () => {
    const spellings = command.flags.flatMap((flag) => flag.spellings.map((spelling) => spelling.replace("!", "")));
    expect(spellings.filter((spelling, index) => spellings.indexOf(spelling) !== index)).toEqual([]);
  });
});

describe("operands and subcommands", () => {
  async function calls(line: string) {
    const seen: unknown[] = [];
    const declare = (name: string, operands: Record<string, string>, alias?: string) =>
      flagCommand({
        ...{ name: `box ${name}`, alias, summary: name, usage: "USAGE", operands },
        flags: { Options: { JSON_OUTPUT } },
        run: async (flags, ...words) => void seen.push(name, flags.has(JSON_OUTPUT), ...words),
      });
    const box = commandGroup("box", "A group", [declare("list", {}), declare("remove", { A: "", "[B]": "" }, "rm")]);
    await box.start(line.split(" ").filter(Boolean));
    return seen;
  }

  test.each([
    ["", ["list", false]],
    ["--json", ["list", true]],
    ["--json remove a", ["remove", true, "a"]],
    ["rm a --json b", ["remove", true, "a", "b"]],
    ["rm -- --json", ["remove", false, "--json"]],
  ])("box %s", async (line, expected) => expect(await calls(line)).toEqual(expected));

  test.each([
    ["remove", "A is missing: engine box remove USAGE"],
    ["remove a b c", '"c" belongs to no flag'],
    ["remvoe a", 'unknown command "remvoe": did you mean remove?'],
    ["zzz", "see engine box --help"],
  ])("box %s is refused", (line, message) => expect(calls(line)).rejects.toThrow(message));
});

describe("a model", () => {
  test("is named by an operand, -m, -hf, its downloaded name or a variable", async () => {
    const path = await syntheticModel("dense");
    await using hub = mockHub({ "o/tiny": { "tiny-F16.gguf": await Bun.file(path).bytes() } });
    const inspected = async (args: string[], env = {}) =>
      JSON.parse((await runEngine(["inspect", ...args, "--json"], { env: { ...hub.env, ...env } })).stdout).path;
    expect(await inspected([path])).toBe(path);
    expect(await inspected(["-m", path])).toBe(path);
    expect(await inspected([], { LLAMA_ARG_MODEL: path })).toBe(path);
    await runEngine(["pull", "o/tiny"], { env: hub.env });
    const downloaded = await inspected(["-hf", "o/tiny:F16"]);
    expect(downloaded).toEndWith("tiny-F16.gguf");
    expect(await inspected(["o/tiny"], { LLAMA_ARG_MODEL: path })).toBe(downloaded);
    expect(await inspected(["tiny"])).toBe(downloaded);
    expect((await runEngine(["inspect", "o/tiny:F16", "-m", path])).stderr).toContain("belongs to no flag");
  });

  test("that a variable names leaves the operands to a command that takes any words", async () => {
    const seen: unknown[] = [];
    const say = flagCommand({
      ...{ name: "say", summary: "", usage: "", operands: { "[WORD...]": "" }, flags: { Model: MODEL_SOURCE } },
      run: async (flags, ...words) => void seen.push(flags.get(MODEL_SOURCE.path), ...words),
    });
    process.env.LLAMA_ARG_MODEL = "m.gguf";
    await say.start(["hello"]).finally(() => delete process.env.LLAMA_ARG_MODEL);
    expect(seen).toEqual(["m.gguf", "hello"]);
  });

  test("is pulled, quantized and removed by -hf, and no variable chooses what is removed", async () => {
    const bytes = await Bun.file(await syntheticModel("dense")).bytes();
    await using hub = mockHub({ "o/tiny": { "tiny-F16.gguf": bytes } });
    const engine = (...args: string[]) => runEngine(args, { env: { ...hub.env, LLAMA_ARG_HF_REPO: "o/tiny" } });
    const path = (await engine("pull", "-hf", "o/tiny")).stdout.trim();
    const out = join(scratchFolder(), "out.gguf");
    expect((await engine("quantize", "-hf", "o/tiny", out, "--type", "q8_0")).stderr).toContain(`Wrote ${out}`);
    expect([(await engine("rm")).code, existsSync(path)]).toEqual([2, true]);
    expect([(await engine("rm", "-hf", "o/tiny")).code, existsSync(path)]).toEqual([0, false]);
  });

  test("that is mistaken for a path gets advice that the command can follow", async () => {
    const { code, stderr } = await runEngine(["inspect", "-m", "owner/name"]);
    expect([code, stderr]).toEqual([1, expect.stringContaining("use -hf owner/name")]);
  });
});

test("bench passes on a server's flag that is spelt like one of its own", async () => {
  const { stderr } = await runEngine(["bench", "--engine-flags", "-v", "--flags", ""]);
  expect(stderr).toContain("starting a server needs a model");
});

test.each([
  ["help", "quantize"],
  ["--help", "quantize"],
  ["quantize", "-h"],
])("engine %s %s gives one help", async (...args) => {
  expect((await runEngine(args)).stdout).toContain("Usage: engine quantize MODEL OUT");
});
