import type { Inference } from "../../../common/inference/inference.ts";
import { RequestError } from "../../../common/support/errors.ts";
import { contentKey } from "../../../common/support/hash.ts";
import { Memo } from "../memo.ts";
import { requireRoom } from "../prompt/admission.ts";
import type { ContentPart, Message, Unusable } from "../types.ts";
import { Converter } from "./converter.ts";

const REMEMBERED_IMAGES = 4096;

/** Refuses an attachment of the last user message that is known to be unusable. */
export function refuseUnusable(messages: Message[]): void {
  const part = messages[currentIndex(messages)]?.content.find((part) => part.kind === "unusable");
  if (part) throw refusal(part);
}

/**
 * Converts a conversation's attachments to text, or to images and audio that the model can take. An unusable attachment
 * fails the request if the user has just sent it. An earlier one is replaced by a note, because a client sends its
 * history again at every turn and would be refused for ever.
 */
export class AttachmentReader {
  private readonly converter = new Converter();
  private readonly imageFaults = new Memo<string | undefined>(REMEMBERED_IMAGES);

  constructor(private readonly inference: Inference) {}

  async read(given: Message[], signal?: AbortSignal): Promise<{ messages: Message[]; warnings: string[] }> {
    const messages = [...given];
    const current = currentIndex(messages);
    const warnings = new Set<string>();
    let characters = 0;
    for (const [index, message] of messages.entries()) {
      if (message.content.every(({ kind }) => kind === "text")) continue;
      const content: ContentPart[] = [];
      for (const original of message.content) {
        signal?.throwIfAborted();
        const part = await this.readPart(original, `messages[${index}].content`, index === current);
        if (part.kind === "text") characters += part.text.length;
        // This is checked after each part, so that a request with many long PDFs is refused before all are converted.
        requireRoom(characters, this.inference.facts, "messages");
        if (part.kind !== "unusable") content.push(part);
        else if (index === current) throw refusal(part);
        else {
          content.push({ kind: "text", text: `[An attachment was left out: it ${part.problem.split(": ")[0]}.]` });
          warnings.add(`a note stands in for an attachment that ${part.problem}`);
        }
      }
      messages[index] = { ...message, content };
    }
    return { messages, warnings: [...warnings] };
  }

  private async readPart(part: ContentPart, field: string, current: boolean): Promise<ContentPart> {
    if (part.kind === "text" || part.kind === "unusable") return part;
    const unusable = (problem: string, place = field): Unusable => ({ kind: "unusable", field: place, problem });
    const isPdf = part.kind === "convertible" && part.format === "pdf";
    if (part.kind === "audio" && !this.inference.facts.hearsAudio) {
      return unusable("is audio, and this model hears none: send text, or add its --mmproj");
    }
    if (!isPdf && part.kind !== "audio" && !this.inference.facts.seesImages) {
      const way = current ? "start it with --mmproj, or take the image out of the last user message" : "add --mmproj";
      return unusable(`is an image, and this model sees no images: ${way}`);
    }
    if (part.kind === "image" || part.kind === "audio") {
      // The last user message's files need no check here: a bad one fails the request when the prompt is tokenized.
      const fault = current ? undefined : await this.faultOf(part.bytes);
      const what = part.kind === "image" ? "an image" : "audio";
      return fault ? unusable(`is ${what} that cannot be used: ${fault}`) : part;
    }
    const result = await this.converter.convert(part);
    if ("failure" in result) {
      return unusable(`is ${isPdf ? "a PDF" : "an image"} that cannot be read: ${result.failure}`, part.field);
    }
    if (isPdf) return { kind: "text", text: new TextDecoder().decode(result.bytes) };
    return this.readPart({ kind: "image", bytes: result.bytes }, part.field, current);
  }

  private faultOf(bytes: Uint8Array): Promise<string | undefined> {
    return this.imageFaults.get(contentKey(bytes), async () => {
      try {
        await this.inference.tokenize([{ kind: "image", bytes }], false);
        return undefined;
      } catch (error) {
        if (error instanceof RequestError && error.failure === "invalid") return error.message;
        throw error;
      }
    });
  }
}

/** The index of the message that the user has just sent, or -1 if a tool's result has come since. */
function currentIndex(messages: Message[]): number {
  const index = messages.findLastIndex(({ role }) => role === "user" || role === "tool");
  return messages[index]?.role === "user" ? index : -1;
}

function refusal({ field, problem }: Unusable): RequestError {
  return new RequestError("invalid", `${field} ${problem}`, field);
}
