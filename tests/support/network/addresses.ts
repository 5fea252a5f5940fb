/** The two ends of the cable. They exist only within the tests' own network namespaces. */
export const ADDRESSES = { server: "192.0.2.1", node: "192.0.2.2" };

export const SERVER_PORT = 8080;
