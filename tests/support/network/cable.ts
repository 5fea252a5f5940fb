// A test double for a cable between two machines, since not every kernel has `tc netem`. It runs in the network
// namespace of the serving machine, and carries each IP packet between a TUN device there and one in the node's.
//
// Its arguments are a process in the node's namespace and a Unix socket. On that it takes orders under /cable, and
// passes every other request on to the server.
import { dlopen } from "bun:ffi";
import { openSync, read, writeSync } from "node:fs";
import { promisify } from "node:util";
import { $ } from "bun";
import { ADDRESSES, SERVER_PORT } from "./addresses.ts";

const DELAY_MS = 1;

/** Of so many packets in one direction, the last is lost. */
const LOSS_PERIOD = 200;

const MTU = 9000;

const TUNSETIFF = 0x400454ca;
const IFF_TUN_WITHOUT_HEADER = 0x1001;

const [nodePid, socket] = process.argv.slice(2);
const libc = dlopen("libc.so.6", { ioctl: { args: ["i32", "u64", "buffer"], returns: "i32" } }).symbols;
let isPlugged = true;
const counts = { bytesToNode: 0, lost: 0 };

async function tunIn(pid: string, name: keyof typeof ADDRESSES): Promise<number> {
  const descriptor = openSync("/dev/net/tun", "r+");
  const request = Buffer.alloc(40);
  request.write(name);
  request.writeUInt16LE(IFF_TUN_WITHOUT_HEADER, 16);
  if (libc.ioctl(descriptor, TUNSETIFF, request) !== 0) throw new Error(`the device ${name} cannot be made`);
  await $`ip link set ${name} netns ${pid}`;
  const setUp = [
    "ip link set lo up",
    `ip address add ${ADDRESSES[name]}/24 dev ${name}`,
    `ip link set ${name} mtu ${MTU} up`,
    // A socket's buffer keeps its first size, so that even a tiny model's inputs can fill it.
    "echo 0 >/proc/sys/net/ipv4/tcp_moderate_rcvbuf",
  ];
  await $`nsenter --net --target ${pid} sh -c ${setUp.join(" && ")}`;
  return descriptor;
}

async function carry(from: number, to: number): Promise<never> {
  const buffer = Buffer.alloc(MTU);
  for (let count = 1; ; count++) {
    const { bytesRead } = await promisify(read)(from, buffer, 0, MTU, null);
    if (!isPlugged) continue;
    if (count % LOSS_PERIOD === 0) {
      counts.lost++;
      continue;
    }
    if (to === node) counts.bytesToNode += bytesRead;
    setTimeout(writeSync, DELAY_MS, to, Buffer.from(buffer.subarray(0, bytesRead)));
  }
}

function plug(state: boolean): Response {
  isPlugged = state;
  return Response.json(counts);
}

const [server, node] = [await tunIn(`${process.pid}`, "server"), await tunIn(nodePid, "node")];
void carry(server, node);
void carry(node, server);
Bun.serve({
  unix: socket,
  routes: { "/cable/pull": () => plug(false), "/cable/plug": () => plug(true), "/cable": () => Response.json(counts) },
  async fetch(request, listener) {
    listener.timeout(request, 0);
    const url = `http://127.0.0.1:${SERVER_PORT}${new URL(request.url).pathname}`;
    const body = request.method === "POST" ? await request.text() : undefined;
    return fetch(url, { method: request.method, body }).catch(() => new Response("no server", { status: 502 }));
  },
});
