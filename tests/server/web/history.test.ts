import { describe, expect, test } from "bun:test";
import { becomes, NO_BROWSER, tabBeside, useBrowser } from "./browser.ts";
import { attach, counting, exported, goTo, setSystemPrompt } from "./chatting.ts";
import { records, seed, setFull, versionOne } from "./stored.ts";

const open = useBrowser();

describe.skipIf(NO_BROWSER)("the page's conversations", () => {
  test("outlive a reload with their settings, and are renamed, exported, deleted and brought back", async () => {
    await using api = await counting();
    await using tab = await open(api.url);
    const { page } = tab;
    await tab.click("Settings");
    await page.getByLabel("System prompt").fill("Be brief");
    await page.getByLabel("Temperature").fill("0");
    await tab.click("Save");
    await tab.ask("<b>One</b>");
    await tab.reload();
    await tab.replies.waitFor();
    await tab.ask("Two");
    await tab.shows("<b>One</b>", "Reply 1", "Two", "Reply 2");
    const { input, sampling } = api.service.requests[1];
    expect([input.messages[0], sampling]).toEqual([
      { role: "system", content: [{ kind: "text", text: "Be brief" }] },
      { temperature: 0 },
    ]);

    await tab.click("New chat");
    await tab.replies.first().waitFor({ state: "detached" });
    await tab.ask("Other");
    await tab.click("Chats");
    await tab.click("Rename: <b>One</b>");
    await page.getByLabel("Name", { exact: true }).fill("First");
    await page.keyboard.press("Enter");
    expect(await exported(tab, "Markdown", "First")).toContain("## You\n\nTwo\n\n## org/tiny\n\nReply 2");
    expect(
      (await api.translate("/v1/chat/completions", JSON.parse(await exported(tab, "JSON", "First")))).input.messages,
    ).toHaveLength(5);

    await tab.click("Delete: First");
    await tab.click("Undo");
    await tab.click("Delete: Other");
    await page.getByText("Deleted: Other").waitFor();
    await tab.reload();
    await tab.click("Chats");
    await page.getByRole("link", { name: "First" }).waitFor();
    expect(await page.getByRole("link").allTextContents()).toEqual(["First"]);
    await page.getByRole("link").click();
    await tab.shows("<b>One</b>", "Reply 1", "Two", "Reply 2");
    expect(tab.faults).toEqual([]);
  });

  test("an edit or a new reply replaces what followed, which can be undone, and another tab follows", async () => {
    await using api = await counting();
    await using tab = await open(api.url, { permissions: ["clipboard-read", "clipboard-write"] });
    await tab.ask("One");
    await tab.ask("Two");
    await tab.page.getByRole("button", { name: "Regenerate" }).last().click();
    await tab.page.getByText("was replaced").waitFor();
    await tab.shows("One", "Reply 1", "Two", "Reply 3");

    await tab.click("Edit");
    await tab.replies.first().waitFor({ state: "detached" });
    expect(await tab.message.inputValue()).toBe("One");
    await tab.ask("Uno");
    await tab.shows("Uno", "Reply 4");
    expect(api.service.requests[3].input.messages).toHaveLength(1);
    await tab.click("Copy reply");
    await tab.page.getByText("Copied").waitFor();
    expect(await tab.page.evaluate(() => navigator.clipboard.readText())).toBe("Reply 4");

    const other = await tabBeside(tab);
    await other.shows("Uno", "Reply 4");
    await tab.click("Undo");
    for (const each of [tab, other]) await each.shows("One", "Reply 1", "Two", "Reply 3");
  });

  test("keep every version through more regenerating, editing and a reload, and export them all", async () => {
    await using api = await counting();
    await using tab = await open(api.url);
    await attach(tab, "notes.txt", "a ``` b");
    await tab.ask("One");
    await tab.ask("Two");
    for (const count of [3, 4]) {
      await tab.click("Regenerate");
      await tab.shows("notes.txtOne", `Reply ${count}`);
      await tab.page.getByText(`${count - 1} of ${count - 1}`).waitFor();
    }
    await tab.click("Edit");
    await tab.holds("One", "notes.txt");
    await tab.ask("Uno");
    await tab.reload();
    await tab.shows("notes.txtUno", "Reply 5");
    await tab.click("Earlier version");
    await tab.shows("notes.txtOne", "Reply 4");
    for (const _ of [3, 1]) await tab.replies.getByRole("button", { name: "Earlier version" }).click();
    await tab.reload();
    await tab.shows("notes.txtOne", "Reply 1", "Two", "Reply 2");

    await tab.click("Chats");
    const markdown = await exported(tab, "Markdown", "One");
    expect(markdown.match(/Reply \d|Uno|from turn \d/g).join()).toBe(
      "Reply 1,Reply 2,from turn 2,Reply 3,from turn 2,Reply 4,from turn 1,Uno,Reply 5",
    );
    expect(markdown).toContain("Attached: notes.txt\n\n````\na ``` b\n````");
    const { other_versions: others } = JSON.parse(await exported(tab, "JSON", "One"));
    expect(others.map(({ from, messages }) => [from, messages.at(-1).content])).toEqual([
      [1, "Reply 3"],
      [1, "Reply 4"],
      [0, "Reply 5"],
    ]);
    expect(tab.faults).toEqual([]);
  });

  test("keep a first message and its files through a reload before the first token", async () => {
    await using api = await counting();
    await using tab = await open(api.url);
    api.holdNext();
    await attach(tab, "notes.txt");
    await tab.send("One");
    await becomes(() => api.service.requests.length, 1);
    await tab.page.reload();
    await tab.shows("notes.txtOne");
    await tab.holds("");
    await tab.click("Get a reply");
    await tab.shows("notes.txtOne", "Reply 2");
    expect(api.service.requests[1].input).toEqual(api.service.requests[0].input);
  });

  test("keep what has come of a reply through a reload, and its message when the person turns to another", async () => {
    await using api = await counting();
    await using tab = await open(api.url);
    api.holdNext("Half");
    await tab.send("One");
    await tab.shows("One", "Half");
    await tab.reload();
    await tab.replies.getByText("Unfinished").waitFor();

    for (const [count, start] of [
      [2, "Part"],
      [3, ""],
    ] as const) {
      api.holdNext(start);
      await tab.send(`Message ${count}`);
      await becomes(() => api.service.requests.length, count);
      if (start) await tab.replies.getByText(start).waitFor();
      await tab.click("New chat");
      await tab.shows();
      await tab.holds("");
      await goTo(tab, "One");
      await tab.replies.getByText("Stopped").waitFor();
    }
    await tab.shows("One", "Half", "Message 2", "Part", "Message 3");
    expect(tab.faults).toEqual([]);
  });

  test("are exported whole from a list that was opened during a reply", async () => {
    await using api = await counting();
    await using tab = await open(api.url);
    const end = api.holdNext("Half");
    await tab.send("One");
    await tab.shows("One", "Half");
    await tab.click("Chats");
    expect(await exported(tab, "Markdown", "One")).toEndWith("Half\n\n(Unfinished)\n");
    end(" and the rest");
    await tab.page.locator(".reply footer").waitFor();
    expect(await exported(tab, "Markdown", "One")).toEndWith("Half and the rest\n");
    expect(JSON.parse(await exported(tab, "JSON", "One")).messages[1].content).toBe("Half and the rest");
  });

  test("of version 1 open whole and go on, and one of a later version is left alone", async () => {
    await using api = await counting();
    await using tab = await open(api.url);
    await seed(tab, versionOne);
    await tab.shows("notes.txtOne", "First", "Two", "Half");
    const text = await tab.page.locator("#turns").textContent();
    for (const part of ["Hmm", "Stopped", "500 tok/s", "the only device"]) expect(text).toContain(part);
    expect(await tab.page.getByAltText("a.png").evaluate((image) => image.naturalWidth)).toBeGreaterThan(0);
    await tab.ask("Three");
    expect(api.service.requests[0]).toMatchObject({
      sampling: { temperature: 0.5 },
      input: { messages: { length: 6 } },
    });
    await tab.reload();
    const [{ turns, ...rest }] = await records(tab);
    expect(rest).toMatchObject({ version: 2, id: versionOne.id, title: "Old chat", settings: versionOne.settings });
    expect(turns.slice(0, 4).map(({ id, follows, ...turn }) => turn)).toEqual(versionOne.turns);

    const later = { id: "zz", version: 3, pages: ["Mine"] };
    await seed(tab, later);
    await tab.shows();
    await tab.ask("Four");
    await tab.page.getByText("a later release of engine wrote this").waitFor();
    expect((await records(tab))[1]).toEqual(later);
  });

  test("live on in the tab while the browser's storage is full, and are stored once it is not", async () => {
    await using api = await counting();
    await using tab = await open(api.url);
    await setFull(tab, true);
    await setSystemPrompt(tab, "Be brief");
    await tab.ask("One");
    await tab.message.fill("Draft");
    await tab.click("New chat");
    await tab.ask("Other");
    await goTo(tab, "One");
    await tab.shows("One", "Reply 1");
    await tab.holds("Draft");
    const warning = tab.page.getByRole("alert").filter({ hasText: "its storage is full" });
    expect([await warning.isVisible(), await tab.objects(), await records(tab)]).toEqual([true, true, []]);

    await setFull(tab, false);
    await tab.click("Try again");
    await warning.waitFor({ state: "hidden" });
    await tab.reload();
    await tab.shows("One", "Reply 1");
    await tab.holds("Draft");
    expect([(await records(tab)).map(({ settings }) => settings.system), tab.faults]).toEqual([
      ["Be brief", "Be brief"],
      [],
    ]);
  });

  test("go on, and are exported, in a browser that refuses all storage", async () => {
    await using api = await counting();
    await using tab = await open(api.url);
    await tab.page.addInitScript(() => {
      const get = () => {
        throw new DOMException("Access is denied.", "SecurityError");
      };
      for (const name of ["indexedDB", "sessionStorage"]) Object.defineProperty(window, name, { get });
    });
    await tab.reload();
    await tab.ask("One");
    await tab.page.getByText("Access is denied").waitFor();
    await tab.click("Chats");
    expect([await exported(tab, "Markdown", "One"), tab.faults]).toEqual([expect.stringContaining("Reply 1"), []]);
  });
});
