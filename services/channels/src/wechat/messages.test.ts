import { expect, test } from "vitest";
import { incomingOf } from "./messages.ts";

test.each([
  [1, "1"],
  [undefined, "2"],
])("a message whose own id is %s is known as %s", (message_id, id) => {
  const item_list = [{ msg_id: "2", text_item: { text: "Hello" } }];
  expect(incomingOf({ message_id, from_user_id: "a", item_list })).toMatchObject({ id, text: "Hello" });
});
