import { describe, expect, test } from "bun:test";
import { overflow } from "../api/double.ts";
import { becomes, NO_BROWSER, tabBeside, useBrowser } from "./browser.ts";
import { attach, counting, goTo, setSystemPrompt } from "./chatting.ts";

const open = useBrowser();

describe.skipIf(NO_BROWSER)("what is written and not yet sent", () => {
  test("outlives a reload with a new chat's settings, and the tab's closing, but not its sending", async () => {
    await using api = await counting();
    await using tab = await open(api.url);
    await attach(tab, "notes.txt");
    await tab.message.fill("Draft");
    await tab.reload();
    await tab.holds("Draft", "notes.txt");
    await setSystemPrompt(tab, "Be brief");
    await tab.reload();
    await tab.holds("Draft", "notes.txt");
    await tab.page.close();

    const next = await tabBeside(tab, api.url);
    await goTo(next, "Untitled");
    await next.holds("Draft", "notes.txt");
    await next.ask("One");
    await next.reload();
    await next.shows("notes.txtOne", "Reply 1");
    await next.holds("");
    // A new chat takes the settings over.
    await next.click("New chat");
    await next.reload();
    await next.ask("Other");
    const openings = api.service.requests.map(({ input }) => input.messages[0].content[0].text);
    expect([openings, tab.faults, next.faults]).toEqual([["Be brief", "Be brief"], [], []]);
  });

  test("stays with its chat, and comes back with it when a deletion is undone", async () => {
    await using api = await counting();
    await using tab = await open(api.url);
    await tab.ask("One");
    await tab.message.fill("For one");
    await tab.click("New chat");
    await tab.holds("");
    await tab.message.fill("For a new one");
    await goTo(tab, "One");
    await tab.holds("For one");
    for (const name of ["Chats", "Delete: One"]) await tab.click(name);
    await tab.holds("For a new one");
    await tab.click("Undo");
    await tab.page.getByRole("link", { name: "One" }).click();
    await tab.holds("For one");
  });

  test("waits while a message is edited, whether the edit is cancelled, reloaded, refused or sent", async () => {
    await using api = await counting();
    await using tab = await open(api.url);
    await tab.ask("One");
    await attach(tab, "notes.txt");
    await tab.message.fill("Draft");
    await tab.click("Edit");
    await tab.holds("One");
    await tab.click("Cancel");
    await tab.holds("Draft", "notes.txt");
    await tab.shows("One", "Reply 1");

    await tab.click("Edit");
    await tab.holds("One");
    await tab.message.fill("Uno");
    await tab.reload();
    await tab.holds("Uno");
    const { script } = api.service;
    api.service.script = overflow;
    await tab.message.press("Enter");
    await tab.page.getByText("too long").waitFor();
    await tab.holds("Uno");
    await tab.shows();

    api.service.script = script;
    await tab.message.press("Enter");
    await tab.shows("Uno", "Reply 3");
    await tab.holds("Draft", "notes.txt");
    await tab.click("Earlier version");
    await tab.shows("One", "Reply 1");
    expect(tab.faults).toEqual([]);
  });

  test("gets back a message that was stopped before its reply began, also after a reload", async () => {
    await using api = await counting();
    await using tab = await open(api.url);
    await tab.ask("One");
    api.holdNext();
    await attach(tab, "notes.txt");
    await tab.send("Two");
    await becomes(() => api.service.requests.length, 2);
    await tab.message.fill("More");
    await tab.message.press("Escape");
    await tab.shows("One", "Reply 1");
    await tab.reload();
    await tab.holds("Two\n\nMore", "notes.txt");
    await tab.shows("One", "Reply 1");

    // Edit stops the reply too, and the message is then in the box only once.
    api.holdNext();
    await tab.send("Three");
    await becomes(() => api.service.requests.length, 3);
    await tab.page.getByRole("button", { name: "Edit" }).last().click();
    await tab.shows("One", "Reply 1");
    await tab.holds("Three", "notes.txt");
    expect(await tab.page.getByRole("button", { name: "Cancel" }).count()).toBe(0);
  });
});
