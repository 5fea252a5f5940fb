import { expect, test } from "bun:test";
import { type GgufValue, Metadata, typed } from "../../../src/models/gguf/metadata.ts";
import type { Gguf } from "../../../src/models/gguf/read.ts";
import { HADAMARD_STAMP, isHadamardRotated } from "../../../src/models/hadamard/stamp.ts";

function header(stamp: GgufValue | undefined, ...q4Names: string[]): Gguf {
  return {
    files: ["model.gguf"],
    metadata: new Metadata(stamp && [[HADAMARD_STAMP, stamp]]),
    tensors: q4Names.map((name) => ({ name, type: "Q4_0", shape: [32, 1], file: "model.gguf", offset: 0, bytes: 18 })),
  };
}

test("a file is rotated when stamped with 32, signed or not", () => {
  expect(isHadamardRotated(header(typed.i32(32), "blk.0.attn_q.weight"))).toBe(true);
  expect(isHadamardRotated(header(typed.u32(32), "blk.0.attn_q.weight"))).toBe(true);
  expect(isHadamardRotated(header(undefined, "blk.0.ssm_in.weight"))).toBe(false);
});

test.each([typed.u32(64), typed.i32(0), typed.f32(32), typed.string("32"), typed.array("u32", [32])])(
  "the stamp %j is refused",
  (stamp) => expect(() => isHadamardRotated(header(stamp))).toThrow("only the 32-bit integer 32 is known"),
);

test("what other writers rotate is accepted, and so is a Q4_0 embedding", () => {
  const names = ["blk.9.ssm_out", "blk.9.ssm_ba", "blk.10.ffn_gate_up_exps", "output", "token_embd"];
  expect(isHadamardRotated(header(typed.i32(32), ...names.map((name) => `${name}.weight`)))).toBe(true);
});

test("a Q4_0 tensor of any other kind is refused by name", () => {
  const gguf = header(typed.i32(32), "blk.0.attn_q.weight", "blk.4.nextn.eh_proj.weight");
  expect(() => isHadamardRotated(gguf)).toThrow("blk.4.nextn.eh_proj.weight");
});
