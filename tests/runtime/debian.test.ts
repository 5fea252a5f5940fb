import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { run } from "../../scripts/build/shell.ts";
import { messageOf } from "../../src/common/support/errors.ts";
import { machineWith } from "../backend/double.ts";
import { runEngine, startServer } from "../support/engine.ts";
import { realModel } from "../support/real-models.ts";
import { debianRoot, engineIn } from "./debian.ts";

const root = await run(["unshare", "--map-root-user", "--mount", "true"])
  .then(debianRoot)
  .catch((error) => console.warn(`Skipping Debian's ROCm build, which needs apt and unshare: ${messageOf(error)}`));

test.skipIf(!root || existsSync("/dev/kfd"))(
  "Debian's ROCm build is added with no compiler, says why it has no device, and serves on its CPU backend",
  async () => {
    const launch = { executable: engineIn(root), env: { ...(await machineWith()).env, CXX: "no-such-c++" } };
    const { stdout, stderr } = await runEngine(["runtime", "add", "rocm", join(root, "usr")], launch);
    expect(stdout, stderr).toMatch(/cpu +CPU +rocm/);
    expect(stdout).toMatch(/rocm is absent on the runtime rocm: ROCm finds no device.*\/dev\/kfd/);
    expect(stderr).toContain("has no W4A4");

    await using server = await startServer(
      ["-m", (await realModel("chat", "Q8_0")).path, "--runtime", "rocm", "-c", "512"],
      launch,
    );
    const messages = [{ role: "user" as const, content: "What is the capital of France?" }];
    const reply = await server.openai.chat.completions.create({
      model: "any",
      messages,
      temperature: 0,
      max_tokens: 12,
    });
    expect(reply.choices[0].message.content).toContain("Paris");
  },
);
