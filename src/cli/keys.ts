import { UserError } from "../common/support/errors.ts";
import { log } from "../common/support/log.ts";
import { suggestion } from "../common/support/suggest.ts";
import { Ledger, usageFolder } from "../server/keys/ledger.ts";
import {
  changeNamedKeys,
  KEY_NAME,
  type NamedKey,
  namedKeysPath,
  newKey,
  readNamedKeys,
} from "../server/keys/named-keys.ts";
import { inert } from "../tools/terminal/screen.ts";
import { columns } from "./devices/columns.ts";
import { commandGroup, flagCommand, JSON_OUTPUT, printJson, printResult } from "./flags/command.ts";
import { flag } from "./flags/flag.ts";
import * as read from "./flags/readers.ts";

const TERMS = {
  role: flag(
    "--role",
    read.choice(["user", "admin"]),
    "An admin may also download and unload models, and see everyone's requests (default: user)",
  ),
  models: flag("--models", read.list(read.text("MODEL")), "The only models that it may use (default: all)"),
  dailyTokens: flag("--daily-tokens", read.integer(1), "The tokens that it may use in a day (default: no limit)"),
};

const isNamed = (name: string) => (key: NamedKey) => key.name.toLowerCase() === name.toLowerCase();

const add = flagCommand({
  name: "keys add",
  summary: "Make an API key for a person or a program, and print it once",
  usage: "NAME [flags]",
  operands: { NAME: "Whose it is. The log, the metrics and the page show this name" },
  examples: [
    ["engine keys add owner --role admin", "A key that may do everything"],
    ["engine keys add tablet --models qwen3.5:9b --daily-tokens 200000", "A key with limits"],
  ],
  flags: { Options: { ...TERMS, JSON_OUTPUT } },
  async run(flags, name) {
    if (!KEY_NAME.test(name)) {
      throw new UserError(`"${name.slice(0, 80)}" cannot name a key: use up to 64 letters, digits and . _ @ -`, 2);
    }
    const { key, sha256 } = newKey();
    const terms = {
      name,
      role: flags.get(TERMS.role) ?? "user",
      created: new Date().toISOString(),
      models: flags.has(TERMS.models) ? flags.all(TERMS.models).flat() : undefined,
      daily_tokens: flags.get(TERMS.dailyTokens),
    };
    const keys = await changeNamedKeys((stored) => {
      if (stored.some(isNamed(name)))
        throw new UserError(`${name} has a key already: engine keys revoke ${name} ends it`);
      return [...stored, { ...terms, sha256 }];
    });
    printResult(flags, { ...terms, key }, key);
    log.info(`This is the key of ${name}. Copy it now, since only its hash is stored.`);
    if (keys.length === 1) log.info("Your servers now ask for a key, unless they have --no-named-keys.");
    if (!keys.some(({ role }) => role === "admin")) log.info("No key has --role admin yet.");
  },
});

const list = flagCommand({
  name: "keys list",
  summary: "List the keys, with their limits and the tokens that each has used today",
  flags: { Options: { JSON_OUTPUT } },
  async run(flags) {
    const ledger = await Ledger.open(usageFolder());
    const keys = readNamedKeys().map(({ sha256: _, ...key }) => ({
      ...key,
      tokens_today: ledger.spentToday(key.name),
    }));
    if (flags.get(JSON_OUTPUT)) return printJson(keys);
    if (keys.length === 0) return log.info("No keys yet: engine keys add NAME makes one");
    const rows = keys.map(({ name, role, tokens_today: spent, daily_tokens: budget, models }) => [
      name,
      role,
      budget ? `${spent} of ${budget}` : `${spent}`,
      models?.join(",") ?? "all",
    ]);
    console.log(inert(columns([["NAME", "ROLE", "TOKENS TODAY", "MODELS"], ...rows])));
  },
});

const revoke = flagCommand({
  name: "keys revoke",
  alias: "rm",
  summary: "End a key. Running servers refuse it within a second or two",
  usage: "NAME",
  operands: { NAME: "A name from `engine keys list`" },
  flags: {},
  async run(_, name) {
    const left = await changeNamedKeys((stored) => {
      if (stored.some(isNamed(name))) return stored.filter((key) => !isNamed(name)(key));
      const names = stored.map((key) => key.name);
      throw new UserError(
        `there is no key "${name.slice(0, 80)}": ${suggestion(name, names) ?? "see engine keys list"}`,
      );
    });
    log.info(`Revoked the key of ${name}`);
    if (left.length === 0) log.info(`That was the last one. To serve without keys again, delete ${namedKeysPath()}`);
  },
});

export const keys = commandGroup("keys", "List, add or revoke the API keys of people and programs", [
  list,
  add,
  revoke,
]);
