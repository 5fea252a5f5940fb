import { join } from "node:path";
import { pristineSource } from "../../../scripts/build/llama-source.ts";
import {
  DEFAULT_SAMPLING,
  type Generation,
  type PromptPart,
  type Run,
} from "../../../src/common/inference/generation.ts";
import type { Inference, LoadedFacts } from "../../../src/common/inference/inference.ts";
import { TokenFlag, Vocabulary } from "../../../src/common/inference/vocabulary.ts";
import { openChat } from "../../../src/server/chat/open.ts";
import type {
  ChatSettings,
  Conversation,
  Message,
  ReplyEvent,
  ReplyRequest,
  ToolCall,
} from "../../../src/server/chat/types.ts";

export const TEMPLATES = join(await pristineSource(), "models/templates");

export function templateSource(name: string): Promise<string> {
  return Bun.file(join(TEMPLATES, `${name}.jinja`)).text();
}

const ROLES = ["<s>", "</s>", "<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|im_start|>", "<|im_end|>"];
export const [BOS, EOS, FIM_PREFIX, FIM_SUFFIX, FIM_MIDDLE, IM_START, IM_END] = [256, 257, 258, 259, 260, 261, 262];

/** Token N is byte N. Control tokens follow, then `words`. */
export function vocabularyOf(controls: string[] = [], words: Uint8Array[] = []): Vocabulary {
  const spelt = [...ROLES, ...controls].map((spelling) => Buffer.from(spelling));
  const pieces = [...Array.from({ length: 256 }, (_, byte) => Uint8Array.of(byte)), ...spelt, ...words];
  const offsets = new Uint32Array(pieces.length + 1);
  for (const [token, piece] of pieces.entries()) offsets[token + 1] = (offsets[token] ?? 0) + piece.length;
  const flags = new Uint8Array(pieces.length).fill(TokenFlag.control, 256, 256 + spelt.length);
  flags[EOS] = TokenFlag.control | TokenFlag.end;
  return new Vocabulary({
    bytes: Buffer.concat(pieces),
    offsets,
    flags,
    special: { bos: BOS, eos: EOS, fimPrefix: FIM_PREFIX, fimSuffix: FIM_SUFFIX, fimMiddle: FIM_MIDDLE },
    adds: { bos: true, eos: false, sep: false },
  });
}

/** A run that yields the given steps. */
export function runOf(steps: number[][], onEnd?: () => void): Run {
  return {
    route: { device: "CPU", reason: "a test double" },
    progress: { cachedTokens: 0, promptMs: 0, generationMs: 0, draftedTokens: 0, acceptedDraftTokens: 0 },
    async *[Symbol.asyncIterator]() {
      try {
        for (const step of steps) yield step.map((token) => ({ token }));
      } finally {
        onEnd?.();
      }
    },
  };
}

/** A test double of a loaded model, which says what it is told to and records what it was asked. */
export class InferenceDouble implements Inference {
  readonly facts: LoadedFacts;
  readonly generations: Generation[] = [];
  readonly tokenized: PromptPart[][] = [];
  steps: number[][] = [[EOS]];

  constructor(
    facts: Partial<LoadedFacts> = {},
    readonly vocabulary = vocabularyOf(),
  ) {
    const sizes = { contextSize: 65536, trainedContextSize: 65536, parallel: 4, embeddingSize: 8 };
    this.facts = { device: "CPU", generates: true, seesImages: true, templates: {}, ...sizes, ...facts };
  }

  /** The next replies are `text`, a token a step, and the end token unless they are `cut`. */
  says(text: string, cut = false): void {
    this.steps = [...this.encode(text, true), ...(cut ? [] : [EOS])].map((token) => [token]);
  }

  encode(text: string, special: boolean): number[] {
    const controls = new Map<string, number>();
    for (let token = 256; special && this.vocabulary.isControl(token); token++) {
      controls.set(this.vocabulary.text([token]), token);
    }
    const pieces = special ? text.split(new RegExp(`(${[...controls.keys()].map(RegExp.escape).join("|")})`)) : [text];
    return pieces.flatMap((piece) => controls.get(piece) ?? [...Buffer.from(piece)]);
  }

  async tokenize(parts: PromptPart[], addSpecial: boolean) {
    this.tokenized.push(parts);
    const tokens = parts.flatMap((part) => (part.kind === "text" ? this.encode(part.text, part.special) : [-1]));
    return { tokens: addSpecial ? [BOS, ...tokens] : tokens, images: [] };
  }

  async generate(generation: Generation): Promise<Run> {
    this.generations.push(generation);
    return runOf(this.steps);
  }

  health = () => ({ status: "ok" }) as const;
  embed = async () => [];
  slots = async () => [];
  eraseCache = async () => 0;
  stop = async () => {};
}

export const SETTINGS: ChatSettings = { sampling: DEFAULT_SAMPLING, templateArguments: {}, reasoningFormat: "auto" };

/** The real chat process over a double, with one of llama.cpp's templates or else none. */
export async function chatWith(template?: string, settings?: Partial<ChatSettings>, facts?: Partial<LoadedFacts>) {
  const model = new InferenceDouble({ templates: { chat: template && (await templateSource(template)) }, ...facts });
  const chat = await openChat(model, { ...SETTINGS, ...settings });
  return {
    model,
    chat,
    async ask(input: ReplyRequest["input"], request?: Partial<ReplyRequest>) {
      const reply = await chat.reply({ input, sampling: {}, ...request }, new AbortController().signal);
      const generation = model.generations.at(-1);
      return { ...(await collect(reply)), generation, warnings: reply.warnings };
    },
    [Symbol.asyncDispose]: () => chat.stop(),
  };
}

/** A reply's events, and what they add up to. */
export async function collect(reply: AsyncIterable<ReplyEvent>) {
  const events = await Array.fromAsync(reply);
  const whole = { reasoning: "", content: "" };
  const calls: ToolCall[] = [];
  for (const event of events) {
    if (event.type === "reasoning" || event.type === "content") whole[event.type] += event.text;
    if (event.type === "tool_call") calls[event.index] = { id: event.id, name: event.name, arguments: "" };
    const call = event.type === "tool_arguments" && calls[event.index];
    if (call) call.arguments += event.text;
  }
  const last = events.at(-1);
  if (last?.type !== "finish") throw new Error("the reply did not end with a finish event");
  return { ...whole, calls, finish: last.finish, usage: last.usage, events };
}

export const parts = (...texts: string[]) => texts.map((text) => ({ kind: "text", text }) as const);

export function say(role: Message["role"], ...texts: string[]): Message {
  return { role, content: parts(...texts) };
}

export function conversation(messages: Message[], rest?: Partial<Conversation>): Conversation {
  return { kind: "chat", messages, ...rest };
}
