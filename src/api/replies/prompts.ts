import { type Static, Type } from "@sinclair/typebox";
import type { PlainPrompt } from "../../chat/types.ts";
import { TokenId } from "./sampling.ts";

const Pieces = Type.Array(Type.Union([Type.String(), TokenId]), { minItems: 1 });

/** One prompt or a batch, each as text, token ids or a mix. */
export const Prompts = Type.Union([
  Type.String(),
  Type.Array(Type.Union([Type.String(), TokenId, Pieces]), { minItems: 1 }),
]);

/** As in llama-server, an array that directly holds a token id is one prompt, and any other array is a batch. */
export function plainPrompts(prompts: Static<typeof Prompts>): PlainPrompt[] {
  if (typeof prompts === "string") return [{ kind: "plain", pieces: [prompts] }];
  if (prompts.some((piece) => typeof piece === "number")) return [{ kind: "plain", pieces: prompts.flat() }];
  return prompts.map((prompt) => ({ kind: "plain", pieces: [prompt].flat() }));
}
