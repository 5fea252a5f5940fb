/** The functions of `ffi/node/node.h`. */
export const NODE_SIGNATURES = {
  engine_node_serve: { args: ["buffer", "buffer", "buffer", "i32", "buffer", "i64"], returns: "i32" },
  engine_node_describe: { args: ["buffer"], returns: "i32" },
} as const;
