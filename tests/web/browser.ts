import { afterAll } from "bun:test";
import { type Browser, type BrowserContextOptions, chromium } from "playwright-core";

const CHROMIUM = ["chromium", "chromium-browser", "google-chrome"].map((name) => Bun.which(name)).find(Boolean);

export const NO_BROWSER = !CHROMIUM;
if (NO_BROWSER) console.warn("The page's tests are skipped: install chromium, and put it on PATH.");

const FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];

/** Gives a way to open tabs in one Chromium, which closes after the calling file's tests. */
export function useBrowser() {
  let browser: Promise<Browser> | undefined;
  afterAll(async () => (await browser)?.close());

  return async function open(url: string, options: BrowserContextOptions = {}) {
    browser ??= chromium.launch({ executablePath: CHROMIUM ?? undefined, args: FLAGS });
    const context = await (await browser).newContext({ viewport: { width: 1280, height: 800 }, ...options });
    context.setDefaultTimeout(120_000);
    const page = await context.newPage();
    /** Exceptions, breaches of the content policy, and requests to anywhere else. */
    const faults: string[] = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (line) => /Content Security Policy/.test(line.text()) && faults.push(line.text()));
    page.on("request", (request) => request.url().startsWith(url) || faults.push(request.url()));
    await page.goto(url);

    const message = page.getByRole("textbox", { name: "Message" });
    const replies = page.getByRole("article", { name: "Reply" });
    async function send(text: string): Promise<void> {
      await message.fill(text);
      await message.press("Enter");
    }
    return {
      page,
      faults,
      message,
      replies,
      send,
      /** Sends a message, and gives its finished reply. */
      async ask(text: string) {
        const reply = replies.nth(await replies.count());
        await send(text);
        await reply.locator("footer").waitFor();
        return reply;
      },
      [Symbol.asyncDispose]: () => context.close(),
    };
  };
}
