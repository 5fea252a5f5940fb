import type { Endpoint } from "./http/endpoint.ts";
import { applyTemplate, detokenize, tokenize } from "./llama/tokens.ts";
import { chatCompletions } from "./openai/chat.ts";
import { completions } from "./openai/completions.ts";
import { health, metrics } from "./status/health.ts";
import { listModels, loadModel, showModel, unloadModel } from "./status/models.ts";

/** Every route of the API. */
export function apiEndpoints(): Endpoint[] {
  return [
    chatCompletions,
    completions,
    tokenize,
    detokenize,
    applyTemplate,
    listModels,
    showModel,
    loadModel,
    unloadModel,
    health,
    metrics,
  ];
}
