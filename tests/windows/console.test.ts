import { describe, expect, test } from "bun:test";
import { mockHub } from "../models/hub/mock-hub.ts";
import { type Launch, until } from "../support/engine.ts";
import { realModel } from "../support/real-models.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { account, NO_WINE, onDrive } from "./wine.ts";

/** Wine gives a program in a terminal a Windows console, and draws that console's screen. */
function inConsole(args: string[], { executable, env }: Launch) {
  let screen = "";
  const decoder = new TextDecoder();
  const child = Bun.spawn([executable, ...args], {
    env: { ...process.env, ...env },
    terminal: { cols: 120, data: (_, bytes) => (screen += decoder.decode(bytes, { stream: true })) },
  });
  /** Types, and waits until `pattern` appears. */
  async function type(keys: string, pattern: RegExp): Promise<string> {
    screen = "";
    child.terminal.write(keys);
    return until(() => pattern.test(Bun.stripANSI(screen)) && Bun.stripANSI(screen));
  }
  return { child, type, [Symbol.dispose]: () => child.kill("SIGKILL") };
}

describe.skipIf(NO_WINE)("in a console, under Wine", () => {
  // Wine 8 cannot deliver Ctrl-C as a key, which is how it stops a reply.
  test("the chat answers, and leaves at Ctrl-D", async () => {
    const { launch } = await account();
    const model = onDrive((await realModel("chat", "Q8_0")).path);
    using chat = inConsole(["run", "-m", model, "-c", "2048", "-t", "1", "--temp", "0"], launch);
    await chat.type("", />/);
    expect(await chat.type("What is the capital of France?\r", /tok\/s.*>/s)).toContain("Paris");
    chat.child.terminal.write("\x04");
    expect(await chat.child.exited).toBe(0);
  });

  test("a download draws its bar", async () => {
    await using hub = mockHub({
      "org/tiny": { "tiny-F16.gguf": await Bun.file(await syntheticModel("dense")).bytes() },
    });
    const { launch } = await account({ HF_ENDPOINT: hub.env.HF_ENDPOINT });
    using pull = inConsole(["pull", "org/tiny"], launch);
    expect(await pull.type("", /tiny-F16\.gguf/)).toMatch(/[█░]/);
    expect(await pull.child.exited).toBe(0);
  });
});
