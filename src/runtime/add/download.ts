import { open } from "node:fs/promises";
import { basename, join } from "node:path";
import { isSystemError, messageOf, UserError } from "../../common/support/errors.ts";
import { startProgress } from "../../common/support/progress.ts";

const STALL_MS = 60_000;

export function isUrl(source: string): boolean {
  return /^https?:\/\//i.test(source);
}

/** Saves an archive in `folder`, and returns its path. */
export async function download(url: string, folder: string): Promise<string> {
  const name = basename(URL.parse(url)?.pathname ?? "");
  const path = join(folder, /\.zip$/i.test(name) ? "download.zip" : "download");
  const stalled = new AbortController();
  using timer = setTimeout(() => stalled.abort(new Error("it stalled")), STALL_MS);
  await using file = await open(path, "w");
  try {
    const response = await fetch(url, { signal: stalled.signal });
    if (!response.ok) throw new Error(`the server answered ${response.status}`);
    using progress = startProgress(`Downloading ${name}`, Number(response.headers.get("content-length")));
    for await (const chunk of response.body ?? []) {
      await file.writeFile(chunk);
      progress.advance(chunk.length);
      timer.refresh();
    }
  } catch (error) {
    throw isSystemError(error) && error.code === "ENOSPC"
      ? error
      : new UserError(`cannot download ${url}: ${messageOf(error)}`);
  }
  return path;
}
