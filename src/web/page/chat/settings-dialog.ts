import { find } from "../dom.ts";
import type { Settings } from "./turns.ts";

/** Asks for a conversation's settings. The fields are named as in a chat completion. */
export function askForSettings({ system, sampling }: Settings, save: (settings: Settings) => void): void {
  const form = find("settings-form", HTMLFormElement);
  const numbers = [...form.querySelectorAll("input")];
  const prompt = find("system", HTMLTextAreaElement);
  prompt.value = system;
  for (const field of numbers) field.value = `${sampling[field.name] ?? ""}`;
  form.onsubmit = () => {
    const given = numbers.filter(({ value }) => value !== "").map((field) => [field.name, field.valueAsNumber]);
    save({ system: prompt.value.trim(), sampling: Object.fromEntries(given) });
  };
  find("settings-dialog", HTMLDialogElement).showModal();
}
