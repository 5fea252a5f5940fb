/** The functions of `ffi/speech/speech.h`. */
export const SPEECH_SIGNATURES = {
  engine_speech_load: { args: ["buffer"], returns: "i32" },
  engine_speech_measure: { args: ["buffer", "i32"], returns: "i32" },
  engine_speech_open: { args: ["buffer", "i32"], returns: "i32" },
  engine_speech_read: { args: ["ptr"], returns: "i32" },
  engine_speech_close: { args: ["ptr"], returns: "void" },
  engine_speech_mix: { args: ["buffer", "i32", "i32"], returns: "i32" },
  engine_speech_language: { args: ["ptr", "buffer"], returns: "i32" },
  engine_speech_transcribe: { args: ["ptr", "buffer", "i32", "buffer"], returns: "i32" },
} as const;
