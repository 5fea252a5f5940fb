import { anthropicEndpoints } from "./anthropic/messages.ts";
import type { Endpoint } from "./http/endpoint.ts";
import { listAdapters, scaleAdapters } from "./llama/adapters.ts";
import { completion, infill } from "./llama/completion.ts";
import { props, slotAction, slots } from "./llama/state.ts";
import { applyTemplate, detokenize, tokenize } from "./llama/tokens.ts";
import { chatCompletions } from "./openai/chat.ts";
import { completions } from "./openai/completions.ts";
import { warnOnce } from "./replies/tools.ts";
import { responsesEndpoint } from "./responses/responses.ts";
import { activity } from "./status/activity.ts";
import { health, metrics } from "./status/health.ts";
import { listModels, loadModel, showModel, unloadModel } from "./status/models.ts";
import { openapiEndpoint } from "./status/openapi.ts";
import { embeddings } from "./vectors/embeddings.ts";
import { reranking } from "./vectors/rerank.ts";

/** Every route of the API. */
export function apiEndpoints(): Endpoint[] {
  const warn = warnOnce();
  const endpoints = [
    chatCompletions,
    completions,
    responsesEndpoint(warn),
    ...anthropicEndpoints(warn),
    embeddings,
    reranking,
    completion,
    infill,
    props,
    slots,
    slotAction,
    listAdapters,
    scaleAdapters,
    tokenize,
    detokenize,
    applyTemplate,
    listModels,
    showModel,
    loadModel,
    unloadModel,
    health,
    metrics,
    activity,
  ];
  return [...endpoints, openapiEndpoint(endpoints)];
}
