import { expect, test } from "bun:test";
import { download } from "../../../src/runtime/add/download.ts";
import { scratchFolder } from "../../support/scratch.ts";

const ARCHIVE = "0123456789".repeat(100);

/** A server that promises the rest of the archive, and hangs up after `most` bytes of it. */
function unreliableServer(most: number, { ranges = true, statuses = [] as number[] } = {}) {
  const starts: number[] = [];
  const listener = Bun.listen({
    hostname: "127.0.0.1",
    port: 0,
    socket: {
      data(socket, request) {
        const from = ranges ? Number(/range: bytes=(\d+)/i.exec(`${request}`)?.[1] ?? 0) : 0;
        starts.push(from);
        const status = statuses.shift() ?? (from > 0 ? 206 : 200);
        const body = status < 300 ? ARCHIVE.slice(from) : "";
        socket.write(
          `HTTP/1.1 ${status} X\r\nconnection: close\r\ncontent-length: ${body.length}\r\n\r\n${body.slice(0, most)}`,
        );
        // The pause lets the client read those bytes before it meets the broken connection.
        setTimeout(() => socket.end(), 200);
      },
    },
  });
  const url = `http://127.0.0.1:${listener.port}/build.tar.gz`;
  return { url, starts, [Symbol.dispose]: () => listener.stop(true) };
}

test("a runtime's archive, whose size is not known beforehand, resumes after each break", async () => {
  using server = unreliableServer(200, { statuses: [503] });
  expect(await Bun.file(await download(server.url, scratchFolder())).text()).toBe(ARCHIVE);
  expect(server.starts).toEqual([0, 0, 200, 400, 600, 800]);
});

test("a download that gets no further in three tries is given up", async () => {
  using server = unreliableServer(200, { ranges: false });
  await expect(download(server.url, scratchFolder())).rejects.toThrow("the download of build.tar.gz broke off");
  expect(server.starts).toHaveLength(4);
});

test("a file that the server does not have is asked for once", async () => {
  using server = unreliableServer(200, { statuses: [404] });
  await expect(download(server.url, scratchFolder())).rejects.toThrow("the server answered 404");
  expect(server.starts).toHaveLength(1);
});
