/** The functions of `ffi/memory/memory.h`. */
export const MEMORY_SIGNATURES = {
  engine_memory_use: { args: ["ptr"], returns: "i32" },
} as const;
