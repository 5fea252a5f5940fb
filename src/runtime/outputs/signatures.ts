/** The functions of `ffi/outputs/outputs.h`. */
export const OUTPUTS_SIGNATURES = {
  engine_outputs: { args: ["ptr", "i32", "i32", "i32"], returns: "i32" },
} as const;
