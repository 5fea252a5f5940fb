/** Texts that must never be shown, each with what is shown in its place. */
export type Secrets = Record<string, string>;

const STARS = "***";

/** How the name of a flag or a variable ends if its value is a secret. `-hft` is llama-server's `--hf-token`. */
const SECRET_NAME = /^([-\w.]*(keys?|token|secret|passw(or)?d|auth|credentials?)|-hft)$/i;

/** A secret inside a word: `NAME=VALUE`, a URL's password, and an HTTP header's credentials. */
const INSIDE = [
  /(?:key|token|secret|passw(?:or)?d)(?:=|"?: *"?)([^\s&"']+)/gi,
  /:\/\/[^\s/:@]*:([^\s/@]+)@/g,
  /\b(?:Bearer|Basic) +([^\s"']+)/g,
];

/** A shorter secret is hidden only where it is a whole word, since it would also match parts of ordinary words. */
const DISTINCT_LENGTH = 6;

/** The secrets among the words of a command. Give a variable as `NAME=VALUE`. */
export function secretsIn(command: string[]): Secrets {
  // A word may hold a command of its own, as after `sh -c`.
  const inner = command.flatMap((word) => (/\s/.test(word) ? word.split(/[\s"']+/) : []));
  const words = [...command, "", ...inner];
  const found = words.flatMap((word, index) => {
    const [name = "", attached] = word.split(/=(.*)/s);
    const value = attached ?? (name.startsWith("-") ? words[index + 1] : undefined);
    // llama-server takes several keys with commas between them.
    const named = value && SECRET_NAME.test(name) && !value.startsWith("--") ? [value, ...value.split(",")] : [];
    return [...named, ...INSIDE.flatMap((form) => [...word.matchAll(form)].flatMap(([, secret]) => secret ?? []))];
  });
  return Object.fromEntries(found.map((secret) => [secret, STARS]));
}

/** Whether a variable's value is treated as a secret. A short value is not, unless the variable's name suggests one. */
export function mayBeSecret(name: string, value: string): boolean {
  return value.length >= DISTINCT_LENGTH || SECRET_NAME.test(name);
}

export function hideSecrets(text: string, secrets: Secrets = {}): string {
  const forms = Object.keys(secrets)
    .filter((secret) => secret.trim() !== "")
    .sort((a, b) => b.length - a.length)
    .map((secret) =>
      secret.length < DISTINCT_LENGTH ? `(?<![\\w.])${RegExp.escape(secret)}(?!\\.?\\w)` : RegExp.escape(secret),
    );
  return forms.length === 0 ? text : text.replace(new RegExp(forms.join("|"), "g"), (found) => secrets[found] ?? STARS);
}

/**
 * Hides secrets in text that arrives in pieces. If a piece ends in what may be the start of a secret, that end is held
 * back until the next piece.
 */
export class SecretFilter {
  private held = "";

  constructor(private readonly secrets: Secrets = {}) {}

  /** What can be shown now. */
  pass(piece: string): string {
    const text = this.held + piece;
    const secrets = Object.keys(this.secrets);
    let cut = text.length;
    // The scan continues after the cut moves, because the new cut may fall inside another secret.
    for (let at = cut - 1; at >= 0 && secrets.some(({ length }) => at + length > cut); at--) {
      const spansCut = (secret: string) =>
        at + secret.length > cut && secret.startsWith(text.slice(at, at + secret.length));
      if (secrets.some(spansCut)) cut = at;
    }
    this.held = text.slice(cut);
    return hideSecrets(text.slice(0, cut), this.secrets);
  }

  /** What was still held when the text ended. */
  rest(): string {
    return hideSecrets(this.held, this.secrets);
  }
}
