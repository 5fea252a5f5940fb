const LEXEME = /"(?:\\.|[^"\\])*"|\[(?:\\.|[^\]\\])*\]|<[^>]*>|\{[^}]*\}|#.*|([\w-]+)/g;

/** A GBNF grammar that takes whatever one of two takes. */
export function eitherGrammar(first: string, second: string): string {
  const renamed = (gbnf: string, prefix: string) =>
    gbnf.replace(LEXEME, (lexeme, rule) => (rule ? `${prefix}-${rule}` : lexeme));
  return ["root ::= first-root | second-root", renamed(first, "first"), renamed(second, "second")].join("\n");
}
