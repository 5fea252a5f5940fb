import { expect, test } from "bun:test";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { marked } from "marked";

const ROOT = join(import.meta.dir, "../..");
const MANUAL = readdirSync(join(ROOT, "docs"))
  .filter((name) => name.endsWith(".md"))
  .map((name) => `docs/${name}`);

function tokensOf(page) {
  const tokens = [];
  marked.walkTokens(marked.lexer(readFileSync(join(ROOT, page), "utf8")), (token) => void tokens.push(token));
  return tokens;
}

/** The links that stay inside the project, each with its target's path from the root. */
function linksOf(page) {
  return tokensOf(page)
    .filter(({ type, href }) => ["link", "image"].includes(type) && !URL.canParse(href))
    .map(({ href }) => {
      const [path, anchor] = href.split("#");
      return { href, anchor, target: path ? relative(ROOT, join(ROOT, dirname(page), path)) : page };
    });
}

/** GitHub makes an anchor of each heading by dropping its punctuation and joining its words with hyphens. */
function anchorsOf(page) {
  const headings = tokensOf(page).filter(({ type }) => type === "heading");
  return headings.map(({ text }) =>
    text
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

test.each(["README.md", "CHANGELOG.md", "third_party/README.md", ...MANUAL])("no link of %s is broken", (page) => {
  const broken = linksOf(page).filter(
    ({ target, anchor }) => !existsSync(join(ROOT, target)) || (anchor && !anchorsOf(target).includes(anchor)),
  );
  expect(broken.map(({ href }) => href)).toEqual([]);
});

test("the README links to every page of the manual", () => {
  const linked = linksOf("README.md").map(({ target }) => target);
  expect(MANUAL.filter((page) => !linked.includes(page))).toEqual([]);
});
