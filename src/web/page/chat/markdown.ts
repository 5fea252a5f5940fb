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
    case "def":
      return "";
    case "text":
      return token.tokens ? element("span", {}, renderAll(token.tokens)) : decodeEntities(token.text);
    case "escape":
      return token.text;
    case "html":
      if (/^<br ?\/?>$/.test(token.raw)) return element("br");
      return token.block ? element("p", { className: "verbatim" }, [token.raw.trimEnd()]) : token.raw;
    case "br":
    case "hr":
      return element(token.type);
    case "strong":
    case "em":
    case "del":
    case "blockquote":
      return element(token.type, {}, renderAll(token.tokens));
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
      return token.ordered
        ? element("ol", { start: Number(token.start) }, renderAll(token.items))
        : element("ul", {}, renderAll(token.items));
    case "list_item":
      return element("li", {}, renderAll(token.tokens));
    case "checkbox":
      return token.checked ? "☑ " : "☐ ";
    case "table":
      return table(token);
    case "link":
      return link(token.href, renderAll(token.tokens));
    case "image":
      // Fetching it would tell its host whatever the model put in the address.
      return link(token.href, [`[image${token.text && `: ${token.text}`}]`]);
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
    temml.render(text, holder, { displayMode: display, throwOnError: true, maxSize: [10, 100] });
    return holder;
  } catch {
    return raw;
  }
}

function link(address: string, children: Content[]): HTMLElement {
  const href = decodeEntities(address);
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return element("span", {}, children);
  return element("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, children);
}

function codeBlock({ lang = "", text }: Tokens.Code): HTMLElement {
  return element("figure", {}, [
    element("figcaption", {}, [element("span", {}, [lang]), copyButton("code", () => text)]),
    element("pre", { tabIndex: 0 }, [element("code", {}, highlighted(text, lang.split(" ")[0] ?? ""))]),
  ]);
}

function table({ header, rows }: Tokens.Table): HTMLElement {
  const cell = ({ header, align, tokens }: Tokens.TableCell) =>
    element(header ? "th" : "td", { className: align ?? "" }, renderAll(tokens));
  const row = (cells: Tokens.TableCell[]) => element("tr", {}, cells.map(cell));
  const parts = [element("thead", {}, [row(header)]), element("tbody", {}, rows.map(row))];
  return element("div", { className: "table", tabIndex: 0 }, [element("table", {}, parts)]);
}

/** The parser is given one entity at a time, which cannot spell a tag. */
function decodeEntities(text: string): string {
  return text.replace(/&#?\w{1,32};/g, (entity) => {
    return new DOMParser().parseFromString(`<body>${entity}`, "text/html").body.textContent;
  });
}
