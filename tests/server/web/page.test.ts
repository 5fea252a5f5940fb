import { describe, expect, test } from "bun:test";
import type { ReplyEvent } from "../../../src/server/chat/types.ts";
import { disc } from "../../support/pictures.ts";
import { until } from "../../support/until.ts";
import { aborted, finish, HELLO, overflow, say, startApi } from "../api/double.ts";
import { NO_BROWSER, useBrowser } from "./browser.ts";

const open = useBrowser();

const whole = (text: string) => (): ReplyEvent[] => [{ type: "content", text }, finish()];
const said = (text: string) => [{ kind: "text", text }];

describe.skipIf(NO_BROWSER)("the page, over a test double of the models", () => {
  test("a reply's Markdown is drawn, and its timings and route follow it", async () => {
    await using api = await startApi();
    api.service.route = { device: "Vulkan0", requestClass: "code", reason: 'rule "a", b' };
    api.service.script = () => [
      ...say("# Title\n\n**bold** &lt;&amp; `a&lt;b`\n\n3. x\n4. y\n\n```c\nif (a < b) {}\n```\n\n|k|\n|-|\n|v|"),
      finish(),
    ];
    await using tab = await open(api.url);
    const reply = await tab.ask("Hello");
    const texts = await reply.locator("h3, .markdown > p, ol[start='3'] li, pre, td").allTextContents();
    expect(texts).toEqual(["Title", "bold <& a&lt;b", "x", "y", "if (a < b) {}", "v"]);
    const footer = await reply.locator("footer").innerText();
    expect(footer).toContain("5 tokens · 500 tok/s · 10 in (4 cached), read in 3 ms · 75% of drafts accepted");
    expect(footer).toContain('Vulkan0 for code (rule "a", b)');
    expect(tab.faults).toEqual([]);
  });

  test("code is coloured, formulas are drawn, and ranges, products and prices keep their signs", async () => {
    await using api = await startApi();
    const plain = ["5~10 and 20~30", "2*3*4, x**2 + y**2 and (a+b)*c*d", "from $5 to $10", "$\\nothing{x$"];
    const marked = [
      "~~old~~ *new*",
      "$a_1$ and \\(\\href{javascript:0}{b}\\)",
      "$$\nx\n=\n\\frac{1}{2}\n$$",
      '```js\nlet a = "<img>";\n```',
    ];
    api.service.script = whole([...plain, ...marked].join("\n\n"));
    await using tab = await open(api.url);
    const reply = await tab.ask("Hello");
    expect((await reply.locator(".markdown > p").allTextContents()).slice(0, 4)).toEqual(plain);
    expect(await reply.locator("del, em, msub, mfrac, .hljs-string").allTextContents()).toEqual([
      "old",
      "new",
      "a1",
      "12",
      '"<img>"',
    ]);
    expect([await reply.locator("[href], img").count(), tab.faults]).toEqual([0, []]);
  });

  test("a double click, or Enter while a file is read or the models are not yet listed, sends one whole message", async () => {
    await using api = await startApi();
    const listed = Promise.withResolvers<void>();
    const { summary } = api.service;
    api.service.summary = () => listed.promise.then(summary);
    await using tab = await open(api.url);
    await tab.page.setInputFiles("#files", [
      { name: "a.png", mimeType: "image/png", buffer: disc("red", 4) },
      { name: "notes.txt", mimeType: "text/plain", buffer: Buffer.from("\ufeffé\r\nb", "utf16le") },
    ]);
    await tab.send("One");
    await tab.message.press("Enter");
    listed.resolve();
    await tab.replies.locator("footer").waitFor();
    expect(api.service.requests[0].input.messages[0].content).toMatchObject([
      { kind: "image" },
      { text: "[File: notes.txt]\né\nb" },
      { text: "One" },
    ]);

    api.service.script = async function* (_, signal) {
      yield* say("Going");
      await aborted(signal);
    };
    await tab.message.fill("Two");
    await tab.page.getByRole("button", { name: "Send" }).dblclick({ delay: 50 });
    await tab.replies.getByText("Going").waitFor();
    expect([api.service.acquired, api.service.signals[1].aborted]).toEqual([["org/tiny", "org/tiny"], false]);
  });

  test("a slow load has a row and counts in the wait, and each refusal's row names its cause", async () => {
    await using api = await startApi();
    const loaded = Promise.withResolvers<void>();
    Object.assign(api.service, { loading: loaded.promise });
    Object.assign(api.service.listing, { state: "loading", waiting: 1 });
    await api.post("/v1/chat/completions", { messages: 1 });
    await api.post("/v1/v1/chat/completions", HELLO);
    await using tab = await open(api.url);
    const reply = tab.ask("Hello");
    for (const text of [
      "Loading org/tiny",
      "1 waiting",
      "bad request",
      "take /v1 off the base URL",
      "loading the model",
    ]) {
      await tab.page.getByText(text).waitFor();
    }
    const waited = Date.now() - (await api.get("/activity")).requests[0].time;
    loaded.resolve();
    expect(await (await reply).innerText()).toContain("org/tiny · CPU (the only device)");
    expect((await api.get("/activity")).requests[0].first_token_ms).toBeGreaterThan(waited - 2);
  });

  test("a key that may not load or unload is told so, and still chats with a model that is not loaded", async () => {
    await using api = await startApi();
    api.service.listing.state = "unloaded";
    await using tab = await open(api.url);
    const message = "this needs an administrator's key";
    await tab.page.route(/models\/(un)?load$/, (route) => route.fulfill({ status: 403, json: { error: { message } } }));
    for (const name of ["Models", "Load org/tiny"]) await tab.click(name);
    await tab.page.getByRole("alert").getByText(message).waitFor();
    // The button can be pressed again.
    await tab.page.getByRole("button", { name: "Load org/tiny" }).click({ trial: true });
    await tab.click("Close");
    expect(await (await tab.ask("Hello")).innerText()).toContain("Hi é");
    expect([await tab.page.locator("#problem").innerText(), tab.faults]).toEqual(["", []]);
  });

  test("what a model or a user writes stays text", async () => {
    await using api = await startApi();
    const markup = ["<script>document.title = 1</script>", 'a <img src="/probe" onerror="document.title = 1"> b'];
    const links = [
      "[a](javascript:void(0)) [b](JaVa&#115;cript:void(0)) <javascript:void(0)> [c](data:text/html,x) [d](/health)",
      `![cat](${api.url}/cat.png) [e](${api.url}/health?a&amp;b)`,
    ];
    api.service.script = whole([...markup, ...links].join("\n\n"));
    await using tab = await open(api.url);
    const reply = await tab.ask("<img src=/probe>");
    for (const line of markup) expect(await reply.innerText()).toContain(line);
    expect(await tab.page.locator("#turns :is(script, img)").count()).toBe(0);
    const addresses = await reply.locator("a").evaluateAll((all) => all.map((link) => link.getAttribute("href")));
    expect(addresses).toEqual([`${api.url}/cat.png`, `${api.url}/health?a&b`]);

    api.service.script = whole("> ".repeat(20_000));
    expect(await (await tab.ask("Loop")).locator("pre").count()).toBe(1);
    expect(tab.faults).toEqual([]);
  });

  test("reasoning shows until the answer starts, and a stopped reply is cancelled but remembered", async () => {
    await using api = await startApi();
    const thought = Promise.withResolvers<void>();
    api.service.script = async function* (_, signal) {
      yield { type: "reasoning", text: "Pondering" };
      await thought.promise;
      yield* say("Half");
      await aborted(signal);
    };
    await using tab = await open(api.url);
    await tab.send("One");
    const reasoning = tab.replies.getByText("Pondering");
    await reasoning.waitFor();
    thought.resolve();
    await tab.replies.getByText("Half").waitFor();
    expect(await reasoning.isVisible()).toBe(false);
    await tab.page.getByRole("button", { name: "Stop" }).click();
    await until(() => api.service.signals[0]?.aborted);
    await tab.replies.getByText("Reasoning").press("Enter");
    expect(await reasoning.isVisible()).toBe(true);

    api.service.script = whole("Fine");
    await tab.ask("Two");
    await tab.page.getByRole("button", { name: "New chat" }).click();
    await tab.ask("Three");
    expect(api.service.requests.slice(1).map(({ input }) => input.messages)).toMatchObject([
      [{ content: said("One") }, { content: said("Half"), reasoning: "Pondering" }, { content: said("Two") }],
      [{ content: said("Three") }],
    ]);
  });

  test("a refused message returns to the box, and a reply that breaks off stays", async () => {
    await using api = await startApi();
    api.service.script = overflow;
    await using tab = await open(api.url);
    await tab.send("Too long");
    await tab.page.getByRole("alert").getByText("this message is too long").waitFor();
    expect([await tab.message.inputValue(), await tab.replies.count()]).toEqual(["Too long", 0]);

    api.service.script = async function* (_, signal) {
      yield* say("Part");
      await aborted(signal);
    };
    await tab.send("Again");
    await tab.replies.getByText("Part").waitFor();
    await api.stop();
    await tab.page.getByRole("alert").getByText("the server is stopping").waitFor();
    await tab.page.getByText("the server cannot be reached").waitFor();
    expect(await tab.replies.innerText()).toMatch(/Part\s+Interrupted/);
  });

  test("an image in any format reaches a model that sees, and no other is offered one", async () => {
    await using api = await startApi();
    await using tab = await open(api.url);
    const webp = await tab.page.evaluate(() => document.createElement("canvas").toDataURL("image/webp"));
    await tab.page.setInputFiles("#files", [
      { name: "blank.webp", mimeType: "image/webp", buffer: Buffer.from(webp.split(",")[1], "base64") },
      { name: "broken.png", mimeType: "image/png", buffer: Buffer.from("text") },
    ]);
    await tab.page.getByText("cannot read broken.png as an image").waitFor();
    await tab.ask("What is it?");
    const [image, text] = api.service.requests[0].input.messages[0].content;
    expect([Buffer.from(image.bytes).toString("latin1", 1, 4), text.text]).toEqual(["PNG", "What is it?"]);

    api.service.facts.seesImages = false;
    await tab.page.reload();
    await tab.page.setInputFiles("#files", { name: "a.png", mimeType: "image/png", buffer: disc("red", 4) });
    expect(await tab.page.getByText("sees no images").innerText()).toMatch(/tiny sees no images/);
  });

  test("the live view shows warm-up, load and other clients' requests", async () => {
    await using api = await startApi();
    const { metrics } = api.service;
    api.service.state = { status: "warming", detail: "compiling kernels", progress: 0.25 };
    metrics.warmProgress.set(0.25);
    metrics.queued.set(3);
    metrics.totalCells.set(200);
    metrics.usedCells.set(80);
    await api.json("/v1/messages", { ...HELLO, max_tokens: 9 });
    await using tab = await open(api.url);
    expect(await tab.page.getByRole("progressbar", { name: "compiling kernels" }).getAttribute("value")).toBe("0.25");
    const live = await tab.page.getByRole("complementary").innerText();
    for (const text of ["3 waiting", "40%", "25%", "/v1/messages", "org/tiny · CPU (the only device)"]) {
      expect(live).toContain(text);
    }
    api.service.state = { status: "ok" };
    await tab.page.getByText("compiling kernels").waitFor({ state: "hidden" });
  });

  test("on a phone nothing overflows, and the live view takes the chat's place", async () => {
    await using api = await startApi();
    api.service.listing.name = "long-name-".repeat(9);
    api.service.script = whole(`${"w".repeat(200)}\n\n\`\`\`\n${"c".repeat(200)}\n\`\`\``);
    await using tab = await open(api.url, { viewport: { width: 360, height: 640 } });
    const overflowing = () =>
      tab.page
        .locator("html, #scroller, #live")
        .evaluateAll((all) => all.filter((box) => box.scrollWidth > 360).length);
    await tab.ask("q".repeat(200));
    expect(await overflowing()).toBe(0);
    expect(await tab.replies.locator("footer").innerText()).toContain("long-name-");
    const sizes = await tab.page
      .locator("button:visible")
      .evaluateAll((all) => all.map((one) => Math.min(one.offsetWidth, one.offsetHeight)));
    expect(Math.min(...sizes)).toBeGreaterThanOrEqual(44);
    expect((await tab.page.locator("#model-name").boundingBox()).width).toBeGreaterThan(320);
    await tab.page.getByRole("button", { name: "Live" }).click();
    await tab.page.getByText("/v1/chat/completions").waitFor();
    expect([await overflowing(), await tab.message.isVisible()]).toEqual([0, false]);
    await tab.click("New chat");
    await tab.shows();
    expect(await tab.message.isVisible()).toBe(true);
  });
});
