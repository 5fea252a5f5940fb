/** The functions of `ffi/layout/layout.h`. */
export const LAYOUT_SIGNATURES = {
  engine_layout: { args: [], returns: "i32" },
  engine_passed_parameters: { args: ["buffer", "i32", "buffer"], returns: "i32" },
} as const;
