import { find } from "./dom.ts";

const STORED_KEY = "engine-api-key";

/** The server that sent this page. Paths are relative, so that it may sit under a proxy's prefix. */
export class Server {
  private readonly dialog = find("key-dialog", HTMLDialogElement);
  private readonly field = find("key", HTMLInputElement);
  private readonly problem = find("key-problem", HTMLElement);
  private readonly reopen = find("enter-key", HTMLButtonElement);
  private key = storage()?.getItem(STORED_KEY);
  private asking?: PromiseWithResolvers<void>;

  constructor(private readonly onKeyNeeded: () => void) {
    this.reopen.onclick = () => this.dialog.showModal();
    find("key-form", HTMLFormElement).onsubmit = (event) => {
      event.preventDefault();
      this.useKey(this.field.value.trim());
    };
  }

  /** A successful response. On a 401 it asks for a key and tries again; any other refusal is thrown. */
  async request(path: string, init: RequestInit = {}): Promise<Response> {
    const { key } = this;
    const headers = { "content-type": "application/json", ...(key && { authorization: `Bearer ${key}` }) };
    const response = await fetch(path, { ...init, headers }).catch(() => {
      throw new Error("the server cannot be reached");
    });
    if (response.ok) return response;
    if (response.status !== 401) throw new Error(await refusalOf(response));
    if (key === this.key) await this.askForKey(init.signal);
    return this.request(path, init);
  }

  async json<Body>(path: string): Promise<Body> {
    return (await this.request(path)).json();
  }

  private askForKey(signal?: AbortSignal | null): Promise<void> {
    this.asking ??= Promise.withResolvers();
    this.problem.textContent = this.key ? "The server refused that key." : "";
    this.reopen.hidden = false;
    this.onKeyNeeded();
    if (!this.dialog.open) this.dialog.showModal();
    const { promise } = this.asking;
    return new Promise((resolve, reject) => {
      void promise.then(resolve);
      signal?.addEventListener("abort", () => reject(signal.reason));
    });
  }

  private useKey(key: string): void {
    this.key = key;
    storage()?.setItem(STORED_KEY, key);
    this.field.value = "";
    this.reopen.hidden = true;
    this.dialog.close();
    this.asking?.resolve();
    this.asking = undefined;
  }
}

/** A proxy's refusal has no JSON. */
async function refusalOf(response: Response): Promise<string> {
  const body: { error?: { message?: string } } | undefined = await response.json().catch(() => undefined);
  return body?.error?.message ?? `the server answered with status ${response.status}`;
}

/** With site data blocked, even reading the property throws. */
function storage(): Storage | undefined {
  try {
    return sessionStorage;
  } catch {
    return undefined;
  }
}
