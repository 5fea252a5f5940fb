import { type Static, Type } from "@sinclair/typebox";
import type { PlainPrompt } from "../../chat/types.ts";
import { invalid } from "../http/errors.ts";
import { audioFrom, imageFromBase64 } from "./attachments.ts";
import { TokenId } from "./sampling.ts";

const Pieces = Type.Array(Type.Union([Type.String(), TokenId]), { minItems: 1 });

const WithFiles = Type.Object({
  prompt_string: Type.String(),
  multimodal_data: Type.Optional(Type.Union([Type.String(), Type.Array(Type.String())])),
});

const Parts = Type.Object({ content: Type.Array(Type.Object({ type: Type.Literal("text"), text: Type.String() })) });

/** One prompt or a batch, each as text, token ids, a mix of those, or an object. */
export const Prompts = Type.Union([
  Type.String(),
  Type.Array(Type.Union([Type.String(), TokenId, Pieces, WithFiles, Parts]), { minItems: 1 }),
  WithFiles,
  Parts,
]);

/** As in llama-server, an array that directly holds a token id is one prompt, and any other array is a batch. */
export function plainPrompts(prompts: Static<typeof Prompts>, field = "prompt"): PlainPrompt[] {
  const items = Array.isArray(prompts) ? prompts : [prompts];
  const each = items.map((item): PlainPrompt => {
    if (typeof item !== "object" || Array.isArray(item)) return { kind: "plain", pieces: [item].flat() };
    if (!("prompt_string" in item)) return { kind: "plain", pieces: [item.content.map(({ text }) => text).join("")] };
    const media = [item.multimodal_data ?? []].flat().map((data) => mediaFrom(data, `${field}.multimodal_data`));
    return { kind: "plain", pieces: [item.prompt_string], media };
  });
  if (!items.some((item) => typeof item === "number")) return each;
  if (each.some(({ media }) => media?.length)) throw invalid(field, "cannot hold files beside token ids");
  return [{ kind: "plain", pieces: each.flatMap(({ pieces }) => pieces) }];
}

function mediaFrom(base64: string, field: string): Uint8Array {
  const audio = audioFrom(base64, field);
  const part = audio.kind === "audio" ? audio : imageFromBase64(base64, field);
  if (part.kind === "image" || part.kind === "audio") return part.bytes;
  throw invalid(field, part.kind === "unusable" ? part.problem : "has to be converted: send it in a chat message");
}
