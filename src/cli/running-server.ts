import { messageOf, UserError } from "../common/support/errors.ts";
import { isObject } from "../common/support/json.ts";
import { isInMemory, type ListedModel } from "../server/web/listed-model.ts";
import { type Flags, flag } from "./flags/flag.ts";
import { text } from "./flags/readers.ts";

const DEFAULT_URL = "http://127.0.0.1:8000";

/** The flags of a command that speaks to a running server. Of the two variables for the key, the later one wins. */
export const ADDRESS = {
  url: flag("--url ENGINE_URL", text("URL"), `The server (default: ENGINE_URL, or ${DEFAULT_URL})`),
  apiKey: flag(
    "--api-key ENGINE_API_KEY ENGINE_ADMIN_KEY",
    text("KEY"),
    "Its key (default: ENGINE_ADMIN_KEY or ENGINE_API_KEY)",
  ),
};

/** A server's root, without `/v1`, and the key to send it. */
export interface Address {
  url: string;
  key?: string;
}

export class KeyNeeded extends UserError {}

export function addressOf(flags: Flags): Address {
  const given = flags.get(ADDRESS.url) ?? DEFAULT_URL;
  const url = (given.includes("://") ? given : `http://${given}`).replace(/(\/v1)?\/?$/, "");
  return { url, key: flags.get(ADDRESS.apiKey) };
}

export async function listedModels(address: Address): Promise<ListedModel[]> {
  const { data } = await ask<{ data?: ListedModel[] }>(address, "/v1/models");
  if (!data?.every(({ status }) => status))
    throw new UserError(`${address.url} is a server of another make: check --url`);
  return data;
}

/** The models that are loaded or loading. */
export async function modelsInMemory(flags: Flags): Promise<ListedModel[]> {
  return (await listedModels(addressOf(flags))).filter(isInMemory);
}

/** Gets a route's JSON or, with a body, posts to it. */
export async function ask<Reply>({ url: base, key }: Address, path: string, body?: object): Promise<Reply> {
  const headers = key ? { authorization: `Bearer ${key}` } : undefined;
  // A load or an unload can take longer than the five minutes that Bun would wait.
  const request = { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), timeout: false };
  const response = await fetch(base + path, request).catch((error) => {
    throw new UserError(`no server answers at ${base} (${messageOf(error)}): start engine serve, or give --url`);
  });
  const reply = await response.json().catch(() => undefined);
  if (response.ok && isObject(reply)) return reply as Reply;
  if (response.status === 401) throw new KeyNeeded(`${base} needs its key: give --api-key, or set ENGINE_API_KEY`);
  throw new UserError(reply?.error?.message ?? `${base} answered ${response.status}: check --url`);
}
