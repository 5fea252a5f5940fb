/** The functions of `ffi/kernels/kernels.h`. */
export const KERNELS_SIGNATURES = {
  engine_kernels_select: { args: ["buffer", "buffer"], returns: "i32" },
  engine_kernels_run: { args: ["buffer", "buffer", "buffer"], returns: "i32" },
  engine_kernels_limit_drafts: { args: ["i32", "i32"], returns: "void" },
  engine_kernels_read_ahead: { args: ["ptr", "buffer", "i32"], returns: "i32" },
} as const;
