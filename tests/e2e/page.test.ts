import { describe, expect, test } from "bun:test";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { scratchFolder, startServer } from "../support/engine.ts";
import { realModel } from "../support/real-models.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { NO_BROWSER, useBrowser } from "../web/browser.ts";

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
    const row = tab.page.getByRole("list", { name: "Recent requests" }).getByRole("listitem");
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
    expect(tab.faults).toEqual([]);
  });
});
