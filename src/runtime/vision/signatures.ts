/** The functions of `ffi/vision/vision.h`. */
export const VISION_SIGNATURES = {
  engine_projector_inspect: { args: ["buffer"], returns: "i32" },
  engine_projector_open: { args: ["ptr", "buffer"], returns: "i32" },

  engine_image_measure: { args: ["ptr", "buffer", "i32"], returns: "i32" },
  engine_projector_lay_out: { args: ["ptr", "buffer"], returns: "i32" },

  engine_image_open: { args: ["ptr", "buffer", "i32", "i32", "i32"], returns: "i32" },
  engine_image_free: { args: ["ptr"], returns: "void" },
  engine_image_prepare: { args: ["ptr", "i32", "i32"], returns: "i32" },
  engine_image_place: { args: ["ptr", "ptr", "ptr", "i32", "i32"], returns: "i32" },
} as const;
