import { expect, test } from "bun:test";
import fc from "fast-check";
import { PatternRewriter, UnsupportedPattern } from "../../../../src/server/chat/schema/pattern.ts";

const rewriter = new PatternRewriter();

/** The rewritten pattern as the grammar reads it: anchored as a whole, over a string's JSON spelling. */
function admits(pattern: string): (text: string) => boolean {
  const body = rewriter
    .rewrite(pattern)
    .slice(1, -1)
    .replace(/\\U(\w{8})/g, "\\u{$1}");
  const whole = new RegExp(`^(?:${body})$`, "u");
  return (text) => whole.test(JSON.stringify(text).slice(1, -1));
}

test.each([
  String.raw`^\d{2}-\w+$`,
  String.raw`^\s*\S+?$`,
  String.raw`^[\w\-.]+\W?$`,
  String.raw`^[^\d\s]{1,3}$`,
  String.raw`^(?:a|\D)(?<rest>.*)$`,
  String.raw`^\p{L}+$`,
  String.raw`^"\\$`,
  String.raw`\d\d`,
  "^a|1$",
  "^😀+$",
])("%s admits the same strings once rewritten", (pattern) => {
  const rewritten = admits(pattern);
  const letters = pattern.includes("p{L}") ? [] : ["😀"];
  const unit = fc.constantFrom("a", "1", "1", "-", "_", " ", "\n", "\t", '"', "\\", ".", "é", ...letters);
  const property = fc.property(fc.string({ unit, maxLength: 4 }), (text) => {
    expect(rewritten(text)).toBe(new RegExp(pattern, "u").test(text));
  });
  fc.assert(property, { seed: 8, numRuns: 1000, examples: [["11-a"], ['"\\']] });
});

test.each(["^(?=a).$", "^(?<!a)b$", String.raw`^(a)\1$`, String.raw`\bword`, "^(a$", "a^b"])(
  "%s is reported",
  (pattern) => {
    expect(() => rewriter.rewrite(pattern)).toThrow(UnsupportedPattern);
  },
);
