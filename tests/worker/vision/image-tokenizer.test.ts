import { expect, mock, test } from "bun:test";
import type { PromptPart } from "../../../src/common/inference/generation.ts";
import type { Outline, Run } from "../../../src/runtime/vision/projector.ts";
import { ImageTokenizer } from "../../../src/worker/vision/image-tokenizer.ts";

/** A projector that cuts each image into two tiles of 10 cells, with the token 7 between them. */
function projectorDouble(whole = false) {
  const tile = (part: number): Run => ({ kind: "tile", part, cells: 10, positions: 4, whole });
  const text: Run = { kind: "text", tokens: [7] };
  return {
    measure: mock(() => ({ width: 8, height: 8 })),
    layOut: (parts: readonly Outline[]) =>
      parts.flatMap(({ kind }, part) => (kind === "text" ? [text] : [tile(part), text, tile(part)])),
  };
}

const image = (content: number): PromptPart => ({ kind: "image", bytes: Uint8Array.of(content) });
const FRAME = { before: [1], after: [2] };

test("a tile's cells are negative, and equal only for the same tile of the same file", () => {
  const { tokens, images } = new ImageTokenizer(projectorDouble(), 512).tokenize(
    [image(1), image(2), image(1)],
    FRAME,
    0,
  );
  expect(images.map(({ start }) => start)).toEqual([1, 12, 22, 33, 43, 54]);
  expect(images.map(({ tile }) => tile)).toEqual([0, 1, 0, 1, 0, 1]);
  expect(tokens.filter((token) => token >= 0)).toEqual([1, 7, 7, 7, 2]);
  const keys = images.map(({ start, cells }) => tokens.slice(start, start + cells).join());
  expect(keys.map((key) => keys.indexOf(key))).toEqual([0, 1, 2, 3, 0, 1]);
});

test("a file that comes again is not decoded again", () => {
  const projector = projectorDouble();
  const tokenizer = new ImageTokenizer(projector, 512);
  tokenizer.tokenize([image(1)], FRAME, 0);
  tokenizer.tokenize([image(1), image(2)], FRAME, 0);
  expect(projector.measure).toHaveBeenCalledTimes(2);
});

test("only a tile that must be computed whole is refused for exceeding the batch", () => {
  const tokenize = (whole: boolean) => new ImageTokenizer(projectorDouble(whole), 8).tokenize([image(1)], FRAME, 0);
  expect(tokenize(false).images).toHaveLength(2);
  expect(() => tokenize(true)).toThrow("raise --ubatch-size");
});
