import { randomInt } from "node:crypto";
import { statSync } from "node:fs";
import dwarfstar from "../../../config/engines/dwarfstar.json";
import fastflowlm from "../../../config/engines/fastflowlm.json";
import ryzenai from "../../../config/engines/ryzenai.json";
import zinc from "../../../config/engines/zinc.json";
import { UserError } from "../../common/support/errors.ts";
import { type Engine, macro, OUTSIDE_DEFAULTS, type OutsideSpec, withMacro } from "./spec.ts";

/** How an engine of another make is started, and what it expects. */
export interface EngineProfile extends Engine {
  name: string;
  program: string;
  install: string;
  /** Whether its models are a `path`, or a `tag` of its own. */
  takes: string;
  arguments: string[];
  contextFlag: string;
  environment?: Record<string, string>;
  check: string;
  /** Whether a request's `model` is `kept`, `dropped` or made the `tag`. */
  modelField: string;
  routes: string[];
  /** Whether it has no flag for its address. The others take one as `${HOST}`. */
  listensEverywhere?: boolean;
}

const ENGINES: EngineProfile[] = [fastflowlm, ryzenai, zinc, dwarfstar];

export function engineNamed(name: string): EngineProfile {
  const profile = ENGINES.find((each) => each.name === name.toLowerCase());
  if (profile) return profile;
  throw new UserError(`there is no engine ${name}: choose from ${ENGINES.map((each) => each.name).join(", ")}`);
}

/** The way to serve a model on an engine. */
export function specOn(profile: EngineProfile, model: string, contextSize?: number): OutsideSpec {
  const { startSeconds, silenceSeconds, stopSeconds } = OUTSIDE_DEFAULTS;
  const { program, contextFlag, environment = {}, install, check, routes, modelField } = profile;
  const host = profile.listensEverywhere ? "127.0.0.1" : unguessableLoopback();
  const url = macro(`http://${host}:`, "PORT");
  const given = profile.arguments.map((word) => withMacro(withMacro(word, "HOST", host), "MODEL", model));
  const command = [program, ...given, ...(contextSize ? [contextFlag, `${contextSize}`] : [])];
  const file = profile.takes === "path" ? statSync(model, { throwIfNoEntry: false }) : undefined;
  return {
    launch: { command, environment, stopSeconds, install, bytes: file?.isFile() ? file.size : undefined },
    ...{ url, check, routes, silenceSeconds },
    engine: profile,
    // These engines are for large models, and FastFlowLM downloads a missing one first.
    startSeconds: 5 * startSeconds,
    model: modelField === "kept" ? undefined : modelField === "tag" ? model : null,
  };
}

/**
 * None of these engines takes a key or looks at `Origin`, and FastFlowLM and ryzenai-server let any page read their
 * replies, whatever their flags. A page can try every port of 127.0.0.1, but not those of 16 million addresses.
 */
function unguessableLoopback(): string {
  return [127, randomInt(1, 255), randomInt(256), randomInt(1, 255)].join(".");
}
