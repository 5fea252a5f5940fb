import { describe, expect, test } from "bun:test";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { parseReference } from "../../src/models/hub/reference.ts";
import { mockHub } from "../models/hub/mock-hub.ts";
import { NO_BROWSER, useBrowser } from "../server/web/browser.ts";
import { scratchFolder, spawnEngine, startServer, TEST_CACHE } from "../support/engine.ts";
import { pdf } from "../support/pdf.ts";
import { disc } from "../support/pictures.ts";
import { realModel } from "../support/real-models.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

const open = useBrowser();

describe.skipIf(NO_BROWSER)("the executable's page", () => {
  test("asks for the key, chats with a real model and lists the request", async () => {
    const { path } = await realModel("chat", "Q8_0");
    await using server = await startServer(["-m", path, "--temp", "0", "-n", "16", "--api-key", "secret"]);
    await using tab = await open(server.url);
    const key = tab.page.getByLabel("API key", { exact: true });
    await key.fill("wrong");
    await key.press("Enter");
    await tab.page.getByText("refused that key").waitFor();
    await key.fill("secret");
    await key.press("Enter");

    expect(await (await tab.ask("What is the capital of France?")).innerText()).toMatch(/Paris[\s\S]*tok\/s/);
    await tab.page.reload();
    const row = tab.page.getByRole("list", { name: "Recent requests" }).getByRole("listitem").first();
    expect(await row.innerText()).toMatch(/\/v1\/chat\/completions\s+done[\s\S]*first token/);
    expect(await tab.page.locator("#plots canvas").count()).toBe(4);
    expect(tab.faults).toEqual([]);
  });

  test("loads the model that is picked, and no other", async () => {
    const folder = scratchFolder();
    for (const name of ["first", "second"]) symlinkSync(await syntheticModel("dense"), join(folder, `${name}.gguf`));
    await using server = await startServer(["--models", folder, "-n", "4"]);
    await using tab = await open(server.url);
    const picker = tab.page.getByRole("combobox", { name: "Model" });
    await picker.selectOption("second");
    expect(await (await tab.ask("Hello")).innerText()).toContain("Cut off by the token limit");
    await picker.getByText("(loaded)").waitFor({ state: "attached" });
    expect(await picker.locator("option").allTextContents()).toEqual(["first", "second (loaded)"]);

    for (const name of ["Models", "Unload second", "Load first"])
      await tab.page.getByRole("button", { name, exact: true }).click();
    await tab.page.getByText(/^firstloaded on CPU/).waitFor();
    await tab.page.getByRole("button", { name: "Unload first" }).waitFor();
    expect((await server.openai.models.list()).data.map(({ status }) => status.value)).toEqual(["loaded", "unloaded"]);
    expect(tab.faults).toEqual([]);
  });

  test("on an empty folder, suggests models, downloads one and chats with it", async () => {
    await using hub = mockHub({});
    const env = { ...hub.env, ENGINE_CACHE_DIR: TEST_CACHE };
    await using server = await startServer(["--models", scratchFolder(), "-n", "4", "-c", "512", "--device", "cpu"], {
      env,
    });
    await using tab = await open(server.url);
    const download = tab.page.getByRole("button", { name: "Download" }).first();
    await download.click();
    await tab.page.getByText(/Cannot download .*404/).waitFor();
    const { repository, quantization } = parseReference((await download.getAttribute("aria-label")).split(" ")[1]);
    hub.repositories[repository] = {
      [`m-${quantization}.gguf`]: await Bun.file(await syntheticModel("dense")).bytes(),
    };
    await download.click();
    await tab.page.getByText("Ask anything").waitFor();
    expect(await (await tab.ask("Hello")).innerText()).toContain(`m-${quantization} · CPU`);

    await tab.page.setInputFiles("#files", { name: "scan.pdf", mimeType: "application/pdf", buffer: pdf([""]) });
    await tab.send("Read it");
    await tab.page.getByText("there is no text in scan.pdf, as with a scan: run it through OCR").waitFor();
    expect(tab.faults).toEqual([]);
  });

  test("goes on with a text model after an image, and keeps the cache when the context is full", async () => {
    const config = join(scratchFolder(), "models.json");
    const eyes = { path: await syntheticModel("mrope"), flags: ["--mmproj", await syntheticModel("mrope-projector")] };
    await Bun.write(config, JSON.stringify({ models: { eyes, text: { path: await syntheticModel("dense") } } }));
    await using server = await startServer(["--config", config, "-n", "4", "-c", "512"]);
    await using tab = await open(server.url);
    await tab.page.setInputFiles("#files", { name: "a.png", mimeType: "image/png", buffer: disc("red", 32) });
    await tab.ask("Look");
    await tab.page.getByRole("combobox", { name: "Model" }).selectOption("text");
    const footer = await (await tab.ask("And now?")).locator("footer").innerText();
    expect(footer).toMatch(/Warning: a note stands in for an attachment that is an image.*text · CPU/s);

    await tab.page.getByRole("button", { name: "Settings" }).click();
    await tab.page.getByLabel("Most tokens").fill("1000");
    await tab.page.keyboard.press("Enter");
    expect(await (await tab.ask("Go on")).innerText()).toContain("the conversation is too long");
    await tab.send("More");
    await tab.page.getByText("this conversation is too long for the model's context of 512 tokens").waitFor();
    await tab.page.getByRole("button", { name: "Regenerate" }).last().click();
    await tab.page.getByText("was replaced").waitFor();
    const [, total, cached] = /(\d+) in \((\d+) cached/.exec(await tab.replies.last().locator("footer").innerText());
    expect(Number(cached)).toBe(total - 1);
  });

  test("notices a frozen server, and forgets a stopped one's error once it is back", async () => {
    const flags = ["-m", await syntheticModel("dense"), "-n", "4"];
    await using server = await startServer(flags);
    await using tab = await open(server.url);
    await tab.ask("One");
    server.child.kill("SIGSTOP");
    await tab.page.getByText("does not answer: trying again").waitFor();
    expect(await tab.page.locator("#plots").isVisible()).toBe(false);
    server.child.kill("SIGCONT");
    await tab.page.locator("#plots").waitFor();

    await server.stop();
    await tab.page.getByText("cannot be reached: trying again").waitFor();
    await tab.send("Two");
    const error = tab.page.getByRole("alert").getByText("cannot be reached");
    await error.waitFor();
    const again = spawnEngine(["serve", ...flags, "--port", new URL(server.url).port]);
    try {
      await error.waitFor({ state: "hidden" });
      await tab.page.locator("#requests li").waitFor({ state: "detached" });
      expect(await tab.message.inputValue()).toBe("Two");
    } finally {
      again.kill();
    }
  });
});
