import { UsageError } from "../../common/support/errors.ts";
import { userPath } from "../../common/support/paths.ts";

/** The first line of a unit that we wrote. Any other file of that name is left alone. */
export const MARK = "# Written by engine service install, format 1. Running that again replaces this file.";

/** The variables that say where models, keys and caches are. None of them holds a secret. */
const PLACES = [
  ...["HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN_PATH", "LLAMA_CACHE", "OLLAMA_MODELS"],
  ...["ENGINE_CACHE_DIR", "ENGINE_DATA_DIR", "XDG_CACHE_HOME", "XDG_DATA_HOME"],
];

export interface ServicePlan {
  command: string[];
  /** Where the command's relative paths start. */
  folder?: string;
  /** The variables of the shell in which it is installed. */
  environment: Record<string, string | undefined>;
  /** Whom a system service runs as, and the groups that give it the GPU. A user's own service has neither. */
  account?: { user: string; groups: string[] };
}

export function unitText({ command: [program = "", ...args], folder, environment, account }: ServicePlan): string {
  const places = PLACES.flatMap((name) => (environment[name] ? `${name}=${userPath(environment[name])}` : []));
  // systemd expands `$` in a command's arguments, and neither in its program nor in `Environment`.
  const words = [program, ...args.map((arg) => arg.replaceAll("$", "$$$$"))];
  const lines = [
    MARK,
    "[Unit]",
    "Description=engine, a local LLM server",
    ...(account ? ["Wants=network-online.target", "After=network-online.target"] : []),
    "",
    "[Service]",
    "Type=exec",
    `ExecStart=${words.map(quoted).join(" ")}`,
    ...(folder ? [`WorkingDirectory=${literal(folder)}`] : []),
    ...places.map((assignment) => `Environment=${quoted(assignment)}`),
    ...(account ? [`User=${literal(account.user)}`, "NoNewPrivileges=yes"] : []),
    ...(account?.groups.length ? [`SupplementaryGroups=${account.groups.join(" ")}`] : []),
    "# The main process stops its workers itself, after saving the prompt cache.",
    "KillMode=mixed",
    "TimeoutStopSec=15",
    "Restart=on-failure",
    "RestartSec=3",
    "# A wrong flag stays wrong.",
    "RestartPreventExitStatus=2",
    "",
    "[Install]",
    `WantedBy=${account ? "multi-user.target" : "default.target"}`,
  ];
  return `${lines.join("\n")}\n`;
}

/** One word of a command line. JSON's escapes are among those that systemd reads. */
function quoted(word: string): string {
  return (/^[\w/.,:=@+-]+$/.test(word) ? word : JSON.stringify(word)).replaceAll("%", "%%");
}

/** The value of a setting that takes no quotes. */
function literal(text: string): string {
  if (/\p{Cc}|[\s\\]$/u.test(text)) throw new UsageError(`a unit file cannot hold ${JSON.stringify(text)}`);
  return text.replaceAll("%", "%%");
}
