import { type Static, Type } from "@sinclair/typebox";
import shipped from "../../../config/gates.json";
import { readUserFile } from "../../common/support/user-file.ts";

const CriteriaFile = Type.Partial(
  Type.Object({
    version: Type.Literal(1),
    showcase: Type.Array(Type.String({ minLength: 1 })),
    decodeTolerance: Type.Number({ minimum: 0, maximum: 1, description: "a share from 0 to 1" }),
    compileSeconds: Type.Number({ minimum: 0 }),
  }),
  { additionalProperties: false },
);

/** The models that the first gate needs, how much slower it lets a candidate be, and the fourth gate's limit. */
export type Criteria = Required<Omit<Static<typeof CriteriaFile>, "version">>;

/** The criteria of `config/gates.json`, with any field that the user's file sets replaced. */
export function readCriteria(path?: string): Criteria {
  const { showcase, decodeTolerance, compileSeconds } = { ...shipped, ...(path && readUserFile(path, CriteriaFile)) };
  return { showcase, decodeTolerance, compileSeconds };
}
