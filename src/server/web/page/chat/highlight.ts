import { common, createLowlight } from "lowlight";
import { element } from "../dom.ts";

const highlighter = createLowlight(common);

/** A block is coloured anew with each piece that arrives, so a longer one stays plain. */
const MOST_CHARACTERS = 20_000;

type Piece = ReturnType<typeof highlighter.highlight>["children"][number];

/** Code as text in coloured spans, if its language is known. */
export function highlighted(code: string, language: string): (Node | string)[] {
  if (code.length > MOST_CHARACTERS || !highlighter.registered(language)) return [code];
  return highlighter.highlight(language, code).children.map(render);
}

function render(piece: Piece): Node | string {
  if (piece.type !== "element") return "value" in piece ? piece.value : "";
  return element("span", { className: [piece.properties.className].flat().join(" ") }, piece.children.map(render));
}
