import { join } from "node:path";
import { hubSettings } from "../../../src/models/hub/settings.ts";
import { scratchFolder } from "../../support/scratch.ts";

export type Files = Record<string, string | Uint8Array>;

const hash = (algorithm: "sha1" | "sha256", ...parts: (string | Uint8Array)[]) =>
  parts.reduce((hasher, part) => hasher.update(part), new Bun.CryptoHasher(algorithm)).digest("hex");

/**
 * A test double of the model hub on loopback. Like the real one it lists files in pages and redirects downloads to
 * another origin. `repositories` and `faults` may be changed while it runs.
 */
export function mockHub(repositories: Record<string, Files>) {
  const faults: { token?: string; cutAfter?: number; failAfter?: number; corrupt?: boolean; noRanges?: boolean } = {};
  /** Each request to the hub takes the first of these, and if that has headers is answered with a 429. */
  const refusals: (Record<string, string> | undefined)[] = [];
  const downloads: { path: string; from: number; authorization: string | null }[] = [];

  /** The tags of each repository. One that holds a GGUF file also has `gguf`. */
  const tags: Record<string, string[]> = {};

  function search(query: URLSearchParams) {
    const words = query.get("search")?.toLowerCase().split(" ") ?? [];
    const has = (id: string, tag: string) =>
      tags[id]?.includes(tag) || Object.keys(repositories[id]).some((path) => path.endsWith(`.${tag}`));
    return Object.keys(repositories)
      .filter((id) => words.every((word) => id.toLowerCase().includes(word)))
      .filter((id) => query.getAll("filter").every((tag) => has(id, tag)))
      .map((id, index) => ({
        _id: `${index}`,
        id,
        downloads: 1000 - index,
        gated: false,
        pipeline_tag: "text-generation",
      }));
  }

  const storage = Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    fetch({ url, headers }) {
      const { repository, path } = Object.fromEntries(new URL(url).searchParams);
      if (downloads.length >= (faults.failAfter ?? Infinity)) return new Response("busy", { status: 503 });
      const from = faults.noRanges ? 0 : Number(/\d+/.exec(headers.get("range") ?? "0"));
      downloads.push({ path, from, authorization: headers.get("authorization") });
      const body = Buffer.from(repositories[repository][path]).subarray(from).subarray(0, faults.cutAfter);
      return new Response(faults.corrupt ? body.reverse() : body, { status: from > 0 ? 206 : 200 });
    },
  });

  const server = Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    fetch({ url, headers }) {
      const { pathname, searchParams, origin } = new URL(url);
      const [, repository, action, path] =
        /^(?:\/api\/models)?\/([^/]+\/[^/]+)\/(\w+)\/\w+\/?(.*)/.exec(pathname) ?? [];
      const refusal = refusals.shift();
      if (refusal) return new Response("", { status: 429, headers: refusal });
      if (pathname === "/api/models") return Response.json(search(searchParams));
      const files = repositories[repository];
      if (!files) return new Response("no such repository", { status: 404 });
      if (faults.token && headers.get("authorization") !== `Bearer ${faults.token}`)
        return new Response("", { status: 401 });
      if (action === "revision") return Response.json({ sha: hash("sha1", ...Object.entries(files).flat()) });
      if (action === "resolve") {
        return Response.redirect(
          `${storage.url}?${new URLSearchParams({ repository, path: decodeURIComponent(path) })}`,
        );
      }
      const cursor = Number(searchParams.get("cursor"));
      const entries = Object.entries(files).map(([path, content]) => {
        const size = Buffer.byteLength(content);
        const lfs = path.endsWith(".json") ? undefined : { oid: hash("sha256", content), size };
        return { type: "file", path, size, oid: hash("sha1", `blob ${size}\0`, content), lfs };
      });
      const next = `<${origin}${pathname}?cursor=${cursor + 3}>; rel="next"`;
      return Response.json(entries.slice(cursor, cursor + 3), {
        headers: cursor + 3 < entries.length ? { link: next } : {},
      });
    },
  });

  const home = scratchFolder();
  const env = {
    HF_ENDPOINT: server.url.origin,
    HF_HOME: home,
    HF_HUB_CACHE: join(home, "hub"),
    LLAMA_CACHE: "",
    HF_HUB_OFFLINE: "",
    HF_TOKEN: "",
    ENGINE_CACHE_DIR: join(home, "engine"),
  };
  const stop = async () => void (await Promise.all([server.stop(true), storage.stop(true)]));
  return {
    env,
    hub: hubSettings(env),
    repositories,
    tags,
    faults,
    refusals,
    downloads,
    stop,
    [Symbol.asyncDispose]: stop,
  };
}
