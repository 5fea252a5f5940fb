import { basename } from "node:path";
import page from "./page/index.html";

/** The page's files and their types, by URL path. */
export const PAGE_FILES = {
  "/": "text/html; charset=utf-8",
  "/page.js": "text/javascript; charset=utf-8",
  "/page.css": "text/css; charset=utf-8",
} as const;

/** The text of each file. The executable holds them bundled, and from source they are bundled now. */
export async function readPage(): Promise<Record<keyof typeof PAGE_FILES, string>> {
  const outputs = page.files
    ? page.files.map(({ path }) => ({ path, text: () => Bun.file(path).text() }))
    : (await Bun.build({ entrypoints: [page.index] })).outputs;
  const [html, script, styles] = [".html", ".js", ".css"].map((end) => outputs.find(({ path }) => path.endsWith(end)));
  if (!html || !script || !styles) throw new Error("the page's bundle is incomplete");

  // The bundler's names hold a hash. Fixed ones can be routed before it has run, and relative ones survive a proxy.
  const link = ({ path }: { path: string }) => new RegExp(`"[^"]*${RegExp.escape(basename(path))}"`);
  return {
    "/": (await html.text()).replace(link(script), '"page.js"').replace(link(styles), '"page.css"'),
    "/page.js": await script.text(),
    "/page.css": await styles.text(),
  };
}
