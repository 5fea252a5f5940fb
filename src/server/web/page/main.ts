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
import { Suggestions } from "./models/suggestions.ts";
import { KeyNeeded, Server } from "./server.ts";
import { UsageView } from "./usage-view.ts";

const POLL_MS = 1000;

const banner = new Banner();
const notices = new Notices();
const server = new Server();
const picker = new ModelPicker();
const suggestions = new Suggestions(server, picker);
const models = new ModelList(server, picker, (listed) => suggestions.update(listed));
const usage = new UsageView(server);
const unsaved = new Unsaved();
const store = new ChatStore(unsaved);
const draftStore = new DraftStore(unsaved);
const composer = new Composer(notices, picker);
const live = new LiveView();
const conversation = new Conversation({
  server,
  composer,
  notices,
  picker,
  store,
  draftStore,
  onOpen: () => live.makeWay(),
});
new ChatList(store, draftStore, conversation, picker);
conversation.start();

/** `started` is when the server had started, as the last answer gave it. */
async function poll(started?: number): Promise<void> {
  let activity: Activity | undefined;
  try {
    activity = await server.json<Activity>("activity");
    if (started !== undefined && started !== activity.started) {
      notices.serverRestarted();
      models.forget();
      suggestions.forget();
      live.interrupt();
    }
    usage.follow(activity);
    await models.follow(activity.models);
    banner.showHealth(activity.health);
    live.update(activity);
    if (activity.health.status === "ok") notices.serverAnswers();
  } catch (error) {
    banner.showTrouble(error instanceof KeyNeeded ? error.message : `${messageOf(error)}: trying again`);
    notices.serverIsSilent();
    models.forget();
    live.interrupt();
  }
  setTimeout(() => poll(activity?.started ?? started), POLL_MS);
}

void poll();
