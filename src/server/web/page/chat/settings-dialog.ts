import { find } from "../dom.ts";
import type { Settings } from "./turns.ts";

/**
 * Opens the dialog of a conversation's settings, whose inputs are named after the fields of a chat completion. Only the
 * settings that the user changed are saved, since another tab may have changed the others.
 */
export function askForSettings({ system, sampling }: Settings, save: (changed: Partial<Settings>) => void): void {
  const form = find("settings-form", HTMLFormElement);
  const numbers = [...form.querySelectorAll("input")];
  const prompt = find("system", HTMLTextAreaElement);
  prompt.value = system;
  for (const field of numbers) field.value = `${sampling[field.name] ?? ""}`;
  const given = () => numbers.filter(({ value }) => value !== "").map((field) => [field.name, field.valueAsNumber]);
  const before = `${given()}`;
  form.onsubmit = () => {
    const changed: Partial<Settings> = {};
    if (prompt.value.trim() !== system) changed.system = prompt.value.trim();
    if (`${given()}` !== before) changed.sampling = Object.fromEntries(given());
    if (Object.keys(changed).length > 0) save(changed);
  };
  const dialog = find("settings-dialog", HTMLDialogElement);
  find("cancel-settings", HTMLButtonElement).onclick = () => dialog.close();
  dialog.showModal();
}
