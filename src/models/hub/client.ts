import { listFiles } from "@huggingface/hub";
import { Type } from "@sinclair/typebox";
import { Value } from "@sinclair/typebox/value";
import { TransientError } from "../../common/support/download.ts";
import { messageOf, UserError } from "../../common/support/errors.ts";
import { HubBusy, retryWhenBusy, secondsAskedFor } from "./retry.ts";
import type { Hub } from "./settings.ts";

export interface RemoteFile {
  path: string;
  size: number;
  url: string;
  /** The SHA-256 of a large file, or the Git object id of a small one. It names the file's blob in the cache. */
  checksum: string;
}

const Revision = Type.Object({ sha: Type.String({ pattern: "^[0-9a-f]{40}$" }) });

/** The files on a repository's main branch, pinned to its present commit. */
export async function listRepository(hub: Hub, repository: string): Promise<{ commit: string; files: RemoteFile[] }> {
  const get = (url: string | URL | Request) =>
    retryWhenBusy(() => request(hub, repository, `${url}`, AbortSignal.timeout(30_000)));
  const answer = await get(`${hub.endpoint}/api/models/${repository}/revision/main`);
  const revision: unknown = await answer.json().catch(() => undefined);
  if (!Value.Check(Revision, revision)) throw new UserError(`${hub.endpoint} is not a model hub: check HF_ENDPOINT`);

  const commit = revision.sha;
  const files: RemoteFile[] = [];
  // Some mirrors can list a branch but not a commit. If the branch has moved since, the download's checksum fails.
  const options = { repo: repository, revision: "main", recursive: true, hubUrl: hub.endpoint };
  for await (const { type, path, size, oid, lfs } of listFiles({ ...options, fetch: Object.assign(get, fetch) })) {
    if (type !== "file") continue;
    const checksum = lfs?.oid ?? oid ?? "";
    // The name and the checksum both become paths in the cache, so neither may lead out of it.
    if (!/^[0-9a-f]{40}$|^[0-9a-f]{64}$/.test(checksum) || path.split("/").includes("..")) {
      if (checksum.includes("*")) throw refusal(repository, 403);
      throw new UserError(`${hub.endpoint} lists ${path} of ${repository} with a bad name or checksum`);
    }
    const url = `${hub.endpoint}/${repository}/resolve/${commit}/${path.split("/").map(encodeURIComponent).join("/")}`;
    files.push({ path, size, url, checksum });
  }
  return { commit, files };
}

/** Sends a GET, with the token if it goes to the hub itself, and throws unless it succeeds. */
export async function request(
  hub: Hub,
  subject: string,
  url: string,
  signal: AbortSignal,
  headers = new Headers(),
): Promise<Response> {
  const token = hub.token();
  if (token && url.startsWith(`${hub.endpoint}/`)) headers.set("Authorization", `Bearer ${token}`);
  const response = await fetch(url, { headers, signal }).catch((error) => {
    throw new TransientError(`${subject} cannot be fetched from ${hub.endpoint}: ${messageOf(error)}`);
  });
  if (!response.ok) throw refusal(subject, response.status, secondsAskedFor(response.headers));
  return response;
}

function refusal(subject: string, status: number, wait?: number): UserError {
  const said = `the hub answered ${status} for ${subject}`;
  if (status === 404) return new UserError(`${said}: check the name`);
  if (wait !== undefined && (status === 429 || status >= 500)) return new HubBusy(said, wait);
  if (status !== 401 && status !== 403) return new TransientError(`${said}: try again later`);
  return new UserError(`${said}: check the name; for a private or gated model, accept its terms and set HF_TOKEN`);
}
