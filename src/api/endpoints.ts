import { anthropicEndpoints } from "./anthropic/messages.ts";
import { transcriptions, translations } from "./audio/transcriptions.ts";
import type { Endpoint } from "./http/endpoint.ts";
import { listAdapters, scaleAdapters } from "./llama/adapters.ts";
import { completion, infill } from "./llama/completion.ts";
import { props, slotAction, slots } from "./llama/state.ts";
import { applyTemplate, detokenize, tokenize } from "./llama/tokens.ts";
import { logEndpoints } from "./llama-swap/logs.ts";
import { running, unloadAll, unloadByGet, unloadNamed } from "./llama-swap/models.ts";
import { upstreamEndpoints } from "./llama-swap/upstream.ts";
import { OLLAMA_ENDPOINTS } from "./ollama/endpoints.ts";
import { chatCompletions, chatInputTokens } from "./openai/chat.ts";
import { completions } from "./openai/completions.ts";
import { outsideOnly, passedThrough } from "./outside/routes.ts";
import { warnOnce } from "./replies/tools.ts";
import { responsesEndpoints } from "./responses/responses.ts";
import { activity } from "./status/activity.ts";
import { health, metrics } from "./status/health.ts";
import { listModels, loadModel, showModel, unloadModel } from "./status/models.ts";
import { openapiEndpoint } from "./status/openapi.ts";
import { embeddings, llamaEmbeddings } from "./vectors/embeddings.ts";
import { cohereReranking, reranking } from "./vectors/rerank.ts";

/** Every route of the API, for a server that runs until `stopped`. */
export function apiEndpoints(stopped: AbortSignal): Endpoint[] {
  const warn = warnOnce();
  const ours = [
    ...[chatCompletions, completions, embeddings, llamaEmbeddings, reranking, cohereReranking].map(passedThrough),
    ...[completion, infill, tokenize, detokenize, applyTemplate].map(passedThrough),
    chatInputTokens,
    transcriptions,
    translations,
    ...responsesEndpoints(warn),
    ...anthropicEndpoints(warn),
    props,
    slots,
    slotAction,
    listAdapters,
    scaleAdapters,
    listModels,
    showModel,
    loadModel,
    unloadModel,
    health,
    metrics,
    activity,
  ];
  const llamaSwaps = [
    running,
    unloadByGet,
    unloadAll,
    unloadNamed,
    ...logEndpoints(stopped),
    ...upstreamEndpoints(ours),
  ];
  const endpoints = [...ours, ...OLLAMA_ENDPOINTS, ...outsideOnly, ...llamaSwaps];
  return [...endpoints, openapiEndpoint(endpoints)];
}
