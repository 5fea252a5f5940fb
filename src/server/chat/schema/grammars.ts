const LEXEME = /"(?:\\.|[^"\\])*"|\[(?:\\.|[^\]\\])*\]|<[^>]*>|\{[^}]*\}|#.*|([\w-]+)/g;

/** llama.cpp ignores a greater maximum in `{m,n}`, and refuses a greater minimum. */
export const MAX_REPETITIONS = 2000;

/** The repetitions in a GBNF grammar whose maximum is ignored. */
export function unboundedRepetitions(gbnf: string): string[] {
  const lexemes = gbnf.match(LEXEME) ?? [];
  return lexemes.filter((lexeme) => Number(/^\{[^,]*,([^}]*)/.exec(lexeme)?.[1]) > MAX_REPETITIONS);
}

/** A GBNF grammar that takes whatever one of two takes. */
export function eitherGrammar(first: string, second: string): string {
  const renamed = (gbnf: string, prefix: string) =>
    gbnf.replace(LEXEME, (lexeme, rule) => (rule ? `${prefix}-${rule}` : lexeme));
  return ["root ::= first-root | second-root", renamed(first, "first"), renamed(second, "second")].join("\n");
}

/** llama.cpp's grammar for a required call admits any text before it, where a model may write on and never call. */
export function callAtOnce(gbnf: string): string {
  const freeText = /(?<!"<think>" )(?:space )?until-\d+\?? (?:space )?(?=[\w-]*tool-call)/g;
  return gbnf.replace(/^root ::= .*/m, (root) => root.replace(freeText, "space "));
}

/** Where each call has its own tags, llama.cpp's grammar repeats them even when calls may not be parallel. */
export function oneCall(gbnf: string): string {
  return gbnf.replace(/^(tool-calls ::= \(tool-call\?? space\))\+$/m, "$1");
}
