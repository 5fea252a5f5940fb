import type { RecentRequest } from "./activity.ts";

/** Says where a request's prompt parted from the nearest cached one, for the log and the page alike. */
export function partingText({ parted }: Pick<RecentRequest, "parted">): string | undefined {
  if (!parted) return undefined;
  const { token, message, tool } = parted;
  const inMessage = message === -1 ? "the system prompt" : message !== undefined && `message ${message}`;
  const place = tool === undefined ? inMessage : `tool ${tool}`;
  return `parted from the cache at token ${token}${place ? ` in ${place}` : ""}`;
}
