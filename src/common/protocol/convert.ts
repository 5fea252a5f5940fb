/** The call to a process that turns one attached file into what a model takes. */
export interface ConvertCalls {
  /** A PDF's text in UTF-8, or an upright image. Nothing if that is over `mostBytes`. Throws why it cannot be read. */
  convert(job: { format: string; file: Uint8Array; mostBytes: number }): Uint8Array | undefined;
}
