import { expect, test } from "bun:test";
import { Drafts } from "../../../src/server/web/page/chat/drafts.ts";

test("text that is typed while a conversation's drafts are being read is not doubled", async () => {
  const saved = [];
  const read = Promise.withResolvers<void>();
  const storeDouble = {
    watch() {},
    of: () => read.promise.then(() => saved),
    save: async (draft) => void saved.push(draft),
    remove: async () => {},
  };
  const boxDouble = {
    message: { text: "", attachments: [] },
    fill: ({ text }) => Object.assign(boxDouble.message, { text }),
    restore: ({ text }) => boxDouble.fill({ text: `${text}\n\n${boxDouble.message.text}` }),
  };
  const opening = new Drafts(storeDouble, boxDouble, () => {}).open("");
  boxDouble.message.text = "Three";
  boxDouble.onChange();
  read.resolve();
  await opening;
  expect(boxDouble.message.text).toBe("Three");
});
