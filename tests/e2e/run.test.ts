import { expect, test } from "bun:test";
import { ENGINE, runEngine, spawnEngine, TEST_CACHE, until } from "../support/engine.ts";
import { realModel } from "../support/real-models.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

const QUIET = ["-t", "1", "--cache-disk", "0", "--temp", "0"];
const real = async () => ["run", "-m", (await realModel("chat", "Q8_0")).path, "-c", "4096", ...QUIET];
const tiny = async () => ["run", "-m", await syntheticModel("dense"), ...QUIET];
const env = { ...process.env, ENGINE_CACHE_DIR: TEST_CACHE };

test("a prompt and piped input get one answer, alone on standard output", async () => {
  const stdin = new Blob(["What is the capital of France?\n"]);
  const child = Bun.spawn([ENGINE, ...(await real()), "-n", "12", "Answer this."], { env, stdin, stderr: "ignore" });
  expect(await child.stdout.text()).toMatch(/^The capital of France is Paris\..*\n$/);
  expect(await child.exited).toBe(0);
});

test("an escape character that the model writes is shown, not obeyed", async () => {
  const { stdout, stderr } = await runEngine([...(await tiny()), "-n", "3", "--logit-bias", "27+1000", "Hello"]);
  expect(stdout).toBe("␛␛␛\n");
  expect(stderr).toContain("cut off by --n-predict");
});

test("an empty prompt and one that does not fit are refused in one line", async () => {
  expect(await runEngine(await tiny())).toMatchObject({ code: 2, stderr: expect.stringContaining("prompt is empty") });
  const { code, stdout, stderr } = await runEngine([...(await tiny()), "-c", "256", "xq ".repeat(999)]);
  expect([code, stdout]).toEqual([1, ""]);
  expect(stderr).toMatch(/error: .*context size.*\n$/);
});

test("a signal ends a single answer with the shell's code for it", async () => {
  const child = spawnEngine([...(await real()), "--ignore-eos", "Count"]);
  await child.stdout.getReader().read();
  child.kill("SIGINT");
  expect(await child.exited).toBe(130);
});

test("in a terminal it remembers, takes a paste whole, stops at Ctrl-C and leaves at Ctrl-D", async () => {
  let screen = "";
  await using child = Bun.spawn([ENGINE, ...(await real())], {
    env,
    terminal: { data: (_, bytes) => (screen += Buffer.from(bytes)) },
  });
  /** Types, and gives what appears up to `pattern`. */
  async function type(keys: string, pattern: RegExp): Promise<string> {
    screen = "";
    child.terminal.write(keys);
    return until(() => pattern.test(Bun.stripANSI(screen)) && Bun.stripANSI(screen));
  }
  await type("", /> $/);
  const first = await type("My name is Zebulon.\rSay hello.\r", /tok\/s\]\s+> $/);
  expect(first.match(/tok\/s/g)).toHaveLength(1);
  expect(await type("What is my name?\r", /tok\/s\]\s+> $/)).toContain("Zebulon");
  await type("/new\r", /new conversation\.\s+> $/);
  await type("Write a very long story.\r", /story\.\s+\S+ \S+/);
  await type("\x03", /\[stopped\]\s+> $/);
  await type("half a thought\x03\x03", /Ctrl-D leaves/);
  child.terminal.write("\x04");
  expect(await child.exited).toBe(0);
});
