/** Follows JSON text one character at a time, without checking it. */
export class JsonCursor {
  private depth = 0;
  private quoted = false;
  private escaped = false;

  /** Returns whether the character closes the outermost object or array. */
  pass(character: string): boolean {
    if (this.escaped) this.escaped = false;
    else if (character === '"') this.quoted = !this.quoted;
    else if (this.quoted) this.escaped = character === "\\";
    else if (character === "{" || character === "[") this.depth++;
    else if (character === "}" || character === "]") return --this.depth === 0;
    return false;
  }

  /**
   * Moves past `text`, and returns it with the control characters in its strings escaped. Call formats in Python's
   * style leave line breaks unescaped.
   */
  repaired(text: string): string {
    let repaired = "";
    for (const character of text) {
      const bare = this.quoted && !this.escaped && character < " ";
      repaired += bare ? JSON.stringify(character).slice(1, -1) : character;
      this.pass(character);
    }
    return repaired;
  }
}
