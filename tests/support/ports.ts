import { randomInt } from "node:crypto";

/** Linux hands out ports from 32768 on, so no listener on port 0 and no outgoing connection can take one of these. */
const [FIRST_PORT, LAST_PORT] = [10_000, 32_000];

/** A config's `startPort` counts upwards, so the ports that follow a reserved one are reserved with it. */
const BLOCK = 8;

/** A port that nothing listens on, and that no other test file is given while this one runs. */
export function freePort(): number {
  for (let tries = 1; ; tries++) {
    const port = BLOCK * randomInt(FIRST_PORT / BLOCK, LAST_PORT / BLOCK);
    try {
      // An abstract socket is the reservation: only one process can hold its name, and it leaves no file behind.
      Bun.listen({ unix: `\0engine-test-port-${port}`, socket: { data() {} } }).unref();
      Bun.listen({ hostname: "127.0.0.1", port, socket: { data() {} } }).stop(true);
      return port;
    } catch (error) {
      if (tries === 100) throw error;
    }
  }
}
