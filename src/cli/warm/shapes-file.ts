import { Type } from "@sinclair/typebox";
import type { Shape } from "../../common/inference/shapes.ts";
import { readUserFile } from "../../common/support/user-file.ts";

const CLOSED = { additionalProperties: false };

const Entry = Type.Object(
  {
    tokens: Type.Integer({ minimum: 1 }),
    sequences: Type.Optional(Type.Integer({ minimum: 1 })),
    depth: Type.Optional(Type.Integer({ minimum: 0 })),
    draft: Type.Optional(Type.Boolean()),
  },
  CLOSED,
);
const ShapesFile = Type.Object({ version: Type.Optional(Type.Literal(1)), shapes: Type.Array(Entry) }, CLOSED);

/** The shapes that `engine warm --shapes` names. */
export function readShapesFile(path: string): Shape[] {
  return readUserFile(path, ShapesFile).shapes.map((shape) => ({ sequences: 1, depth: 0, draft: false, ...shape }));
}
