import { describe, expect, test } from "bun:test";
import { becomes, NO_BROWSER, tabBeside, useBrowser } from "./browser.ts";
import { counting, goTo, setSystemPrompt } from "./chatting.ts";
import { records } from "./stored.ts";

const open = useBrowser();

/** Two tabs on a chat of one exchange. */
async function twoTabs(url: string) {
  const first = await open(url);
  await first.ask("One");
  const second = await tabBeside(first);
  await second.shows("One", "Reply 1");
  return { first, second, [Symbol.asyncDispose]: first[Symbol.asyncDispose] };
}

describe.skipIf(NO_BROWSER)("two tabs on one chat", () => {
  test("keep each other's turns, name and settings while one of them gets a reply", async () => {
    await using api = await counting();
    await using tabs = await twoTabs(api.url);
    const { first, second } = tabs;
    const end = api.holdNext("Slow");
    await first.send("From the first");
    await second.shows("One", "Reply 1", "From the first", "Slow");
    await setSystemPrompt(second, "Be brief");
    await second.ask("From the second");
    for (const name of ["Chats", "Rename"]) await second.click(name);
    await second.page.getByLabel("Name", { exact: true }).fill("Named");
    await second.page.keyboard.press("Enter");
    end(" reply");

    const all = ["One", "Reply 1", "From the first", "Slow reply", "From the second", "Reply 3"];
    for (const tab of [first, second]) await tab.shows(...all);
    await first.reload();
    await first.shows(...all);
    expect(await records(first)).toMatchObject([{ title: "Named", settings: { system: "Be brief" } }]);
    expect([first.faults, second.faults]).toEqual([[], []]);
  });

  test("keep both ways as versions when they go on from the same turn", async () => {
    await using api = await counting();
    await using tabs = await twoTabs(api.url);
    const { first, second } = tabs;
    const end = api.holdNext();
    await first.send("Two");
    await becomes(() => api.service.requests.length, 2);
    await second.click("Regenerate");
    await second.shows("One", "Reply 3");
    end("Late");
    await first.shows("One", "Reply 1", "Two", "Late");
    await first.click("Later version");
    await first.shows("One", "Reply 3");
  });

  test("each keep their own draft, even one that began as the other's", async () => {
    await using api = await counting();
    await using tabs = await twoTabs(api.url);
    const { first, second } = tabs;
    await first.message.fill("First's");
    await becomes(first.objects, false);
    await second.reload();
    await second.holds("First's");
    await second.message.fill("Second's");
    const stored = () =>
      first.page.evaluate(async () => {
        const result = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
        const table = (await result(indexedDB.open("engine-drafts"))).transaction("drafts").objectStore("drafts");
        return (await result(table.getAll())).flatMap(({ text }) => text ?? []).sort();
      });
    await becomes(stored, ["First's", "Second's"]);
    for (const tab of [first, second]) await tab.reload();
    await first.holds("First's");
    await second.holds("Second's");
  });

  test.each(["Keep it", "Undo"])("hold on to a chat that one deletes during the other's reply: %s", async (way) => {
    await using api = await counting();
    await using tabs = await twoTabs(api.url);
    const { first, second } = tabs;
    const end = api.holdNext("Slow");
    await first.send("Two");
    await second.shows("One", "Reply 1", "Two", "Slow");
    for (const name of ["Chats", "Delete: One"]) await second.click(name);
    const warning = first.page.getByText("deleted in another tab");
    await warning.waitFor();
    end(" reply");
    await first.page.locator(".reply footer").nth(1).waitFor();
    await becomes(first.objects, false);
    expect(await records(first)).toEqual([]);

    await (way === "Undo" ? second : first).click(way);
    await warning.waitFor({ state: "hidden" });
    await becomes(first.objects, false);
    await second.reload();
    await goTo(second, "One");
    await second.shows("One", "Reply 1", "Two", "Slow reply");
  });
});
