const LEXEME = /"(?:\\.|[^"\\])*"|\[(?:\\.|[^\]\\])*\]|<[^>]*>|\{[^}]*\}|#.*|([\w-]+)/g;

/** llama.cpp ignores a greater maximum in `{m,n}`, and refuses a greater minimum. */
export const MAX_REPETITIONS = 2000;

/** The repetitions in a GBNF grammar whose maximum is ignored. */
export function unboundedRepetitions(gbnf: string): string[] {
  const lexemes = gbnf.match(LEXEME) ?? [];
  return lexemes.filter((lexeme) => Number(/^\{[^,]*,([^}]*)/.exec(lexeme)?.[1]) > MAX_REPETITIONS);
}

/** A GBNF grammar that accepts whatever either of two grammars accepts. */
export function eitherGrammar(first: string, second: string): string {
  const renamed = (gbnf: string, prefix: string) =>
    gbnf.replace(LEXEME, (lexeme, rule) => (rule ? `${prefix}-${rule}` : lexeme));
  return ["root ::= first-root | second-root", renamed(first, "first"), renamed(second, "second")].join("\n");
}

/**
 * Removes the free text that llama.cpp's grammar allows before a required call, where a model could write on and never
 * make the call.
 */
export function callAtOnce(gbnf: string): string {
  const freeText = /(?<!"<think>" )(?:space )?until-\d+\?? (?:space )?(?=[\w-]*tool-call)/g;
  return gbnf.replace(/^root ::= .*/m, (root) => root.replace(freeText, "space "));
}

/**
 * Limits a grammar to one call. Where each call has its own tags, llama.cpp allows several even if parallel calls are
 * off.
 */
export function oneCall(gbnf: string): string {
  return gbnf.replace(/^(tool-calls ::= \(tool-call\?? space\))\+$/m, "$1");
}
