import type { Sampling } from "../../common/inference/generation.ts";
import type { Inference } from "../../common/inference/inference.ts";
import { messageOf, RequestError, UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { selfCommand } from "../../common/support/self.ts";
import { embeddedRuntime } from "../../runtime/embedded.ts";
import { AdapterScales } from "./adapter-scales.ts";
import { Foresight } from "./ahead/foresight.ts";
import { AttachmentReader } from "./attachments/reader.ts";
import { llguidanceIn } from "./format/guide.ts";
import { ReplyValidator } from "./format/validator.ts";
import { Memo } from "./memo.ts";
import { ChatProcess } from "./native/process.ts";
import { Planner } from "./planner.ts";
import { admit, openingOf } from "./prompt/admission.ts";
import { Outline } from "./prompt/outline.ts";
import { repaired } from "./prompt/repairs.ts";
import { CHATML, Template } from "./prompt/template.ts";
import { instructs } from "./prompt/turns.ts";
import { replyEvents } from "./reply/events.ts";
import { sharedParser } from "./reply/parser.ts";
import { scorePrompt, startRun } from "./runs.ts";
import { tokenizeText } from "./tokenize.ts";
import type { Chat, ChatSettings, Conversation, Input, Message, Reply, ReplyRequest } from "./types.ts";

/**
 * Sets up the templates and parsers of a loaded model. A broken template from `settings` fails the load. The model's
 * own template is checked in the background, and only causes a warning.
 */
export async function openChat(inference: Inference, settings: ChatSettings): Promise<Chat> {
  const builtIn = await embeddedRuntime();
  const process = new ChatProcess(selfCommand("__chat", builtIn.folder));
  const templates = templatesOf(inference, process, settings.template);
  if (inference.facts.generates) {
    const analysed = templates.chat.traits();
    if (settings.template === undefined) {
      analysed.catch((error) => {
        if (error instanceof RequestError) return;
        log.warn(`the model's chat template is broken (${messageOf(error)}): use --chat-template-file`);
      });
    } else {
      await analysed.catch(async (error) => {
        await process.stop();
        throw new UserError(`the chat template is broken: ${messageOf(error).trim()}`);
      });
    }
  }
  const planner = new Planner(inference, process, templates, settings, llguidanceIn(builtIn));
  return new ModelChat(templates.chat.source.source, inference, planner, process, settings);
}

function templatesOf(inference: Inference, process: ChatProcess, replacement?: string) {
  const { vocabulary, facts } = inference;
  const spell = (token?: number) => (token === undefined ? "" : vocabulary.text([token]));
  const tokens = { bos: spell(vocabulary.special.bos), eos: spell(vocabulary.special.eos) };
  const compile = (source = "chatml") =>
    new Template(process, { source: source === "chatml" ? CHATML : repaired(source), ...tokens });
  if (replacement !== undefined) return { chat: compile(replacement) };
  const [chat, toolUse] = [facts.templates.chat, facts.templates.toolUse].map((own) => (own?.trim() ? own : undefined));
  return { chat: compile(chat ?? toolUse), toolUse: toolUse ? compile(toolUse) : undefined };
}

class ModelChat implements Chat {
  readonly adapters: AdapterScales;
  private readonly warned = new Memo<void>(1024);
  private readonly validator = new ReplyValidator();
  private readonly attachments: AttachmentReader;
  private readonly foresight?: Foresight;

  constructor(
    readonly template: string,
    private readonly inference: Inference,
    private readonly planner: Planner,
    private readonly process: ChatProcess,
    private readonly settings: ChatSettings,
  ) {
    this.attachments = new AttachmentReader(inference);
    this.adapters = new AdapterScales(inference.facts);
    if (settings.computeAhead !== false) this.foresight = new Foresight(inference, planner);
  }

  get sampling(): Sampling {
    return this.settings.sampling;
  }

  async reply(request: ReplyRequest, signal: AbortSignal): Promise<Reply> {
    return (await this.prepare(request, 1, signal))(request.sampling);
  }

  async replies(request: ReplyRequest, samplings: Partial<Sampling>[], signal: AbortSignal): Promise<Reply[]> {
    return Promise.all(samplings.map(await this.prepare(request, samplings.length, signal)));
  }

  async render(conversation: Conversation): Promise<string> {
    return this.planner.render((await this.admit(conversation)).input);
  }

  async countTokens(input: Input): Promise<number> {
    return (await this.planner.prompt((await this.admit(input)).input)).tokens.length;
  }

  reserve(places: number): Disposable {
    return this.inference.reserve(places);
  }

  async stop(): Promise<void> {
    await Promise.all([this.process.stop(), this.validator.stop()]);
  }

  private async predictionOf({ prediction }: ReplyRequest): Promise<number[] | undefined> {
    if (!prediction) return undefined;
    // A reply fits in the context, and few tokens have more than 8 characters, so the rest could never be used.
    return tokenizeText(this.inference, prediction.slice(0, 8 * this.inference.facts.contextSize).toWellFormed());
  }

  /**
   * Renders and tokenizes a request once. The returned function queues one reply, and must be called `copies` times.
   */
  private async prepare(request: ReplyRequest, copies: number, signal: AbortSignal) {
    const { inference, settings } = this;
    const adapted = this.adapters.apply(request.adapters, request.cacheSalt);
    const { input, warnings: leftOut } = await this.admit(request.input, signal);
    const prediction = await this.predictionOf(request);
    // The server's default format does not apply to a request with tools, since it would leave no way to call one.
    const format = request.format ?? (input.kind === "chat" && input.tools?.length ? undefined : settings.format);
    const caching = { ...adapted, cachePrompt: request.cachePrompt ?? settings.cachePrompt ?? true };
    const { prompt, grammar, reasoning, tags, ...plan } = await this.planner.plan(input, caching, format);
    const warnings = [...plan.warnings, ...leftOut];
    for (const warning of warnings) void this.warned.get(warning, async () => log.warn(warning));
    const fits = prompt.tokens.length < inference.facts.contextSize;
    const outline = input.kind === "chat" && fits ? new Outline(input, prompt, inference.vocabulary) : undefined;
    const generation = {
      prompt,
      grammar,
      reasoning,
      ...caching,
      maxTokens: request.maxTokens ?? settings.maxTokens ?? Number.POSITIVE_INFINITY,
      logprobs: request.logprobs,
      logprobsAfterSampling: request.logprobsAfterSampling,
      reportsProgress: request.reportsProgress,
      prediction,
      priority: request.priority,
      owner: request.owner,
      arrivedAt: request.arrivedAt,
      opening: openingOf(request.input),
      landmarks: outline?.landmarks,
    };
    this.foresight?.meet(generation);
    const parser = plan.parser && sharedParser(plan.parser, copies);
    const { stopScope = settings.stopScope ?? "answer", lineLimits, reportsUsage } = request;
    const stop = request.stop?.length ? request.stop : (settings.stop ?? []);
    // The reply to a plain prompt is never parsed, so all of it is answer.
    const answerOnly = stopScope === "answer" && input.kind === "chat";
    const stops = answerOnly ? { answerStops: stop } : { stops: [...plan.stops, ...stop] };
    const placeOf = outline?.placeOf.bind(outline);
    const reading = {
      ...plan,
      placeOf,
      parser,
      ...stops,
      lineLimits,
      reportsUsage,
      promptTokens: prompt.tokens.length,
    };
    const shift = settings.shift && { ...settings.shift, ...request.shift };
    const abandon = (error: unknown): never => {
      // The request fails as a whole, so the parser is released for all its copies.
      plan.parser?.release();
      throw error;
    };
    const textBias = await this.tokenBiases(request).catch(abandon);
    const promptLogprobs = request.scoresPrompt
      ? await scorePrompt(inference, generation, signal).catch(abandon)
      : undefined;

    return async (given: Partial<Sampling>): Promise<Reply> => {
      const chosen = Object.entries(given).filter(([, value]) => value !== undefined);
      const sampling = { ...settings.sampling, ...Object.fromEntries(chosen) };
      sampling.logitBias = [...sampling.logitBias, ...textBias];
      const run = await startRun(inference, { ...generation, sampling }, signal, { shift, tags }).catch(abandon);
      const events = () => this.validator.checked(replyEvents(run, inference.vocabulary, reading), plan.expected);
      // Of several replies, there is no telling which the client will go on with.
      const foresight = copies === 1 ? this.foresight : undefined;
      return {
        prompt,
        promptLogprobs,
        warnings,
        settings: { sampling, maxTokens: generation.maxTokens },
        get route() {
          return run.route;
        },
        [Symbol.asyncIterator]: () => foresight?.follow(events(), input, generation, run.id) ?? events(),
      };
    };
  }

  private async tokenBiases({ textBias = [] }: ReplyRequest): Promise<Sampling["logitBias"]> {
    const biases = textBias.map(async ([text, bias]) => {
      const tokens = await tokenizeText(this.inference, text);
      return tokens.map((token): [number, number] => [token, bias]);
    });
    return (await Promise.all(biases)).flat();
  }

  private async admit<Given extends Input>(given: Given, signal?: AbortSignal) {
    const { facts } = this.inference;
    if (!facts.generates) {
      throw new RequestError("invalid", "this model is loaded to embed or rerank, and writes no text", "model");
    }
    admit(given, facts);
    if (given.kind !== "chat") return { input: given, warnings: [] };
    const { messages, warnings } = await this.attachments.read(given.messages, signal);
    return { input: withSystem({ ...given, messages }, this.settings.system), warnings };
  }
}

/** A later instruction does not take the default's place, since that would change the start of the prompt. */
function withSystem<Given extends Conversation>(conversation: Given, text?: string): Given {
  const { messages, origins } = conversation;
  if (!text || messages.slice(0, 1).some(instructs)) return conversation;
  const system: Message = { role: "system", content: [{ kind: "text", text }] };
  const indices = [-1, ...(origins?.messages ?? messages.keys())];
  return { ...conversation, messages: [system, ...messages], origins: { ...origins, messages: indices } };
}
