import { describe, expect, test } from "bun:test";
import { finish, startApi } from "../api/double.ts";
import { NO_BROWSER, useBrowser } from "./browser.ts";

const open = useBrowser();

/** A server whose replies count up. */
async function counting() {
  const api = await startApi();
  api.service.script = () => [{ type: "content", text: `Reply ${api.service.requests.length}` }, finish()];
  return api;
}

const shown = ({ page }) => page.locator(".question > div, .reply > .markdown").allTextContents();
const click = ({ page }, name: string) => page.getByRole("button", { name }).first().click();

describe.skipIf(NO_BROWSER)("the page's conversations", () => {
  test("outlive a reload with their settings, and are renamed, exported, deleted and brought back", async () => {
    await using api = await counting();
    await using tab = await open(api.url);
    const { page } = tab;
    await click(tab, "Settings");
    await page.getByLabel("System prompt").fill("Be brief");
    await page.getByLabel("Temperature").fill("0");
    await click(tab, "Save");
    await tab.ask("<b>One</b>");
    await page.reload();
    await tab.replies.waitFor();
    await tab.ask("Two");
    expect(await shown(tab)).toEqual(["<b>One</b>", "Reply 1", "Two", "Reply 2"]);
    const { input, sampling } = api.service.requests[1];
    expect([input.messages[0], sampling]).toEqual([
      { role: "system", content: [{ kind: "text", text: "Be brief" }] },
      { temperature: 0 },
    ]);

    await click(tab, "New chat");
    await tab.replies.first().waitFor({ state: "detached" });
    await tab.ask("Other");
    await click(tab, "Chats");
    await click(tab, "Rename: <b>One</b>");
    await page.getByLabel("Name", { exact: true }).fill("First");
    await page.keyboard.press("Enter");
    const exported = async (format: string) => {
      const [download] = await Promise.all([page.waitForEvent("download"), click(tab, `${format}: First`)]);
      return Bun.file(await download.path());
    };
    expect(await (await exported("Markdown")).text()).toContain("## You\n\nTwo\n\n## org/tiny\n\nReply 2");
    expect(
      (await api.translate("/v1/chat/completions", await (await exported("JSON")).json())).input.messages,
    ).toHaveLength(5);

    await click(tab, "Delete: First");
    await click(tab, "Undo");
    await click(tab, "Delete: Other");
    await page.getByText("Deleted: Other").waitFor();
    await page.reload();
    await click(tab, "Chats");
    await page.getByRole("link", { name: "First" }).waitFor();
    expect(await page.getByRole("link").allTextContents()).toEqual(["First"]);
    await page.getByRole("link").click();
    await tab.replies.last().waitFor();
    expect([await shown(tab), tab.faults]).toEqual([["<b>One</b>", "Reply 1", "Two", "Reply 2"], []]);
  });

  test("an edit or a new reply replaces what followed, which can be undone, and another tab follows", async () => {
    await using api = await counting();
    await using tab = await open(api.url, { permissions: ["clipboard-read", "clipboard-write"] });
    await tab.ask("One");
    await tab.ask("Two");
    await tab.page.getByRole("button", { name: "Regenerate" }).last().click();
    await tab.page.getByText("was replaced").waitFor();
    expect(await shown(tab)).toEqual(["One", "Reply 1", "Two", "Reply 3"]);

    await click(tab, "Edit");
    await tab.replies.first().waitFor({ state: "detached" });
    expect(await tab.message.inputValue()).toBe("One");
    await tab.ask("Uno");
    expect([await shown(tab), api.service.requests[3].input.messages.length]).toEqual([["Uno", "Reply 4"], 1]);
    await click(tab, "Copy reply");
    await tab.page.getByText("Copied").waitFor();
    expect(await tab.page.evaluate(() => navigator.clipboard.readText())).toBe("Reply 4");

    const page = await tab.page.context().newPage();
    await page.goto(tab.page.url());
    await page.getByText("Reply 4").waitFor();
    await click(tab, "Undo");
    await page.getByText("Reply 3").waitFor();
    expect([await shown(tab), await shown({ page })]).toEqual(Array(2).fill(["One", "Reply 1", "Two", "Reply 3"]));
  });
});
