import { describe, expect, test } from "bun:test";
import fc from "fast-check";
import { finish, startApi } from "../api/double.ts";
import { NO_BROWSER, useBrowser } from "./browser.ts";
import { seed, versionOne } from "./stored.ts";

const open = useBrowser();

/** How the page draws each of these replies: its text, and the elements that give it meaning. */
async function drawn(replies: string[]) {
  await using api = await startApi();
  await using tab = await open(api.url);
  const turns = replies.map((content) => ({ role: "assistant", model: "m", content, reasoning: "" }));
  await seed(tab, { ...versionOne, turns });
  await tab.replies.nth(replies.length - 1).waitFor();
  expect(tab.faults).toEqual([]);
  return await tab.page.locator(".reply > .markdown").evaluateAll((all: HTMLElement[]) =>
    all.map((reply) => ({
      // biome-ignore lint/performance/useDomNodeTextContent: the test is of what shows, line breaks included.
      text: reply.innerText.replace(/\n+/g, "\n").trim(),
      marked: [...reply.querySelectorAll("em, strong, a, td, blockquote, hr, math, li[value], .plus")].map((one) =>
        `${one.className || one.localName}${one.getAttribute("value") ?? ""} ${one.textContent}`.trim(),
      ),
    })),
  );
}

const LITERAL = [
  ...["2*π*r", "x²*y*z", "𝑥*𝑦*𝑧", "a*-b*c", "n!*k*m", "5%*x*y", "x**-1 + y**-2", "(*p)*2", "char *a,*b", "f'*g*h"],
  ...["src/**/*.ts", "**/*.ts and **/*.js", "**/dist/**", "*.test.*", "*.*", "ls ./*a* /*b*/", "a[*].b[*]"],
  ...["COUNT(*) and COUNT(*)", 'use "*" or "*"', "* * * * * run.sh", "*/5 * * * *", "__init__.py and __name__"],
  ...["C:\\Users\\me\\_x", "C:\\Users\\me\\.ssh\\*", "\\\\server\\share\\$x", "C:\\a\\(b)\\[c]", "\\d+\\.\\d+"],
  ...["s/\\(a\\)/b/", "make \\\nall", "dir\\_a\\_b", "$HOME/$(pwd)", "$(a)$(b)", `$\{a}$\{b}`, "$a:$'b'"],
  ...["[1]: https://example.com/a", '[1]: https://example.com/a "One"\n[1]: https://example.com/b', "[note]: careful"],
  ...["a[i][1] as in [1]\n\n[1]: https://example.com", "calls[name](value)", "[docs](./a.md)", "![a](b.png)"],
  ...["[](https://example.com)", ">= 5", ">5 people", ">>> print(1)", "the <br> tag", "a&notes;b"],
];

const MARKED: Record<string, string[]> = {
  "*a*, _b_ and (**c**). __d e__: ***f***": ["em a", "em b", "strong c", "strong d e", "em f", "strong f"],
  "**Note:** a **b *c* d**, *e **f***!": ["strong Note:", "strong b c d", "em c", "em e f", "strong f"],
  "**N**ational **a**/**b** ✅**c** well-*d*": ["strong N", "strong a", "strong b", "strong c", "em d"],
  '**`a*b`** **.env** **/help** "*c*" *"d"*': ["strong a*b", "strong .env", "strong /help", "em c", 'em "d"'],
  "这是**重点**，和*强调*。": ["strong 重点", "em 强调"],
  "**2*π*r** and *C:\\a\\_b*": ["strong 2*π*r", "em C:\\a\\_b"],
  "[a *b*](https://example.com) [c][1]\n\n[1]: https://c.org": ["a a b", "em b", "a c", "a [1]: https://c.org"],
  "> a\n\n* * *": ["blockquote a", "hr"],
  "|a|b|\n|-|-|\n|c<br>d|`e|f` g|h|\n|i\\|j|k|": ["td cd", "td e|f g|h", "td i|j", "td k"],
  "3. a\n2. b\n2024. c": ["li3 a", "li2 b", "li2024 c"],
  "1. a\n1. b": ["li1 a", "li2 b"],
  "- old\n+ new": ["plus new"],
  "$5% + x$ and \\(y\\)": ["math 5%+x", "math y"],
};

describe.skipIf(NO_BROWSER)("a reply's text", () => {
  test("keeps every sign of arithmetic, paths, patterns, shells and references", async () => {
    const texts = (await drawn(LITERAL)).map(({ text }) => text);
    expect(texts).toEqual(LITERAL.map((text) => text.replace(/\n+/g, "\n")));
  });

  test("is still drawn as Markdown", async () => {
    expect((await drawn(Object.keys(MARKED))).map(({ marked }) => marked)).toEqual(Object.values(MARKED));
    expect(await drawn(["\\*a\\* \\*\\*b\\*\\* \\$5 \\# c"])).toEqual([{ text: "*a* **b** $5 # c", marked: [] }]);
  });

  test("keeps any run of operands and signs whole, and every word whatever marks surround it", async () => {
    const joined = (pieces: string[], maxLength: number) =>
      fc.array(fc.constantFrom(...pieces), { maxLength, size: "max" }).map((all) => all.join(""));
    const runs = joined(["*", "**", "_", "\\", "/", ".", "x", "π", "²", "7"], 12).map((run) => `a${run}z`);
    const marks = [
      "*",
      "**",
      "_",
      "`",
      "[",
      "]",
      "](",
      ")",
      "]: ",
      "|",
      "\n",
      "\n\n",
      "\n|-|\n",
      " ",
      "\\",
      "> ",
      "- ",
    ];
    const soups = joined([...marks, "<", ">", "~~", "# ", "!", '"', "W", "W", "W", "W"], 24).map((soup) => `W ${soup}`);
    const [exact, wordy] = [runs, soups].map((texts) => fc.sample(texts, { seed: 28, numRuns: 300 }));
    const texts = (await drawn([...exact, ...wordy])).map(({ text }) => text);
    expect(texts.slice(0, exact.length)).toEqual(exact);
    const words = (text: string) => text.split("W").length;
    expect(wordy.filter((source, index) => words(texts[exact.length + index]) < words(source))).toEqual([]);
  });

  test("is drawn without a hang when marks that are none nest deeply", async () => {
    const text = `${"*a ".repeat(60)}${"a*x ".repeat(60)}z`;
    expect(await drawn([text])).toEqual([{ text, marked: [] }]);
  });

  test("is copied as it was written, and a person's message is never read as Markdown", async () => {
    await using api = await startApi();
    const text = "**a** 2*π*r  C:\\me\\_x &lt;\n\n[1]: https://example.com";
    api.service.script = () => [{ type: "content", text }, finish()];
    await using tab = await open(api.url, { permissions: ["clipboard-read", "clipboard-write"] });
    await tab.ask(text);
    expect(await tab.page.locator(".question > div").innerText()).toBe(text);
    await tab.click("Copy reply");
    await tab.page.getByText("Copied").waitFor();
    expect(await tab.page.evaluate(() => navigator.clipboard.readText())).toBe(text);
  });
});
