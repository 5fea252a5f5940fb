import { describe, expect, test } from "bun:test";
import { Overflow, RequestError } from "../../../src/common/support/errors.ts";
import { HELLO, startApi } from "../api/double.ts";
import { becomes, NO_BROWSER, useBrowser } from "./browser.ts";
import { attach, exported } from "./chatting.ts";

const open = useBrowser();

describe.skipIf(NO_BROWSER)("the page", () => {
  test("keeps the focus in Models, says unloading, and follows the user's choice through a reload", async () => {
    await using api = await startApi();
    const { service } = api;
    const other = { name: "other", aliases: [], path: "", state: "loaded" };
    service.list = () => [other, service.listing];
    service.listing.state = "unloaded";
    await using tab = await open(api.url);
    const menu = tab.page.getByRole("combobox", { name: "Model" });
    await tab.ask("Hello");
    await menu.selectOption("org/tiny");
    await tab.reload();
    await tab.shows("Hello", "Hi é");
    await becomes(() => menu.inputValue(), "org/tiny");
    await menu.selectOption("other");

    const finished = Promise.withResolvers<void>();
    service.unload = async () => {
      service.listing.unloading = true;
      await finished.promise;
      Object.assign(service.listing, { state: "unloaded", unloading: undefined });
    };
    await tab.click("Models");
    await tab.page.getByRole("button", { name: "Unload org/tiny" }).press("Enter");
    await tab.page.getByText("unloading").waitFor();
    finished.resolve();
    await becomes(() => tab.page.evaluate(() => document.activeElement.ariaLabel), "Load org/tiny");
    await becomes(() => tab.page.evaluate(() => document.activeElement.ariaDisabled), null);
    await tab.page.keyboard.press("Enter");
    await becomes(() => tab.page.locator("#model").inputValue(), "org/tiny");

    await tab.click("Close");
    await tab.click("Chats");
    expect(JSON.parse(await exported(tab, "JSON", "Hello")).model).toBe("other");
    expect(tab.faults).toEqual([]);
  });

  test("polls on after the key prompt is dismissed, shows usage, and forgets an earlier server's error", async () => {
    const owner = {
      name: "owner",
      role: "admin",
      created: "",
      sha256: Bun.SHA256.hash("key", "hex"),
      daily_tokens: 1000,
    };
    await using api = await startApi({ namedKeys: [owner] });
    await api.as("key", "/v1/chat/completions", { body: HELLO });
    await api.as("wrong", "/v1/chat/completions", { body: HELLO });
    await using tab = await open(api.url);
    const field = tab.page.getByLabel("API key", { exact: true });
    await field.press("Escape");
    for (const _ of [1, 2]) await tab.page.waitForResponse(/activity$/);
    expect(await field.isVisible()).toBe(false);
    await tab.click("Enter key");
    await field.fill("key");
    await field.press("Enter");
    for (const text of ["wrong or missing key", "key owner · org/tiny"]) await tab.page.getByText(text).waitFor();
    await tab.click("Usage");
    await becomes(
      () => tab.page.locator("#usage :is(th, td)").allTextContents(),
      ["owner", "12 of 1,000", "12", "4", "1", "org/tiny", "12", "12", "4", "1"],
    );
    await tab.click("Close");

    api.service.script = () => {
      throw new RequestError("invalid", "an old fault");
    };
    await tab.send("Hello");
    await tab.page.getByText("an old fault").waitFor();
    // Both servers of a test have one process, so the answer is changed to that of a later start.
    await tab.page.route(/activity$/, async (route) =>
      route.fulfill({ json: { ...(await (await route.fetch()).json()), started: 1 } }),
    );
    await tab.page.getByText("an old fault").waitFor({ state: "hidden" });
  });

  test("names a file that cannot be used, and says what to do", async () => {
    await using api = await startApi();
    await using tab = await open(api.url);
    const says = (text: RegExp) => tab.page.getByRole("alert").getByText(text).waitFor();
    await tab.page.setInputFiles("#files", { name: "cv.docx", mimeType: "", buffer: Buffer.from("PK\x03\x04\0\0") });
    await says(/cannot read cv\.docx: export it as a PDF/);
    await attach(tab, "long.txt");
    api.service.script = () => {
      throw new Overflow("too long", "messages", 9000, 4096);
    };
    await tab.send("Read it");
    await says(/no room for long\.txt in the model's context of 4,096 tokens: attach only the part that matters$/);
  });

  test("on a touch screen Enter breaks the line, and Settings can be left without saving", async () => {
    await using api = await startApi();
    await using tab = await open(api.url, { viewport: { width: 360, height: 640 }, hasTouch: true, isMobile: true });
    await tab.click("Settings");
    await tab.page.getByLabel("System prompt").fill("Unwanted");
    await tab.click("Cancel");
    await tab.send("One");
    await tab.message.pressSequentially("Two");
    await tab.click("Send");
    await tab.replies.locator("footer").waitFor();
    expect(api.service.requests[0].input.messages).toMatchObject([{ role: "user", content: [{ text: "One\nTwo" }] }]);
  });

  test("reads the route from a stream whose headers went out during a load", async () => {
    await using api = await startApi();
    await using tab = await open(api.url);
    const body =
      ': \n\n: x-engine-route: device="Late"\n\ndata: {"choices":[{"delta":{"content":"Hi"}}]}\n\ndata: [DONE]\n\n';
    await tab.page.route(/completions$/, (route) => route.fulfill({ body }));
    expect(await (await tab.ask("Hello")).innerText()).toContain("org/tiny · Late");
  });
});
