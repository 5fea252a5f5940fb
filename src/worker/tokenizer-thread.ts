import { Worker, workerData } from "node:worker_threads";
import type { Grammar, Prompt } from "../common/inference/generation.ts";
import { Vocabulary } from "../common/inference/vocabulary.ts";
import type { Handlers } from "../common/ipc/calls.ts";
import { answerParent } from "../common/ipc/parent.ts";
import { TOKENIZER_DESCRIPTOR, type TokenizerCalls } from "../common/protocol/worker.ts";
import { messageOf, RequestError } from "../common/support/errors.ts";
import { selfEntry } from "../common/support/self.ts";
import type { Normalization } from "../models/normalization.ts";
import { Core } from "../runtime/core/core.ts";
import { Model } from "../runtime/core/model.ts";
import { Projector } from "../runtime/vision/projector.ts";
import { Normalizer } from "./normalizer.ts";
import { ImageTokenizer } from "./vision/image-tokenizer.ts";

interface TokenizerSetup {
  model: Model;
  normalization: Normalization;
  projector?: Projector;
  batchSize: number;
}

/** Starts the thread that tokenizes with `model`, so that a long text never holds up a step, nor a step a text. */
export function startTokenizerThread(
  { model, projector, ...settings }: TokenizerSetup,
  onFailure: (error: unknown) => void,
): void {
  const shared = { folder: model.core.folder, pointer: model.pointer, projector: projector?.pointer, ...settings };
  const thread = new Worker(selfEntry(), { workerData: shared });
  thread.on("error", onFailure);
}

/** The thread's body. */
export async function runTokenizerThread(): Promise<void> {
  const { folder, pointer, projector, normalization, batchSize } = workerData;
  const model = new Model(new Core(folder), pointer);
  const normalizer = new Normalizer(normalization, () => new Vocabulary(model.vocabulary()));
  const images = projector ? new ImageTokenizer(new Projector(folder, projector), batchSize) : undefined;
  const handlers: Handlers<TokenizerCalls> = {
    tokenize: (request) => tokenize(model, { ...request, parts: normalizer.apply(request.parts) }, images),
    checkGrammar: (grammar) => model.checkGrammar(grammar).catch((error) => refuse(grammar, messageOf(error))),
  };
  await answerParent(handlers, TOKENIZER_DESCRIPTOR);
}

function refuse({ guidance }: Grammar, message: string): never {
  if (!guidance) throw new RequestError("invalid", message, "grammar");
  const [what, field] = guidance.lark ? ["the schema", "response_format"] : ["a tool's grammar", "tools"];
  // llguidance goes on to quote the grammar, which for a schema is not what the client wrote.
  const cause = message.replace(/^at \S+ failed to compile JSON schema: |\n.*/gs, "").slice(0, 300);
  throw new RequestError("invalid", `${what} cannot be enforced: ${cause}`, field);
}

function tokenize(model: Model, request: Parameters<TokenizerCalls["tokenize"]>[0], images?: ImageTokenizer): Prompt {
  const { parts, addSpecial, start } = request;
  const { before, after } = addSpecial ? model.frame() : { before: [], after: [] };
  if (images && parts.some(({ kind }) => kind === "image")) return images.tokenize(parts, { before, after }, start);
  const runs = parts.map((part) => {
    if (part.kind === "image") throw new RequestError("invalid", "this model sees no images: add --mmproj", "messages");
    return model.tokenize(part.text, part.special);
  });
  return { tokens: [before, ...runs, after].flat(), images: [] };
}
