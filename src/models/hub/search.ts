import { listModels } from "@huggingface/hub";
import { messageOf, UserError } from "../../common/support/errors.ts";
import { request } from "./client.ts";
import { retryWhenBusy } from "./retry.ts";
import type { Hub } from "./settings.ts";

export interface FoundRepository {
  name: string;
  downloads: number;
  task?: string;
  /** Whether its terms have to be accepted first. */
  gated: boolean;
}

/** The repositories whose names hold the words of `query` and that have all the tags, the most downloaded first. */
export async function searchHub(
  hub: Hub,
  search: { query?: string; tags: string[] },
  limit: number,
): Promise<FoundRepository[]> {
  if (hub.offline) throw new UserError("a search needs the hub: unset HF_HUB_OFFLINE");
  const get = (url: string | URL | Request) =>
    retryWhenBusy(() => request(hub, "the search", `${url}`, AbortSignal.timeout(30_000)));
  const options = { search, limit, sort: "downloads", hubUrl: hub.endpoint, fetch: Object.assign(get, fetch) } as const;
  const found = await Array.fromAsync(listModels(options)).catch((error) => {
    throw error instanceof UserError ? error : new UserError(`${hub.endpoint} is not a model hub: check HF_ENDPOINT`);
  });
  return found.map(({ name, downloads = 0, task, gated }) => ({ name, downloads, task, gated: Boolean(gated) }));
}

/** Adds to the refusal of a checkpoint the most downloaded GGUF repository that names it as its source, if any does. */
export async function withGgufAdvice(hub: Hub, repository: string, refusal: unknown): Promise<unknown> {
  const found = await searchHub(hub, { tags: ["gguf", `base_model:quantized:${repository}`] }, 1).catch(() => []);
  return found[0] ? new UserError(`${messageOf(refusal)}. For its GGUF files, use ${found[0].name}`) : refusal;
}
