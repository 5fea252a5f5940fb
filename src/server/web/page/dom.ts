/** The element of index.html with this id. */
export function find<Kind extends HTMLElement>(id: string, kind: new () => Kind): Kind {
  const found = document.getElementById(id);
  if (found instanceof kind) return found;
  throw new Error(`the page has no ${kind.name} #${id}`);
}

type Properties<Element> = Partial<Omit<Element, "innerHTML" | "outerHTML">>;

/** Creates an element. Strings among its children become text nodes, and are never read as markup. */
export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Properties<HTMLElementTagNameMap[Tag]> = {},
  children: (Node | string)[] = [],
): HTMLElementTagNameMap[Tag] {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of children) made.append(child);
  return made;
}

/** Leaves unchanged text alone, so that it stays selected and a screen reader does not say it again. */
export function setText(target: HTMLElement, text: string): void {
  if (target.textContent !== text) target.textContent = text;
}

/** Browsers offer the clipboard only on loopback and over TLS, so elsewhere this button is hidden. */
export function copyButton(what: string, text: () => string): HTMLButtonElement {
  const properties = { className: "quiet", ariaLabel: `Copy ${what}`, hidden: !navigator.clipboard };
  const button = element("button", properties, ["Copy"]);
  button.onclick = async () => {
    button.textContent = await navigator.clipboard.writeText(text()).then(
      () => "Copied",
      () => "Not allowed",
    );
    setTimeout(() => setText(button, "Copy"), 1500);
  };
  return button;
}

export function button(label: string, onclick: () => unknown, properties: Properties<HTMLButtonElement> = {}) {
  return element("button", { type: "button", onclick, ...properties }, [label]);
}
