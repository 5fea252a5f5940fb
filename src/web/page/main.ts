import { messageOf } from "../../support/errors.ts";
import type { Activity } from "../activity.ts";
import { Banner } from "./banner.ts";
import { Composer } from "./chat/composer.ts";
import { Conversation } from "./chat/conversation.ts";
import { LiveView } from "./live/live-view.ts";
import { ModelPicker } from "./model-picker.ts";
import { Server } from "./server.ts";

const POLL_MS = 1000;

const banner = new Banner();
const server = new Server(() => banner.showTrouble("the server needs an API key"));
const composer = new Composer();
const picker = new ModelPicker(server, (offered) => composer.offerImages(offered));
const live = new LiveView();
new Conversation(server, composer, picker).start();

async function poll(): Promise<void> {
  try {
    const activity = await server.json<Activity>("activity");
    banner.showHealth(activity.health);
    picker.update(activity.models);
    live.update(activity);
  } catch (error) {
    banner.showTrouble(`${messageOf(error)}: trying again`);
    picker.forget();
    live.interrupt();
  }
  setTimeout(poll, POLL_MS);
}

void poll();
