import { anthropicEndpoints } from "./anthropic/messages.ts";
import { transcriptions, translations } from "./audio/transcriptions.ts";
import type { Endpoint, Matcher, Route } from "./http/endpoint.ts";
import { listAdapters, scaleAdapters } from "./llama/adapters.ts";
import { applyTemplate } from "./llama/apply-template.ts";
import { completion, infill } from "./llama/completion.ts";
import { props, slotAction, slots } from "./llama/state.ts";
import { detokenize, tokenize } from "./llama/tokens.ts";
import { logEndpoints } from "./llama-swap/logs.ts";
import { running, unloadAll, unloadByGet, unloadNamed } from "./llama-swap/models.ts";
import { activateProfile, listProfiles } from "./llama-swap/profiles.ts";
import { upstreamEndpoints } from "./llama-swap/upstream.ts";
import { versionlessEndpoints } from "./llama-swap/versionless.ts";
import { OLLAMA_ENDPOINTS } from "./ollama/endpoints.ts";
import { chatCompletions, chatInputTokens } from "./openai/chat.ts";
import { completions } from "./openai/completions.ts";
import { outsideOnly, passedThrough } from "./outside/routes.ts";
import { warnOnce } from "./replies/tools.ts";
import { responsesEndpoints } from "./responses/responses.ts";
import { activity } from "./status/activity.ts";
import { health, metrics } from "./status/health.ts";
import { listModels, loadModel, showModel, unloadModel } from "./status/models.ts";
import { pageEndpoints } from "./status/page.ts";
import { suggestedEndpoint } from "./status/suggested.ts";
import { usage } from "./status/usage.ts";
import { embeddings, llamaEmbeddings } from "./vectors/embeddings.ts";
import { cohereReranking, reranking } from "./vectors/rerank.ts";

/** The endpoints whose requests go unchanged to a model that is an outside server. */
const PASSED_THROUGH = [
  ...[chatCompletions, completions, embeddings, llamaEmbeddings, reranking, cohereReranking],
  ...[completion, infill, tokenize, detokenize],
].map(passedThrough);

export const looking = (needs: Route["needs"], endpoints: Endpoint[]): Route[] =>
  endpoints.map((endpoint) => ({ ...endpoint, needs, onlyLooks: true }));

const acting = (needs: Route["needs"], endpoints: Endpoint[]): Route[] =>
  endpoints.map((endpoint) => ({ ...endpoint, needs, onlyLooks: false }));

/**
 * Every route of a server that runs until `stopped`, and who may call it. A route that shows or changes what
 * belongs to other keys needs an administrator.
 */
export function allRoutes(stopped: AbortSignal, withPage: boolean, match: Matcher): Route[] {
  const warn = warnOnce();
  const responses = responsesEndpoints(warn);
  const passed = [...PASSED_THROUGH, passedThrough(applyTemplate(warn, responses.conversationOf))];
  const ours = [
    ...acting("key", [...passed, chatInputTokens, transcriptions, translations, ...anthropicEndpoints(warn)]),
    ...acting("key", [responses.create, responses.count, responses.remove, props, listAdapters, loadModel]),
    ...looking("key", [responses.show, listModels, showModel, activity, usage, suggestedEndpoint()]),
    ...acting("admin", [slots, slotAction, scaleAdapters, unloadModel]),
    ...looking("admin", [metrics]),
    ...looking("nothing", [health]),
  ];
  return [
    ...ours,
    ...acting("key", [...OLLAMA_ENDPOINTS.work, ...outsideOnly, ...versionlessEndpoints(ours)]),
    ...looking("key", OLLAMA_ENDPOINTS.lists),
    ...acting("admin", [OLLAMA_ENDPOINTS.pull, unloadByGet, unloadAll, unloadNamed, activateProfile]),
    ...looking("admin", [running, listProfiles, ...logEndpoints(stopped)]),
    // Whether these need an administrator depends on the route after the model's name, so their handler checks that.
    ...acting("key", upstreamEndpoints(match, ours, [...passed, ...outsideOnly, transcriptions, translations, health])),
    // The page is where a user types a key, so its files need none.
    ...looking("nothing", withPage ? pageEndpoints() : []),
  ];
}
