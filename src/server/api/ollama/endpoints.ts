import { version } from "../../../../package.json";
import { type Endpoint, get } from "../http/endpoint.ts";
import { embed, embeddings } from "./embed.ts";
import { ps, show, tags } from "./models.ts";
import { pull } from "./pull.ts";
import { chat, generate } from "./replies.ts";
import { ollamaError } from "./route.ts";

/** Clients turn features on by Ollama's version number, so we report one that has all the fields that we accept. */
const API_VERSION = "0.13.0";

const versions = get(["/api/version"], "The version of Ollama's API", () => ({
  version: API_VERSION,
  engine: version,
}));

const inDialect = (endpoint: Endpoint): Endpoint => ({ ...endpoint, errorShape: ollamaError });

export const OLLAMA_ENDPOINTS = {
  work: [chat, generate, embed, embeddings].map(inDialect),
  lists: [tags, show, ps, versions].map(inDialect),
  pull: inDialect(pull),
};
