/** The call to the process that checks replies against their schemas. */
export interface ValidateCalls {
  /**
   * What is wrong with the first of `readings` that is JSON, or nothing if it fits. `schema` is the text of a JSON
   * Schema 2020-12.
   */
  faultOf(job: { schema: string; readings: string[] }): string | undefined;
}
