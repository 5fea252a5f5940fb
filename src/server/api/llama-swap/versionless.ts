import type { Endpoint } from "../http/endpoint.ts";
import { passedTo } from "../outside/routes.ts";

const PATHS =
  "/chat/completions /responses /completions /messages /messages/count_tokens /embeddings /rerank /reranking";

/**
 * llama-swap's `/v/PATH`, which is `PATH` of a server whose routes have no `/v1`. A model of ours answers it with the
 * endpoint among `ours` that llama-server has there.
 */
export function versionlessEndpoints(ours: Endpoint[]): Endpoint[] {
  const at = (path: string) => ours.find(({ method, paths }) => method === "POST" && paths.includes(path));
  return PATHS.split(" ").flatMap((path) => {
    const endpoint = at(path) ?? at(`/v1${path}`);
    return endpoint ? passedTo(path, { ...endpoint, paths: [`/v${path}`], undocumented: true }) : [];
  });
}
