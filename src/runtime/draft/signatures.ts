/** The functions of `ffi/draft/draft.h`. */
export const DRAFT_SIGNATURES = {
  engine_draft_create: { args: ["ptr", "ptr", "buffer"], returns: "i32" },
  engine_draft_free: { args: ["ptr"], returns: "void" },
  engine_draft_context: { args: ["ptr"], returns: "i32" },

  engine_draft_follow: { args: ["ptr", "buffer", "i32"], returns: "i32" },
  engine_draft_propose: { args: ["ptr", "buffer", "i32"], returns: "i32" },
  engine_draft_next: { args: ["ptr", "buffer", "i32"], returns: "i32" },

  engine_draft_slot_copy: { args: ["ptr", "i32", "i32", "i32", "i32"], returns: "i32" },
  engine_draft_slot_foresee: { args: ["ptr", "i32", "i32", "i32"], returns: "i32" },
  engine_draft_slot_trim: { args: ["ptr", "i32", "i32"], returns: "i32" },
  engine_draft_state_size: { args: ["ptr", "i32", "i32"], returns: "i64" },
  engine_draft_state_save: { args: ["ptr", "i32", "i32", "buffer", "i64"], returns: "i32" },
  engine_draft_state_load: { args: ["ptr", "i32", "i32", "buffer", "i64"], returns: "i32" },
} as const;
