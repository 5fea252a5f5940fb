import { join } from "node:path";
import { isLoopback } from "../../common/support/loopback.ts";

/** The model that an agent is to use, and where it is served. */
export interface Target {
  /** The server's root, without `/v1`. */
  url: string;
  key: string;
  model: string;
  context: number;
  /** The most tokens of one reply. Agents keep that much of the context free. */
  output: number;
  sees: boolean;
  thinks: boolean;
}

/** How to start an agent. The key is never among its `args`, which every user of the machine can read. */
export interface Invocation {
  args: string[];
  environment: Record<string, string>;
  /** JSON files that it reads, by their paths. */
  files?: Record<string, object>;
}

export interface Agent {
  /** The command that installs it. */
  install: string;
  /** `folder` is private, and is deleted when the agent ends. */
  invocation(target: Target, folder: string): Invocation;
}

/** A local model may compute a long prompt for minutes before its first token. */
const PATIENCE_MS = 1_800_000;

/** The variable from which agents read the key, where they let us name one. */
const KEY_VARIABLE = "ENGINE_LAUNCH_KEY";

const claude: Agent = {
  install: "npm install --global @anthropic-ai/claude-code",
  invocation({ url, key, model, context, output }, folder) {
    const tiers = ["FABLE", "OPUS", "SONNET", "HAIKU"].map((tier) => [`ANTHROPIC_DEFAULT_${tier}_MODEL`, model]);
    const clouds = ["BEDROCK", "VERTEX", "FOUNDRY"].map((cloud) => [`CLAUDE_CODE_USE_${cloud}`, "0"]);
    const environment = {
      ANTHROPIC_BASE_URL: url,
      ANTHROPIC_AUTH_TOKEN: key,
      ANTHROPIC_API_KEY: "",
      ...Object.fromEntries([...tiers, ...clouds]),
      CLAUDE_CODE_SUBAGENT_MODEL: model,
      CLAUDE_CODE_MAX_CONTEXT_TOKENS: `${context}`,
      CLAUDE_CODE_MAX_OUTPUT_TOKENS: `${output}`,
      API_TIMEOUT_MS: `${PATIENCE_MS}`,
      // Each of these two puts text into the prompt that changes from one request to the next.
      CLAUDE_CODE_ATTRIBUTION_HEADER: "0",
      CLAUDE_CODE_TOTAL_TOKENS_REMINDER: "off",
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    };
    // The `env` of the user's own settings wins over the process's, and only `--settings` wins over that.
    const settings = join(folder, "settings.json");
    return {
      args: ["--model", model, "--settings", settings],
      environment,
      files: { [settings]: { env: environment } },
    };
  },
};

/** Codex has no metadata for a model until a catalog describes it, and a catalog has to bring the instructions too. */
const CODEX_INSTRUCTIONS =
  "You are a coding agent that works in the user's terminal and repository. Use the tools to read files and run " +
  "commands, and apply_patch to change files. Read code before you change it, follow the repository's conventions and " +
  "its AGENTS.md files, and change only what the task needs. Never undo or delete the user's work unless asked to. " +
  "Keep going until the task is done, check the result where you can, and end with a short account of what you did.";

const codex: Agent = {
  install: "npm install --global @openai/codex",
  invocation({ url, key, model, context, sees }, folder) {
    const catalog = join(folder, "models.json");
    const settings = {
      model,
      model_provider: "engine_launch",
      model_catalog_json: catalog,
      model_context_window: context,
      web_search: "disabled",
      "model_providers.engine_launch.name": "engine",
      "model_providers.engine_launch.base_url": `${url}/v1`,
      "model_providers.engine_launch.wire_api": "responses",
      "model_providers.engine_launch.env_key": KEY_VARIABLE,
      "model_providers.engine_launch.stream_idle_timeout_ms": PATIENCE_MS,
    };
    const described = {
      slug: model,
      display_name: model,
      base_instructions: CODEX_INSTRUCTIONS,
      context_window: context,
      input_modalities: sees ? ["text", "image"] : ["text"],
      shell_type: "default",
      apply_patch_tool_type: "freeform",
      truncation_policy: { mode: "tokens", limit: Math.min(10_000, Math.floor(context / 8)) },
      visibility: "list",
      priority: 0,
      supported_in_api: true,
      supported_reasoning_levels: [],
      supports_reasoning_summaries: false,
      supports_parallel_tool_calls: true,
      support_verbosity: false,
      experimental_supported_tools: [],
    };
    return {
      // Codex reads each value as TOML, whose strings and numbers are written as JSON's are.
      args: Object.entries(settings).flatMap(([name, value]) => ["-c", `${name}=${JSON.stringify(value)}`]),
      environment: { [KEY_VARIABLE]: key },
      files: { [catalog]: { models: [described] } },
    };
  },
};

const opencode: Agent = {
  install: "npm install --global opencode-ai",
  invocation({ url, key, model, context, output, sees, thinks }) {
    const modalities = { input: sees ? ["text", "image"] : ["text"], output: ["text"] };
    const engine = {
      npm: "@ai-sdk/openai-compatible",
      name: "engine",
      options: { baseURL: `${url}/v1`, apiKey: `{env:${KEY_VARIABLE}}` },
      models: {
        [model]: { limit: { context, output }, tool_call: true, reasoning: thinks, attachment: sees, modalities },
      },
    };
    const config = { provider: { engine }, model: `engine/${model}`, small_model: `engine/${model}` };
    return { args: [], environment: { OPENCODE_CONFIG_CONTENT: JSON.stringify(config), [KEY_VARIABLE]: key } };
  },
};

const qwen: Agent = {
  install: "npm install --global @qwen-code/qwen-code",
  invocation({ url, key, model, context, output, sees }, folder) {
    const defaults = join(folder, "defaults.json");
    // Qwen Code ignores `NO_PROXY`, and would send a proxy the prompts that are meant for this machine.
    const proxies = isLoopback(new URL(url).hostname) ? ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"] : [];
    const generationConfig = { contextWindowSize: context, timeout: PATIENCE_MS, modalities: { image: sees } };
    return {
      args: ["--auth-type", "openai", "--model", model],
      environment: {
        OPENAI_BASE_URL: `${url}/v1`,
        OPENAI_API_KEY: key,
        OPENAI_MODEL: model,
        QWEN_CODE_MAX_OUTPUT_TOKENS: `${output}`,
        QWEN_CODE_SYSTEM_DEFAULTS_PATH: defaults,
        ...Object.fromEntries(proxies.map((name) => [name, ""])),
      },
      files: { [defaults]: { model: { generationConfig } } },
    };
  },
};

const aider: Agent = {
  install: "pipx install aider-chat",
  invocation({ url, key, model, context, output, sees }, folder) {
    const [name, metadata] = [`openai/${model}`, join(folder, "metadata.json")];
    const limits = { max_input_tokens: context - output, max_output_tokens: output, max_tokens: output };
    const described = { ...limits, input_cost_per_token: 0, output_cost_per_token: 0, supports_vision: sees };
    return {
      args: [
        ...["--model", "--weak-model", "--editor-model"].flatMap((role) => [role, name]),
        ...["--openai-api-base", `${url}/v1`, "--model-metadata-file", metadata, "--timeout", `${PATIENCE_MS / 1000}`],
        // By default the map of the repository, which is early in the prompt, changes with each message.
        ...["--map-refresh", "files"],
      ],
      environment: { AIDER_OPENAI_API_KEY: key, OPENAI_API_KEY: key },
      files: { [metadata]: { [name]: { ...described, litellm_provider: "openai", mode: "chat" } } },
    };
  },
};

/** Each agent by the name of its program. */
export const AGENTS: ReadonlyMap<string, Agent> = new Map(Object.entries({ claude, codex, opencode, qwen, aider }));
