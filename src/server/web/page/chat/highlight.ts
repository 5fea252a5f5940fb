import { common, createLowlight } from "lowlight";
import { element } from "../dom.ts";

const highlighter = createLowlight(common);

/** A code block is highlighted again whenever it grows, so one longer than this is left plain to save time. */
const MOST_CHARACTERS = 20_000;

type Piece = ReturnType<typeof highlighter.highlight>["children"][number];

/** Returns the code as coloured spans, or as plain text if its language is not known. */
export function highlighted(code: string, language: string): (Node | string)[] {
  if (code.length > MOST_CHARACTERS || !highlighter.registered(language)) return [code];
  return highlighter.highlight(language, code).children.map(render);
}

function render(piece: Piece): Node | string {
  if (piece.type !== "element") return "value" in piece ? piece.value : "";
  return element("span", { className: [piece.properties.className].flat().join(" ") }, piece.children.map(render));
}
