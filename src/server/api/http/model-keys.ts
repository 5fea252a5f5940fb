import { type Service, withOverrides } from "../../serving/service.ts";
import { KeyRing, keyRefusal } from "./keys.ts";

/**
 * The service for a request to a server that has no keys. We send an outside server the key that its command sets, so
 * the client must show that key too. Otherwise the model would be open, though its config has closed it.
 */
export function withModelKeys(service: Service, headers: Headers): Service {
  return withOverrides(service, {
    async acquire(...request) {
      const lease = await service.acquire(...request);
      const apiKeys = lease.model.proxy?.ownKeys;
      if (!apiKeys?.length || new KeyRing({ apiKeys }).identify(headers)) return lease;
      lease.release();
      throw keyRefusal(headers);
    },
  });
}
