import { describe, expect, test } from "bun:test";
import { copyFileSync, existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ENGINE, runEngine, type Server, scratchFolder, startServer } from "../support/engine.ts";
import { expectAgreement, stepsOf } from "../support/greedy.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { SOFTWARE_DRIVER } from "../support/vulkan.ts";

const MODEL = await syntheticModel("dense");

async function greedy(server: Server) {
  const body = { prompt: "A prompt of some forty tokens, or about.", n_predict: 8, temperature: 0, n_probs: 2 };
  return stepsOf((await server.json("/completion", body)).completion_probabilities);
}

test("it serves alone in a folder, with no Bun and no cache, and runs nothing that the folder holds", async () => {
  const [folder, home] = [scratchFolder(), scratchFolder()];
  copyFileSync(ENGINE, join(folder, "engine"));
  writeFileSync(join(folder, "bunfig.toml"), 'preload = ["./preload.js"]');
  writeFileSync(join(folder, "preload.js"), "process.exit(9)");
  writeFileSync(join(folder, ".env"), "LLAMA_ARG_CTX_SIZE=nonsense");
  const env = {
    ...Object.fromEntries(Object.keys(process.env).map((name) => [name, undefined])),
    HOME: home,
    ENGINE_CACHE_DIR: undefined,
  };
  await using server = await startServer(["-m", MODEL], { executable: join(folder, "engine"), cwd: folder, env });
  expect(await greedy(server)).toHaveLength(8);
  expect(existsSync(join(home, ".cache/engine/runtimes"))).toBe(true);
});

test("with no Vulkan loader it runs on the CPU, and says why in one line", async () => {
  const folder = scratchFolder();
  writeFileSync(join(folder, "libvulkan.so.1"), "");
  await using server = await startServer(["-m", MODEL], { env: { LD_LIBRARY_PATH: folder } });
  expect(
    server
      .log()
      .split("\n")
      .filter((line) => /vulkan/i.test(line)),
  ).toEqual([expect.stringMatching(/^using cpu .*libvulkan\.so\.1/)]);
  expect(await greedy(server)).toHaveLength(8);
});

describe.skipIf(!SOFTWARE_DRIVER)("with Mesa's software Vulkan device alone", () => {
  const env = { VK_DRIVER_FILES: SOFTWARE_DRIVER, VK_ICD_FILENAMES: SOFTWARE_DRIVER };

  test("it is passed over, and naming Vulkan says how to ask for it", async () => {
    await using server = await startServer(["-m", MODEL], { env });
    expect(server.log()).toContain("on CPU");
    const named = await runEngine(["serve", "-m", MODEL, "--device", "vulkan", "--port", "0"], { env });
    expect(named.code).toBe(1);
    expect(named.stderr).toContain("GGML_VK_VISIBLE_DEVICES=0");
  });

  test("when asked for, it agrees with the CPU", async () => {
    const flags = ["-m", MODEL, "-c", "512", "--warm", "off"];
    await using cpu = await startServer([...flags, "--device", "cpu"]);
    await using vulkan = await startServer(flags, { env: { ...env, GGML_VK_VISIBLE_DEVICES: "0" } });
    expect(vulkan.log()).toContain("on Vulkan0 (llvmpipe");
    expectAgreement(await greedy(vulkan), await greedy(cpu), 0.1);
  });
});

test("another llama.cpp on LD_LIBRARY_PATH does not displace the built-in one", async () => {
  const LD_LIBRARY_PATH = scratchFolder();
  for (const name of ["llama", "llama-common", "ggml", "ggml-base"])
    await Bun.write(`${LD_LIBRARY_PATH}/lib${name}.so`, "not ours");
  await using server = await startServer(["-m", await syntheticModel("dense"), "-c", "256"], {
    env: { LD_LIBRARY_PATH },
  });
  const reply = await server.json("/v1/chat/completions", {
    messages: [{ role: "user", content: "Hi" }],
    max_tokens: 2,
  });
  expect(reply.usage.completion_tokens).toBe(2);
});
