import { aborted, finish, startApi } from "../api/double.ts";
import type { Tab } from "./browser.ts";

/** A server whose replies count up. */
export async function counting() {
  const api = await startApi();
  const { service } = api;
  const count = () => [{ type: "content", text: `Reply ${service.requests.length}` } as const, finish()];
  service.script = count;
  return {
    ...api,
    /** The next reply is `start` at once, and then waits. The function that this gives has it end with `rest`. */
    holdNext(start = ""): (rest: string) => void {
      const { promise, resolve } = Promise.withResolvers<string>();
      service.script = async function* (_, signal) {
        service.script = count;
        if (start) yield { type: "content", text: start };
        const text = await Promise.race([promise, aborted(signal)]);
        if (typeof text === "string") yield* [{ type: "content", text } as const, finish()];
      };
      return resolve;
    },
  };
}

export async function attach({ page }: Tab, name: string, text = "Some notes"): Promise<void> {
  await page.setInputFiles("#files", { name, mimeType: "text/plain", buffer: Buffer.from(text) });
  await page.getByRole("button", { name: `Remove ${name}` }).waitFor();
}

/** Opens a conversation from the list. */
export async function goTo(tab: Tab, title: string): Promise<void> {
  await tab.click("Chats");
  await tab.page.getByRole("link", { name: title }).click();
}

/** The text of an export from the list, which must be open. */
export async function exported(tab: Tab, format: "Markdown" | "JSON", title: string): Promise<string> {
  const [download] = await Promise.all([tab.page.waitForEvent("download"), tab.click(`${format}: ${title}`)]);
  return Bun.file(await download.path()).text();
}

export async function setSystemPrompt(tab: Tab, text: string): Promise<void> {
  await tab.click("Settings");
  await tab.page.getByLabel("System prompt").fill(text);
  await tab.click("Save");
}
