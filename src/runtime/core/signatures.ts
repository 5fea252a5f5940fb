/** The functions of `ffi/core/core.h`. */
export const CORE_SIGNATURES = {
  engine_backend_score: { args: ["buffer"], returns: "i32" },
  engine_backend_load: { args: ["buffer"], returns: "i32" },
  engine_backend_connect: { args: ["buffer"], returns: "i32" },
  engine_devices: { args: [], returns: "i32" },

  engine_model_load: { args: ["buffer"], returns: "i32" },
  engine_model_free: { args: ["ptr"], returns: "void" },
  engine_model_facts: { args: ["ptr"], returns: "i32" },
  engine_vocabulary: { args: ["ptr"], returns: "i32" },
  engine_tokenize: { args: ["ptr", "buffer", "i32", "i32"], returns: "i32" },
  engine_grammar_check: { args: ["ptr", "buffer"], returns: "i32" },

  engine_context_create: { args: ["ptr", "buffer"], returns: "i32" },
  engine_context_free: { args: ["ptr"], returns: "void" },
  engine_context_facts: { args: ["ptr"], returns: "i32" },
  engine_step: { args: ["ptr", "buffer", "i32", "buffer", "buffer"], returns: "i32" },
  engine_rehearse: { args: ["ptr", "buffer", "i32", "buffer"], returns: "i32" },
  engine_logits: { args: ["ptr", "i32", "i32", "buffer", "i32", "i32", "buffer"], returns: "i32" },
  engine_embed: { args: ["ptr", "buffer", "i32", "buffer"], returns: "i32" },

  engine_slot_copy: { args: ["ptr", "i32", "i32", "i32", "i32"], returns: "i32" },
  engine_slot_foresee: { args: ["ptr", "i32", "i32", "i32"], returns: "i32" },
  engine_slot_trim: { args: ["ptr", "i32", "i32"], returns: "i32" },
  engine_slot_end: { args: ["ptr", "i32"], returns: "i32" },
  engine_state_size: { args: ["ptr", "i32", "i32"], returns: "i64" },
  engine_state_save: { args: ["ptr", "i32", "i32", "buffer", "i64"], returns: "i32" },
  engine_state_load: { args: ["ptr", "i32", "i32", "buffer", "i64"], returns: "i32" },

  engine_sampler_create: { args: ["ptr", "buffer", "buffer", "i32", "i32"], returns: "i32" },
  engine_sampler_free: { args: ["ptr"], returns: "void" },
  engine_sampler_sample: { args: ["ptr", "buffer"], returns: "i32" },
} as const;
