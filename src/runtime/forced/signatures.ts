/** The functions of `ffi/forced/forced.h`. */
export const FORCED_SIGNATURES = {
  engine_forced_tokens: { args: ["ptr", "ptr", "buffer", "i32"], returns: "i32" },
} as const;
