// Reports of a notebook's cells. Each holds only what has changed since one that the kernel has.

/** @import { Cells, Description } from "./live-cells.js" */

// The server drops a connection that sends over 10 MB at once, and a character takes up to 3 bytes.
export const MOST_CHARACTERS = 1_500_000;

export class Reports {
  /** Names this page to the kernel. */
  page = Math.random().toString(36).slice(2);
  /** The last of the kernel's messages that this page has acted on. */
  seen = 0;
  /** The newest report that the kernel has said it has. None until the extension is loaded. */
  received = 0;
  #serial = 0;
  /** @type {Map<number, Description[]>} */
  #sent = new Map();

  /** @param {Cells} cells */
  constructor(cells) {
    this.cells = cells;
  }

  /** @param {number} base The report to build on, or 0. */
  next(base) {
    const now = this.cells.describeAll();
    const earlier = this.#sent.get(base);
    const known = new Set(earlier);
    const order = now.map((cell) => cell.id);
    const sameOrder =
      earlier?.length === now.length && earlier.every((c, at) => c.id === order[at]);
    let room = MOST_CHARACTERS;
    const cells = now
      .filter((cell) => !known.has(cell))
      .map((cell) => {
        const size = cell.stamps.reduce((sum, stamp) => sum + stamp.length, cell.source.length);
        if (size > room) return { id: cell.id }; // the kernel asks for the rest
        room -= size;
        return cell;
      });
    const serial = ++this.#serial;
    this.#sent.set(serial, now);
    const report = { page: this.page, serial, base: earlier ? base : 0, seen: this.seen, cells };
    return sameOrder ? report : { ...report, order };
  }

  /** Whether a cell has been added, moved, removed or edited since the last report. */
  get outdated() {
    const [last, now] = [this.#sent.get(this.#serial), this.cells.describeAll()];
    const same = (/** @type {Description} */ cell, /** @type {number} */ at) =>
      cell.id === now[at]?.id && cell.source === now[at].source;
    return !(last?.length === now.length && last.every(same));
  }

  /** @param {number} serial The report that the kernel has, or 0 if it has lost them. */
  receive(serial) {
    this.received = serial;
    for (const each of this.#sent.keys()) if (each < serial) this.#sent.delete(each);
  }
}
