/** The signatures of `ffi/chat/chat.h`. */
export const CHAT_SIGNATURES = {
  engine_chat_serve: { args: [], returns: "void" },
} as const;
