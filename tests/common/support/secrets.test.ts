import { expect, test } from "bun:test";
import fc from "fast-check";
import { hideSecrets, SecretFilter, secretsIn } from "../../../src/common/support/secrets.ts";

test.each([
  [["--api-key", "one,two", "-c", "8"], "--api-key *** -c 8"],
  [["-hft", "hf_abc", "--admin-key=a.b+c"], "-hft *** --admin-key=***"],
  [["docker", "run", "-e", "HF_TOKEN=hf_abc"], "docker run -e HF_TOKEN=***"],
  [["sh", "-c", "serve --token 'abc' -v"], "sh -c serve --token '***' -v"],
  [
    ["-H", "Authorization: Bearer abc", "http://a.test/?token=def&b=1"],
    "-H Authorization: Bearer *** http://a.test/?token=***&b=1",
  ],
  [
    ["--max-tokens", "5", "--api-key-file", "/keys", "--no-auth", "--port", "1"],
    "--max-tokens 5 --api-key-file /keys --no-auth --port 1",
  ],
])("%j is shown as %s", (words, shown) => {
  expect(hideSecrets(words.join(" "), secretsIn(words))).toBe(shown);
});

test("however output is cut into pieces, the same is hidden as in the whole", () => {
  const text = (minLength: number) => fc.string({ unit: fc.constantFrom("a", "b", "\n"), minLength, maxLength: 8 });
  const property = fc.property(
    fc.array(text(6), { maxLength: 3 }),
    fc.array(text(0)),
    fc.nat(),
    (hidden, others, size) => {
      const secrets = Object.fromEntries(hidden.map((secret) => [secret, "*"]));
      const whole = others.map((other, index) => other + (hidden[index] ?? "")).join("");
      const filter = new SecretFilter(secrets);
      const pieces = whole.match(new RegExp(`.{1,${1 + (size % 9)}}`, "gs")) ?? [];
      expect(pieces.map((piece) => filter.pass(piece)).join("") + filter.rest()).toBe(hideSecrets(whole, secrets));
    },
  );
  fc.assert(property, { seed: 6, numRuns: 500 });
});
