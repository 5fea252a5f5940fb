// A test double of Claude Code. It sends one message as its variables say, and prints what it was given and got.
const { ANTHROPIC_BASE_URL: url, ANTHROPIC_AUTH_TOKEN: key, CLAUDE_CODE_MAX_CONTEXT_TOKENS: context } = process.env;
const args = process.argv.slice(2);
const after = (flag: string) => args[args.indexOf(flag) + 1];
const body = JSON.stringify({ model: after("--model"), max_tokens: 2, messages: [{ role: "user", content: "Hi" }] });
const send = (headers: Record<string, string>) => fetch(`${url}/v1/messages`, { method: "POST", headers, body });
const [reply, keyless] = [await send({ authorization: `Bearer ${key}` }), await send({})];
const { env } = await Bun.file(after("--settings")).json();
console.log(JSON.stringify({ url, key, context, args, env, statuses: [reply.status, keyless.status] }));
process.exit(7);

export {};
