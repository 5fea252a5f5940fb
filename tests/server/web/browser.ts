import { afterAll, expect } from "bun:test";
import { type Browser, type BrowserContext, type BrowserContextOptions, chromium } from "playwright-core";

const CHROMIUM = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]
  .map((name) => Bun.which(name))
  .find(Boolean);

export const NO_BROWSER = !CHROMIUM;
if (NO_BROWSER) console.warn("The page's tests are skipped: install chromium, and put it on PATH.");

const PATIENCE_MS = 120_000;

const FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];

/** Gives a way to open tabs in one Chromium, which closes after the calling file's tests. */
export function useBrowser(flags: string[] = []) {
  let browser: Promise<Browser> | undefined;
  afterAll(async () => (await browser)?.close());

  return async function open(url: string, options: BrowserContextOptions = {}) {
    browser ??= chromium.launch({ executablePath: CHROMIUM ?? undefined, args: [...FLAGS, ...flags] });
    const context = await (await browser).newContext({ viewport: { width: 1280, height: 800 }, ...options });
    context.setDefaultTimeout(PATIENCE_MS);
    return { ...(await tabIn(context, url)), [Symbol.asyncDispose]: () => context.close() };
  };
}

export type Tab = Awaited<ReturnType<typeof tabIn>>;

/** Another tab of the same browser, by default at the same address. */
export function tabBeside({ page }: Tab, url = page.url()): Promise<Tab> {
  return tabIn(page.context(), url);
}

async function tabIn(context: BrowserContext, url: string) {
  const page = await context.newPage();
  /** Exceptions, breaches of the content policy, and requests to anywhere else. */
  const faults: string[] = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (line) => /Content Security Policy/.test(line.text()) && faults.push(line.text()));
  page.on("request", (request) => request.url().startsWith(new URL(url).origin) || faults.push(request.url()));
  await page.goto(url);

  const message = page.getByRole("textbox", { name: "Message" });
  const replies = page.getByRole("article", { name: "Reply" });
  async function send(text: string): Promise<void> {
    await message.fill(text);
    await message.press("Enter");
  }
  /** Whether the page would ask before it is closed or reloaded. */
  const objects = () => page.evaluate(() => !dispatchEvent(new Event("beforeunload", { cancelable: true })));
  return {
    page,
    faults,
    message,
    replies,
    send,
    objects,
    /** Sends a message, and gives its finished reply. */
    async ask(text: string) {
      const reply = replies.nth(await replies.count());
      await send(text);
      await reply.locator("footer").waitFor();
      return reply;
    },
    /** Presses the first button with this name. */
    click: (name: string) => page.getByRole("button", { name }).first().click(),
    /** Reloads as a person would who stays when the page asks them to. */
    async reload(): Promise<void> {
      await becomes(objects, false);
      await page.reload();
    },
    /** Waits for these messages and answers. */
    shows: (...turns: string[]) =>
      becomes(() => page.locator(".question > div, .reply > .markdown").allTextContents(), turns),
    /** Waits for this text in the box, and these files. */
    holds: (text: string, ...files: string[]) =>
      becomes(
        async () => [await message.inputValue(), ...(await page.locator("#attachments .file").allTextContents())],
        [text, ...files],
      ),
  };
}

/** Expects `read` to give `wanted`, sooner or later. */
export async function becomes<Value>(read: () => Promise<Value> | Value, wanted: Value): Promise<void> {
  const deadline = Date.now() + PATIENCE_MS;
  let value = await read();
  for (; !Bun.deepEquals(value, wanted) && Date.now() < deadline; value = await read()) await Bun.sleep(20);
  expect(value).toEqual(wanted);
}
