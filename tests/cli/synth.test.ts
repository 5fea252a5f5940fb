import { expect, test } from "bun:test";
import { join } from "node:path";
import { readGguf } from "../../src/models/gguf/read.ts";
import { runEngine, scratchFolder } from "../support/engine.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

test("synth writes a model with the template given, and never overwrites a file", async () => {
  const cwd = scratchFolder();
  await Bun.write(join(cwd, "chat.jinja"), "{{ messages[0].content }}");
  const made = await runEngine(["synth", "moe", "m.gguf", "--template", "chat.jinja", "--type", "F16"], { cwd });
  const again = await runEngine(["synth", "dense", "m.gguf"], { cwd });
  expect([made.code, again.code]).toEqual([0, 1]);
  const { metadata } = await readGguf(made.stdout.trim());
  expect(metadata.string("general.architecture")).toBe("qwen3moe");
  expect(metadata.string("tokenizer.chat_template")).toBe("{{ messages[0].content }}");
});

test("synth writes a short model of a real shape in the real file's types", async () => {
  const vocabulary = await syntheticModel("dense");
  const flags = ["--layers", "1", "--vocab", vocabulary];
  const { stdout } = await runEngine(["synth", "glm-4.7-flash", "m.gguf", ...flags], { cwd: scratchFolder() });
  const { metadata, tensors } = await readGguf(stdout.trim());
  expect(metadata.number("deepseek2.block_count")).toBe(1);
  expect(tensors.find(({ name }) => name === "output.weight")).toMatchObject({ type: "Q6_K", shape: [2048, 154_880] });
});

test.each([
  [["dense", "m.gguf", "--layers", "1"], "a real shape"],
  [["huge", "m.gguf"], "choose from dense"],
  [["qwen3-8b", "m.gguf"], "--vocab"],
  [["dense", "m.gguf", "--vocab", "none.gguf"], "does not exist"],
  [["dense", "m.gguf", "--template", "none.jinja"], "there is no such file"],
])("synth %j is refused in one line", async (args, message) => {
  const { stderr } = await runEngine(["synth", ...args], { cwd: scratchFolder() });
  expect(stderr.trim().split("\n")).toEqual([expect.stringContaining(message)]);
});
