import { find } from "./dom.ts";
import { recall, remember } from "./tab-storage.ts";

const PATIENCE_MS = 5000;

const STORED_KEY = "engine-api-key";

/** The server did not answer. The page clears this error once it answers again. */
export class Unreachable extends Error {}

/** The server asks for a key that the page does not have. */
export class KeyNeeded extends Error {}

/** An error that the server sent. One in the middle of a stream has no status. */
export class Refusal extends Error {
  constructor(
    readonly detail: { message: string; code?: string; n_ctx?: number },
    readonly status?: number,
  ) {
    super(detail.message);
  }
}

/** The server that sent this page. Paths are relative, so that it may sit under a proxy's prefix. */
export class Server {
  private readonly dialog = find("key-dialog", HTMLDialogElement);
  private readonly field = find("key", HTMLInputElement);
  private readonly problem = find("key-problem", HTMLElement);
  private readonly reopen = find("enter-key", HTMLButtonElement);
  private key = recall(STORED_KEY);
  private asking?: PromiseWithResolvers<void>;

  constructor() {
    this.reopen.onclick = () => this.dialog.showModal();
    find("key-form", HTMLFormElement).onsubmit = (event) => {
      event.preventDefault();
      this.useKey(this.field.value.trim());
    };
  }

  /**
   * Returns a successful response. On a 401 it asks the user for a key. A request with a time limit then throws, and any
   * other waits for the key and tries again. Other errors are thrown.
   */
  private async request(path: string, init: RequestInit = {}, patienceMs?: number): Promise<Response> {
    const { key } = this;
    const headers = { "content-type": "application/json", ...(key && { authorization: `Bearer ${key}` }) };
    const signal = patienceMs ? AbortSignal.timeout(patienceMs) : init.signal;
    const response = await fetch(path, { ...init, headers, signal }).catch(() => {
      const timedOut = patienceMs && signal?.aborted;
      throw new Unreachable(timedOut ? "the server does not answer" : "the server cannot be reached");
    });
    // The key is no longer needed if the server has restarted without keys.
    if (response.ok && this.asking && key === this.key) this.stopAsking();
    if (response.ok) return response;
    if (response.status !== 401) throw await refusalOf(response);
    if (key !== this.key) return this.request(path, init, patienceMs);
    // Polls go on in the background, so they open the dialog only once.
    const entered = patienceMs && this.asking ? this.asking.promise : this.askForKey(init.signal);
    if (patienceMs) throw new KeyNeeded("the server needs an API key");
    await entered;
    return this.request(path, init, patienceMs);
  }

  /** Gets a route that answers at once. It has a time limit, since a frozen server still accepts the connection. */
  async json<Body>(path: string, patienceMs = PATIENCE_MS): Promise<Body> {
    return (await this.request(path, {}, patienceMs)).json();
  }

  post(path: string, body: object, signal?: AbortSignal): Promise<Response> {
    return this.request(path, { method: "POST", body: JSON.stringify(body), signal });
  }

  private askForKey(signal?: AbortSignal | null): Promise<void> {
    this.asking ??= Promise.withResolvers();
    this.problem.textContent = this.key ? "The server refused that key." : "";
    // A refused key is not sent again, or each poll would add a line to the server's log.
    this.key = undefined;
    this.reopen.hidden = false;
    if (!this.dialog.open) this.dialog.showModal();
    const { promise } = this.asking;
    return new Promise((resolve, reject) => {
      void promise.then(resolve);
      signal?.addEventListener("abort", () => reject(signal.reason));
    });
  }

  private useKey(key: string): void {
    this.key = key;
    remember(STORED_KEY, key);
    this.stopAsking();
  }

  private stopAsking(): void {
    this.field.value = "";
    this.reopen.hidden = true;
    this.dialog.close();
    this.asking?.resolve();
    this.asking = undefined;
  }
}

/** A response with no JSON error comes from a proxy, so the server itself counts as unreachable. */
async function refusalOf(response: Response): Promise<Error> {
  const body: { error?: Refusal["detail"] } | undefined = await response.json().catch(() => undefined);
  return body?.error
    ? new Refusal(body.error, response.status)
    : new Unreachable(`the server answered with status ${response.status}`);
}
