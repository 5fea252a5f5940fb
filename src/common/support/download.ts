import { open } from "node:fs/promises";
import pRetry from "p-retry";
import { messageOf, UserError } from "./errors.ts";

/** How many tries in a row may bring no new byte. */
const ATTEMPTS = 3;
const STALL_MS = 60_000;

/** A failure of the network or the server that another try may not meet. */
export class TransientError extends UserError {}

export interface Download {
  /** What messages call the file. */
  name: string;
  /** Where the file is written. Bytes that are already there are kept, and the download continues after them. */
  path: string;
  /** Without a size, the file ends where the server's answer does. */
  size?: number;
  /** Sends the GET with these headers, and throws unless it succeeds. Only a `TransientError` is retried. */
  request(headers: Headers, signal: AbortSignal): Promise<Response>;
  /** `total` is 0 when the size is unknown and the server gives none. */
  onProgress(done: number, total: number): void;
}

/** Downloads a file, and resumes each time the connection breaks for as long as that brings new bytes. */
export async function downloadResuming(download: Download): Promise<void> {
  const saved = () => Bun.file(download.path).size;
  if (download.size && saved() === download.size) return;
  // A server that ignores ranges starts again at 0, so only a new furthest point counts as progress.
  let furthest = saved();

  async function advance(): Promise<"complete" | "partial"> {
    try {
      await receive(download, saved());
      return "complete";
    } catch (error) {
      if (!(error instanceof TransientError) || saved() <= furthest) throw error;
      furthest = saved();
      return "partial";
    }
  }

  // Each pass has its own count of tries, so a long download over a bad line does not use them up.
  for (let state = "partial"; state === "partial"; ) {
    state = await pRetry(advance, {
      retries: ATTEMPTS - 1,
      minTimeout: 500,
      shouldRetry: ({ error }) => error instanceof TransientError,
    });
  }
}

/** Makes one request for the bytes after `from`, and writes what arrives. */
async function receive({ name, path, size, request, onProgress }: Download, from: number): Promise<void> {
  const connection = new AbortController();
  using _ = { [Symbol.dispose]: () => connection.abort() };
  using stall = setTimeout(() => connection.abort(new Error("it stalled")), STALL_MS);
  // Ranges count the bytes as they are sent, so those must not be compressed.
  const headers = new Headers({ "Accept-Encoding": "identity" });
  if (from > 0) headers.set("Range", `bytes=${from}-`);
  const response = await request(headers, connection.signal);

  await using output = await open(path, response.status === 206 ? "a" : "w");
  let done = (await output.stat()).size;
  const length = Number(response.headers.get("content-length"));
  const total = size ?? (length && done + length);
  const brokeOff = (cause: string) =>
    new TransientError(`the download of ${name} broke off (${cause}): run the command again`);

  const reader = response.body?.getReader();
  while (reader && done < (size ?? Infinity)) {
    const { value } = await reader.read().catch((error) => Promise.reject(brokeOff(messageOf(error))));
    if (!value) break;
    await output.writeFile(value);
    done += value.length;
    onProgress(done, total);
    stall.refresh();
  }
  if (done < (size ?? 0)) throw brokeOff("it ended early");
}
