import type { MarkedToken, Token, Tokens } from "marked";
import temml from "temml";
import { copyButton, element } from "../dom.ts";
import { highlighted } from "./highlight.ts";
import { blocksOf } from "./lexer.ts";

type Content = Node | string;

/** Shows Markdown as it streams in. Elements are built from marked's tokens, so no reply is ever parsed as HTML. */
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
      // The page itself uses h1 and h2, so a reply's headings start at h3.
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
      // An image is shown as a link. Fetching it would send its host whatever the model had put in the URL.
      return link(token, [`[image${token.text && `: ${token.text}`}]`]);
  }
}

function renderAll(tokens: Token[]): Content[] {
  return tokens.map(render);
}

function isBuiltIn(token: Token): token is MarkedToken {
  return token.type !== "formula";
}

/** Renders a formula as MathML, which the browser draws. Text that is not valid TeX is shown as it was written. */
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

/** Only web and mail addresses become links. Anything else, such as `calls[name](value)`, is shown as written. */
function link({ href: address, title, raw }: Tokens.Link | Tokens.Image | Tokens.Def, children: Content[]): Content {
  const href = decodeEntities(address);
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return raw;
  const hint = title ? `${title}\n${href}` : href;
  return element("a", { href, title: hint, target: "_blank", rel: "noopener noreferrer" }, children);
}

/** Items keep their numbers, unless they are all 1. A plus sign is kept as the bullet, since it may be from a diff. */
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
  // `<br>` is honoured here, because Markdown has no other way to break a line in a table cell.
  const inCell = (token: Token) => (/^<br ?\/?>$/.test(token.raw) ? element("br") : render(token));
  const cell = ({ header, align, tokens }: Tokens.TableCell) =>
    element(header ? "th" : "td", { className: align ?? "" }, tokens.map(inCell));
  const row = (cells: Tokens.TableCell[]) => element("tr", {}, cells.map(cell));
  const parts = [element("thead", {}, [row(header)]), element("tbody", {}, rows.map(row))];
  return element("div", { className: "table", tabIndex: 0 }, [element("table", {}, parts)]);
}

/** The HTML parser is given one entity at a time, so it never sees a tag. */
function decodeEntities(text: string): string {
  return text.replace(/&#?\w{1,32};/g, (entity) => {
    const decoded = new DOMParser().parseFromString(`<body>${entity}`, "text/html").body.textContent;
    // HTML would decode the `&not` in `&notes;`, but Markdown leaves an unknown entity as it is.
    return /.;$/.test(decoded) ? entity : decoded;
  });
}
