import { expect, test } from "bun:test";
import { ENGINE, runEngine, scratchFolder } from "../support/engine.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

test("runtime add of an unknown build with no compiler says so in one line", async () => {
  const build = scratchFolder();
  for (const file of ["lib/libllama.so", "include/llama.h"]) await Bun.write(`${build}/${file}`, "");
  const { code, stderr } = await runEngine(["runtime", "add", "mine", build], { env: { PATH: scratchFolder() } });
  expect([code, stderr]).toEqual([1, expect.stringMatching(/^error: .* there is no C\+\+ compiler.*\n$/)]);
});

test("running out of file descriptors is called that, wherever it happens", async () => {
  const model = await syntheticModel("dense");
  const said: string[] = [];
  for (let limit = 8; limit <= 24; limit++) {
    const line = ["-c", `ulimit -n ${limit}; exec "$@"`, "sh", ENGINE, "route", "-m", model, "--device", "cpu"];
    said.push((await runEngine(line, { executable: "/bin/sh" })).stderr);
  }
  expect(said.join("")).toContain("raise the limit with ulimit -n");
  expect(said.join("")).not.toMatch(/damaged|delete|cannot be written|\bat \S+ \(/);
});
