/** The functions of `ffi/adapters/adapters.h`. */
export const ADAPTERS_SIGNATURES = {
  engine_adapters_scale: { args: ["ptr", "buffer"], returns: "i32" },
} as const;
