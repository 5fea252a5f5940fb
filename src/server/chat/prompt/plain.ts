import type { Prompt, PromptPart } from "../../../common/inference/generation.ts";
import type { Inference } from "../../../common/inference/inference.ts";
import { audioFormat } from "../../../common/support/audio-format.ts";
import { RequestError } from "../../../common/support/errors.ts";
import { tokenizeText } from "../tokenize.ts";
import { type Infill, MEDIA_MARKER, type PlainPrompt } from "../types.ts";

export async function plainPrompt(inference: Inference, { pieces, media }: PlainPrompt): Promise<Prompt> {
  if (media?.length) {
    const { seesImages, hearsAudio } = inference.facts;
    if (media.every((file) => (audioFormat(file) ? hearsAudio : seesImages))) {
      return inference.tokenize(partsAround(pieces.join(""), media), true);
    }
    throw new RequestError("invalid", "this model takes no such files: start it with its --mmproj", "prompt");
  }
  const runs = pieces.map((piece, index) =>
    typeof piece === "number" ? piece : tokenizeText(inference, piece, { special: true, addSpecial: index === 0 }),
  );
  return { tokens: (await Promise.all(runs)).flat(), images: [] };
}

function partsAround(prompt: string, media: Uint8Array[]): PromptPart[] {
  const texts = prompt.split(MEDIA_MARKER);
  if (texts.length !== media.length + 1) {
    const problem = `the prompt needs one ${MEDIA_MARKER} for each of its ${media.length} files`;
    throw new RequestError("invalid", problem, "prompt");
  }
  return texts.flatMap((text, index): PromptPart[] => {
    const bytes = media[index];
    return [{ kind: "text", text, special: true }, ...(bytes ? [{ kind: "image", bytes } as const] : [])];
  });
}

/**
 * An infill prompt may take `PROMPT_SHARE` of the context. If it has to be cut, the text after the gap is sure of
 * `SUFFIX_SHARE` of that.
 */
const PROMPT_SHARE = 3 / 4;
const SUFFIX_SHARE = 1 / 4;

/**
 * Builds a fill-in-the-middle prompt in llama-server's layout. If it is too long, the text furthest from the gap is
 * cut.
 */
export async function infillPrompt(inference: Inference, infill: Infill): Promise<Prompt> {
  const { special, table } = inference.vocabulary;
  const { fimPrefix, fimSuffix, fimMiddle, fimRepository, fimSeparator } = special;
  if (fimPrefix === undefined || fimSuffix === undefined || fimMiddle === undefined) {
    throw new RequestError("invalid", "this model has no fill-in-the-middle tokens: load a code model that has");
  }
  const tokenize = async (text: string) => (text === "" ? [] : tokenizeText(inference, text));
  const heading = async (token: number | undefined, name: string, otherwise = "") =>
    token === undefined ? tokenize(otherwise) : [token, ...(await tokenize(`${name}\n`))];

  const others = await Promise.all([
    heading(fimRepository, "myproject"),
    ...(infill.files ?? []).flatMap(({ name = "tmp", text }) => [
      heading(fimSeparator, name, "\n\n--- snippet ---\n\n"),
      tokenize(text),
    ]),
    heading(fimSeparator, "filename"),
  ]);
  const [before, after, middle] = await Promise.all([
    tokenize(infill.prefix),
    tokenize(infill.suffix),
    tokenize(infill.middle ?? ""),
  ]);

  const start = table.adds.bos && special.bos !== undefined ? [special.bos] : [];
  const room = Math.floor(inference.facts.contextSize * PROMPT_SHARE) - middle.length;
  const suffix = after.slice(0, Math.max(0, room * SUFFIX_SHARE, room - before.length));
  const prefix = lastOf(before, room - suffix.length);
  const context = lastOf(others.flat(), room - suffix.length - prefix.length);
  return { tokens: [context, start, fimPrefix, prefix, middle, fimSuffix, suffix, fimMiddle].flat(), images: [] };
}

function lastOf(tokens: number[], count: number): number[] {
  return count > 0 ? tokens.slice(-count) : [];
}
