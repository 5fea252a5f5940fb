import type { MarkedToken, Token, Tokens } from "marked";
import temml from "temml";
import { copyButton, element } from "../dom.ts";
import { highlighted } from "./highlight.ts";
import { blocksOf } from "./lexer.ts";

type Content = Node | string;

/** Markdown that grows. Elements are built from marked's tokens, so nothing that a model writes is parsed as HTML. */
export class Markdown {
  readonly root = element("div", { className: "markdown" });
  private shown: string[] = [];

  /** Blocks that have not changed stay in place, and so does a selection in them. */
  show(text: string): void {
    const blocks = blocksOf(text);
    const sources = blocks.map((block) => JSON.stringify(block));
    let kept = 0;
    while (kept < sources.length && sources[kept] === this.shown[kept]) kept++;
    while (this.root.childNodes.length > kept) this.root.lastChild?.remove();
    for (const block of blocks.slice(kept)) this.root.append(render(block));
    this.shown = sources;
  }
}

function render(token: Token): Content {
  if (!isBuiltIn(token)) return formula(token);
  switch (token.type) {
    case "space":
      return "";
    case "def":
      return element("p", { className: "definition" }, [link(token, [token.raw.trim()])]);
    case "text":
      return token.tokens ? element("span", {}, renderAll(token.tokens)) : decodeEntities(token.text);
    case "escape":
      return token.text;
    case "html":
      return token.block ? element("p", { className: "verbatim" }, [token.raw.trimEnd()]) : token.raw;
    case "br":
    case "hr":
      return element(token.type);
    case "strong":
    case "em":
    case "del":
    case "blockquote":
      return element("plain" in token ? "span" : token.type, {}, renderAll(token.tokens));
    case "paragraph":
      return element("p", {}, renderAll(token.tokens));
    case "heading":
      // The page's own headings come first in the outline.
      return element((["h3", "h4", "h5"] as const)[token.depth - 1] ?? "h6", {}, renderAll(token.tokens));
    case "codespan":
      return element("code", {}, [token.text]);
    case "code":
      return codeBlock(token);
    case "list":
      return list(token);
    case "list_item":
      return element("li", {}, renderAll(token.tokens));
    case "checkbox":
      return token.checked ? "☑ " : "☐ ";
    case "table":
      return table(token);
    case "link":
      // A citation such as `[1]` keeps its brackets.
      return link(token, token.text === "" || token.raw === `[${token.text}]` ? [token.raw] : renderAll(token.tokens));
    case "image":
      // Fetching it would tell its host whatever the model put in the address.
      return link(token, [`[image${token.text && `: ${token.text}`}]`]);
  }
}

function renderAll(tokens: Token[]): Content[] {
  return tokens.map(render);
}

function isBuiltIn(token: Token): token is MarkedToken {
  return token.type !== "formula";
}

/** As MathML, which the browser draws. What is not TeX shows as it was written. */
function formula({ raw, text, display }: Tokens.Generic): Content {
  const holder = element("span", { className: display ? "formula" : "" });
  try {
    // To TeX a percent sign begins a comment, which would hide the rest of the line.
    temml.render(text.replace(/(?<!\\)%/g, "\\%"), holder, {
      displayMode: display,
      throwOnError: true,
      maxSize: [10, 100],
    });
    return holder;
  } catch {
    return raw;
  }
}

/** What leads nowhere that is safe shows as it was written, and so does code such as `calls[name](value)`. */
function link({ href: address, title, raw }: Tokens.Link | Tokens.Image | Tokens.Def, children: Content[]): Content {
  const href = decodeEntities(address);
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return raw;
  const hint = title ? `${title}\n${href}` : href;
  return element("a", { href, title: hint, target: "_blank", rel: "noopener noreferrer" }, children);
}

/** Items keep their numbers, unless each is a 1, and a plus sign stays one, since it may be a diff's. */
function list({ ordered, start, items, raw }: Tokens.List): HTMLElement {
  if (!ordered) return element("ul", { className: /^\s*\+/.test(raw) ? "plus" : "" }, renderAll(items));
  const numbers = items.map((item) => Number.parseInt(item.raw, 10));
  const counted = numbers.every((number) => number === 1);
  const numbered = items.map(({ tokens }, index) =>
    element("li", { value: counted ? index + 1 : numbers[index] }, renderAll(tokens)),
  );
  return element("ol", { start: Number(start) }, numbered);
}

function codeBlock({ lang = "", text }: Tokens.Code): HTMLElement {
  return element("figure", {}, [
    element("figcaption", {}, [element("span", {}, [lang]), copyButton("code", () => text)]),
    element("pre", { tabIndex: 0 }, [element("code", {}, highlighted(text, lang.split(" ")[0] ?? ""))]),
  ]);
}

function table({ header, rows }: Tokens.Table): HTMLElement {
  // A cell has no other way to break a line.
  const inCell = (token: Token) => (/^<br ?\/?>$/.test(token.raw) ? element("br") : render(token));
  const cell = ({ header, align, tokens }: Tokens.TableCell) =>
    element(header ? "th" : "td", { className: align ?? "" }, tokens.map(inCell));
  const row = (cells: Tokens.TableCell[]) => element("tr", {}, cells.map(cell));
  const parts = [element("thead", {}, [row(header)]), element("tbody", {}, rows.map(row))];
  return element("div", { className: "table", tabIndex: 0 }, [element("table", {}, parts)]);
}

/** The parser is given one entity at a time, which cannot spell a tag. */
function decodeEntities(text: string): string {
  return text.replace(/&#?\w{1,32};/g, (entity) => {
    const decoded = new DOMParser().parseFromString(`<body>${entity}`, "text/html").body.textContent;
    // HTML reads the start of `&notes;` as an entity, and Markdown does not.
    return /.;$/.test(decoded) ? entity : decoded;
  });
}
