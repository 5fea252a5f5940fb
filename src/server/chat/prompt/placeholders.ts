import type { PromptPart } from "../../../common/inference/generation.ts";
import { MEDIA_MARKER } from "../types.ts";
import type { ControlTokens } from "./control-tokens.ts";

/**
 * Replaces what a template must not see with placeholders: images, and the spellings of control tokens in text that has
 * to stay text. A placeholder is plain ASCII, so that it survives `tojson` and `trim`. It is random, so that no text
 * can forge one.
 */
export class Placeholders {
  private readonly tag = `@${crypto.randomUUID().slice(-12)}`;
  private readonly pattern = new RegExp(`${this.tag}([ti])(\\d+)@`, "g");
  private readonly texts: string[] = [];
  private readonly images: Uint8Array[] = [];

  constructor(private readonly controls: ControlTokens) {}

  image(bytes: Uint8Array): string {
    return `${this.tag}i${this.images.push(bytes) - 1}@`;
  }

  /** `text` with its control tokens hidden. */
  literal(text: string): string {
    let hidden = "";
    let position = 0;
    for (const { start, end } of this.controls.find(text)) {
      hidden += `${text.slice(position, start)}${this.tag}t${this.texts.push(text.slice(start, end)) - 1}@`;
      position = end;
    }
    return hidden + text.slice(position);
  }

  /** A rendered prompt for people to read. */
  restore(prompt: string): string {
    return prompt.replace(this.pattern, (_, kind, index) => (kind === "t" ? `${this.texts[index]}` : MEDIA_MARKER));
  }

  /** A rendered prompt for the tokenizer. */
  parts(prompt: string): PromptPart[] {
    const pieces = prompt.split(new RegExp(`${this.tag}i(\\d+)@`));
    return pieces.flatMap((piece, index): PromptPart[] => {
      if (index % 2 === 0) return this.textParts(piece);
      const bytes = this.images[Number(piece)];
      return bytes ? [{ kind: "image", bytes }] : [];
    });
  }

  // Text that held a placeholder becomes a part in which control tokens are not recognised. Parts are cut only at the
  // template's own control tokens, where the tokenizer cuts anyway, so the other tokens do not change.
  private textParts(text: string): PromptPart[] {
    const parts: PromptPart[] = [];
    const add = (piece: string, special: boolean) => piece !== "" && parts.push({ kind: "text", text: piece, special });
    let added = 0;
    let position = 0;
    const controls = text.includes(this.tag) ? this.controls.find(text) : [];
    for (const { start, end } of [...controls, { start: text.length, end: text.length }]) {
      const between = text.slice(position, start);
      if (between.includes(this.tag)) {
        add(text.slice(added, position), true);
        add(this.restore(between), false);
        added = start;
      }
      position = end;
    }
    add(text.slice(added), true);
    return parts;
  }
}
