import { messageOf } from "../../../common/support/errors.ts";
import type { Activity } from "../activity.ts";
import { Banner } from "./banner.ts";
import { Composer } from "./chat/composer.ts";
import { Conversation } from "./chat/conversation.ts";
import { Notices } from "./chat/notices.ts";
import { ChatList } from "./history/chat-list.ts";
import { DraftStore } from "./history/draft-store.ts";
import { ChatStore } from "./history/store.ts";
import { Unsaved } from "./history/unsaved.ts";
import { LiveView } from "./live/live-view.ts";
import { ModelList } from "./models/model-list.ts";
import { ModelPicker } from "./models/model-picker.ts";
import { Server } from "./server.ts";

const POLL_MS = 1000;

const banner = new Banner();
const notices = new Notices();
const server = new Server(() => banner.showTrouble("the server needs an API key"));
const picker = new ModelPicker();
const models = new ModelList(server, (listed) => picker.update(listed));
const unsaved = new Unsaved();
const store = new ChatStore(unsaved);
const draftStore = new DraftStore(unsaved);
const composer = new Composer(notices, picker);
const conversation = new Conversation({ server, composer, notices, picker, store, draftStore });
const live = new LiveView();
new ChatList(store, draftStore, conversation);
conversation.start();

async function poll(): Promise<void> {
  try {
    const activity = await server.json<Activity>("activity");
    await models.follow(activity.models);
    banner.showHealth(activity.health);
    live.update(activity);
    if (activity.health.status === "ok") notices.serverAnswers();
  } catch (error) {
    banner.showTrouble(`${messageOf(error)}: trying again`);
    notices.serverIsSilent();
    models.forget();
    live.interrupt();
  }
  setTimeout(poll, POLL_MS);
}

void poll();
