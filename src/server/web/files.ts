import { basename, extname } from "node:path";
import page from "./page/index.html";

const SCRIPT = "text/javascript; charset=utf-8";

/** In the executable, the bundler puts what the page shares with the server in scripts of its own. */
const SHARED = page.files?.filter(({ path, isEntry }) => path.endsWith(".js") && !isEntry) ?? [];

/** The page's files and their types, by URL path. */
export const PAGE_FILES: Record<string, string> = {
  "/": "text/html; charset=utf-8",
  "/page.js": SCRIPT,
  "/page.css": "text/css; charset=utf-8",
  ...Object.fromEntries(SHARED.map(({ path }) => [`/${basename(path)}`, SCRIPT])),
};

/** The text of each file. The executable holds them bundled, and from source they are bundled now. */
export async function readPage(): Promise<Record<string, string>> {
  const outputs = page.files
    ? page.files.map(({ path }) => ({ path, text: () => Bun.file(path).text() }))
    : (await Bun.build({ entrypoints: [page.index] })).outputs;
  // The bundler's names hold a hash. Fixed ones can be routed before it has run, and relative ones survive a proxy.
  const nameOf = (path: string) => {
    if (SHARED.some((file) => file.path === path)) return basename(path);
    return path.endsWith(".html") ? "" : `page${extname(path)}`;
  };
  const relink = (text: string) =>
    outputs.reduce(
      (linked, { path }) =>
        linked.replace(new RegExp(`"[\\w./$~-]*${RegExp.escape(basename(path))}"`, "g"), `"./${nameOf(path)}"`),
      text,
    );
  return Object.fromEntries(
    await Promise.all(outputs.map(async (file) => [`/${nameOf(file.path)}`, relink(await file.text())])),
  );
}
