/** What the keeper of an outside server reads, as one line of JSON. The end of its input then stops the server. */
export interface Kept {
  command: string[];
  stopCommand?: string[];
  environment: Record<string, string>;
  folder?: string;
  stopSeconds: number;
}
