import { expect, test } from "bun:test";
import { until } from "../../support/until.ts";
import { doubleCommand, serveModels } from "../outside/rig.ts";
import { NO_BROWSER, useBrowser } from "./browser.ts";

// Both names are this machine. To a name that is not loopback's, a browser sends no Sec-Fetch-Site over plain HTTP.
const open = useBrowser([
  "--host-resolver-rules=MAP box.test 127.0.0.1, MAP foreign.test 127.0.0.1",
  "--no-proxy-server",
]);

const serve = () =>
  serveModels({ a: { command: doubleCommand() }, b: { command: doubleCommand() } }, "--allow-host", "box.test");

test.skipIf(NO_BROWSER).each(["127.0.0.1", "box.test"])(
  "nothing that a foreign page can send to %s loads or unloads a model",
  async (name) => {
    await using server = await serve();
    await server.stateOf("a");
    const html = { headers: { "content-type": "text/html", "referrer-policy": "no-referrer" } };
    await using site = Bun.serve({ hostname: "127.0.0.1", port: 0, fetch: () => new Response("<body>", html) });
    await using tab = await open(`http://foreign.test:${site.port}/`);
    const { page } = tab;
    const ways: ((url: string) => unknown)[] = [
      (src) => document.body.append(Object.assign(new Image(), { src })),
      (src) => document.body.append(Object.assign(document.createElement("script"), { src })),
      (src) => document.body.append(Object.assign(document.createElement("iframe"), { src })),
      (url) => fetch(url, { mode: "no-cors", headers: { accept: "*/*" } }).catch(() => {}),
      (url) => fetch(url, { mode: "no-cors", method: "HEAD" }).catch(() => {}),
      (url) => void setTimeout(() => location.assign(url)),
    ];
    for (const path of ["/upstream/b/state", "/unload"]) {
      for (const [index, way] of ways.entries()) {
        const url = `${server.url.replace("127.0.0.1", name)}${path}?${index}`;
        const refusals = () => server.log().split(" 403: ").length;
        const before = refusals();
        await page.evaluate(way, url);
        // The browser keeps a blocked reply from us too, so the server's log has to tell.
        await until(async () => refusals() > before || (await server.running()).join() !== "a");
        expect([url, await server.running()]).toEqual([url, ["a"]]);
      }
      await page.waitForURL((url) => url.pathname === path);
      await page.goto(`http://foreign.test:${site.port}/`);
    }
  },
);

test.skipIf(NO_BROWSER).each(["127.0.0.1", "box.test"])(
  "a typed address that leads to %s loads a model only after a click",
  async (name) => {
    await using server = await serve();
    const target = `${server.url.replace("127.0.0.1", name)}/upstream/a/state`;
    await using site = Bun.serve({ hostname: "127.0.0.1", port: 0, fetch: () => Response.redirect(target) });
    await using tab = await open(`http://foreign.test:${site.port}/`);
    expect(await server.running()).toEqual([]);
    await tab.page.getByRole("link", { name: "Open it" }).click();
    await tab.page.getByText("pids").waitFor();
    expect(await server.running()).toEqual(["a"]);
  },
);
