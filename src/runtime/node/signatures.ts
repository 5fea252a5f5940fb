/** The functions of `ffi/node/node.h`. */
export const NODE_SIGNATURES = {
  engine_node_serve: { args: ["buffer", "buffer", "i32", "buffer"], returns: "i32" },
} as const;
