import { basename, join } from "node:path";
import { downloadResuming, TransientError } from "../../common/support/download.ts";
import { messageOf, UserError } from "../../common/support/errors.ts";
import { type Progress, startProgress } from "../../common/support/progress.ts";

export function isUrl(source: string): boolean {
  return /^https?:\/\//i.test(source);
}

/** Saves an archive in `folder`, and returns its path. */
export async function download(url: string, folder: string): Promise<string> {
  const name = basename(URL.parse(url)?.pathname ?? "");
  const path = join(folder, /\.zip$/i.test(name) ? "download.zip" : "download");
  let progress: Progress | undefined;
  await downloadResuming({
    name,
    path,
    request: (headers, signal) => request(url, headers, signal),
    onProgress(done, total) {
      progress ??= startProgress(`Downloading ${name}`, total);
      progress.update(done);
    },
  }).finally(() => progress?.stop());
  return path;
}

async function request(url: string, headers: Headers, signal: AbortSignal): Promise<Response> {
  const response = await fetch(url, { headers, signal }).catch((error) => {
    throw new TransientError(`cannot download ${url}: ${messageOf(error)}`);
  });
  if (response.ok) return response;
  const Refusal = response.status >= 500 ? TransientError : UserError;
  throw new Refusal(`cannot download ${url}: the server answered ${response.status}`);
}
