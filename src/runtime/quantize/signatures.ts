/** The signatures of `ffi/quantize/quantize.h`. */
export const QUANTIZE_SIGNATURES = {
  engine_discard_when_stopped: { args: ["buffer"], returns: "void" },
  engine_quantize: { args: ["buffer", "buffer", "i32", "buffer", "i32"], returns: "i32" },
  engine_quantize_rotated: { args: ["buffer", "buffer", "buffer", "buffer", "i32", "buffer"], returns: "i32" },
} as const;
