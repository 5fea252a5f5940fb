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

/** Returns each file's text by URL path. The executable holds the bundled files; a run from source bundles them now. */
export async function readPage(): Promise<Record<string, string>> {
  const outputs = page.files
    ? page.files.map(({ path }) => ({ path, text: () => Bun.file(path).text() }))
    : (await Bun.build({ entrypoints: [page.index] })).outputs;
  // The bundler's file names hold a hash. They are replaced by fixed names, which can be routed before the bundler has
  // run, and the links are made relative, so that they work under a proxy's prefix.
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
